package simulation

import (
	"fmt"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

func (w *world) violate(format string, values ...any) {
	if w.violation == "" {
		w.violation = fmt.Sprintf(format, values...)
	}
}

// arrive checks order and repeats as a broker takes a message.
func (w *world) arrive(queue *sinkQueue, m *message.Message) {
	order, part := w.orderOf(m), string(m.Body)
	w.note("%s takes %s", queue.name, part)
	if queue.isDead {
		w.deadLettered(order, m)
		return
	}
	if queue.copies[part]++; queue.copies[part] > 1 {
		if w.guarantee != router.AtLeastOnce {
			w.violate("repeated: %s got %s twice", queue.name, part)
		}
		return
	}
	if m.DeliveryTime > message.Now() {
		w.violate("%s got %s before its time", queue.name, part)
	}
	if order.fate == expires {
		w.violate("%s got %s, which had expired", queue.name, part)
	}
	// A dead letter whose source was not acknowledged may come round again, and pass.
	if order.unit == "" || queue.excused[part] {
		return
	}

	// At most once, an earlier part may be lost, but it must not come later.
	earlier := true
	for _, other := range w.orders {
		for _, otherPart := range other.parts() {
			switch {
			case other.unit != order.unit:
			case otherPart == part:
				earlier = false
			case earlier && w.guarantee != router.AtMostOnce && !w.isAccountedFor(queue, other, otherPart):
				w.violate("lost or out of order: %s got %s before %s", queue.name, part, otherPart)
			case !earlier && queue.copies[otherPart] > 0 && !queue.excused[otherPart]:
				w.violate("out of order: %s got %s after %s", queue.name, part, otherPart)
			}
		}
	}
}

func (w *world) deadLettered(order order, letter *message.Message) {
	if order.fate < failsFilter {
		w.violate("%d was dead-lettered, though nothing is wrong with it", order.number)
	}
	to, _ := letter.Properties.Get(router.ToProperty)
	for _, queue := range w.destinations {
		if to.String() == "" || to.String() == queue.name {
			queue.excused[string(letter.Body)] = true
		}
	}
}

func (w *world) isAccountedFor(queue *sinkQueue, order order, part string) bool {
	return queue.copies[part] > 0 || queue.excused[part] || order.fate == expires && !w.deadLetter
}

// firstMissing names a part that a destination still lacks, of an order that is due.
func (w *world) firstMissing(isDue func(order) bool) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, queue := range w.destinations {
		for _, order := range w.orders {
			for _, part := range order.parts() {
				if isDue(order) && !w.isAccountedFor(queue, order, part) {
					return fmt.Sprintf("%s lacks %s", queue.name, part)
				}
			}
		}
	}
	return ""
}

// freeOrders says which orders must arrive even while others are held, or is
// nil if the held ones may fill the window or the quota, or hide their unit.
func (w *world) freeOrders() func(order) bool {
	stuckUnits, waiting := map[string]bool{}, map[int]bool{}
	for _, order := range w.orders {
		stuck := order.fate == isRefusedEverywhere || !w.deadLetter && (order.fate == isRefused || order.fate == failsFilter)
		if stuck && order.fate == failsFilter && w.filterNamesUnits {
			return nil
		}
		stuckUnits[order.unit] = order.unit != "" && (stuck || stuckUnits[order.unit])
		if stuck || stuckUnits[order.unit] {
			waiting[order.number] = true
		}
	}
	if w.reliability == router.Direct && 2*len(waiting) >= w.window || w.reliability != router.Direct && w.quota < 1<<20 && len(waiting) > 0 {
		return nil
	}
	return func(o order) bool { return !waiting[o.number] }
}

// checkBounds checks that what the router keeps stays within its limits.
func (w *world) checkBounds(status router.RouteStatus) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The quota is checked before a batch is added, and a parked entry takes more room than one in a batch.
	const slack = 32 << 10
	if status.Store != nil && status.Store.Bytes > w.quota+slack*int64(w.scenario.destinations) {
		w.violate("unbounded: the store has %d bytes, and its quota is %d", status.Store.Bytes, w.quota)
	}
	for _, to := range status.Destinations {
		// Each delivery may be split in two, and at most once, a window waits beside the source's.
		if limit := 4 * w.window; status.Store == nil && to.Pending > limit {
			w.violate("unbounded: %d messages are in memory for %s, and the window is %d", to.Pending, to.Name, w.window)
		}
	}
}
