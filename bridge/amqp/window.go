package amqp

import (
	"cmp"
	"slices"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// load is an amount of messages.
type load struct{ count, bytes int }

func (l *load) add(size int)    { l.count, l.bytes = l.count+1, l.bytes+size }
func (l *load) remove(size int) { l.count, l.bytes = l.count-1, l.bytes-size }

func (l load) below(limit load) bool { return l.count < limit.count && l.bytes < limit.bytes }

// arrival is a message that the broker waits to have acknowledged.
type arrival struct {
	bridge.Delivery
	handle   *amqp.Message
	size     int
	failures uint32
}

// window is a source's bookkeeping. It has no lock and does no I/O.
//
// Credit counts messages, and their sizes are not known beforehand. So credit is
// given for as many as fit at the size of recent ones, and if much larger ones
// follow, overflowing tells the source to stop reading.
type window struct {
	limit load
	// held is everything that has arrived and is not acknowledged. Each is either
	// in ready or, counted by delivered, in unacked.
	held, delivered load
	ready           []arrival
	unacked         map[bridge.Tag]arrival
	lastTag         bridge.Tag

	// credit is how many more the broker may send.
	credit     int
	recentSize int
	// unsorted is how many more might arrive that belong before those in ready.
	unsorted uint64
}

// A quorum queue hands out returned messages first, but in the order in which
// they came back. If a consumer ends when it has been given only some of them,
// those go behind the rest:
//
//	a1 b1 c1 d0   a consumer is given a, and ends   b1 c1 a2 d0
//
// The digit is the count of failed deliveries. Every return adds one, so an older
// message never has a lower count than a newer one, and has a higher one whenever
// it is behind it. A stable sort by falling count, of everything up to the first
// zero, thus restores the order.
//
// What came back fitted an earlier window. These bounds leave room for a larger one.
const (
	maxSortedCount      = 1 << 16
	maxSortedWindowSize = 4
)

func (w *window) arrive(a arrival) {
	w.lastTag++
	a.Tag = w.lastTag
	w.ready = append(w.ready, a)
	w.held.add(a.size)
	w.credit = max(w.credit-1, 0)
	w.recentSize = max(a.size, w.recentSize-w.recentSize/8, 1)

	if w.unsorted > 0 {
		w.unsorted--
		sortable := load{w.limit.count + maxSortedCount, w.limit.bytes * maxSortedWindowSize}
		if w.unsorted == 0 || a.failures == 0 || !w.held.below(sortable) {
			w.sort()
		}
	}
}

func (w *window) sort() {
	w.unsorted = 0
	slices.SortStableFunc(w.ready, func(a, b arrival) int { return cmp.Compare(b.failures, a.failures) })
}

// deliver appends to batch what it and the window have room for.
func (w *window) deliver(batch []bridge.Delivery) []bridge.Delivery {
	for w.unsorted == 0 && len(w.ready) > 0 && len(batch) < cap(batch) && w.delivered.below(w.limit) {
		next := w.ready[0]
		w.ready[0], w.ready = arrival{}, w.ready[1:]
		batch = append(batch, next.Delivery)
		next.Message = nil
		w.unacked[next.Tag] = next
		w.delivered.add(next.size)
	}
	return batch
}

// release forgets a delivery, and returns its handle or nil.
func (w *window) release(tag bridge.Tag) *amqp.Message {
	acked, found := w.unacked[tag]
	if found {
		delete(w.unacked, tag)
		w.held.remove(acked.size)
		w.delivered.remove(acked.size)
	}
	return acked.handle
}

// grant returns the credit to give now.
func (w *window) grant() int {
	var fit int
	if w.recentSize > 0 {
		fit = min(w.limit.count-w.held.count, (w.limit.bytes-w.held.bytes)/w.recentSize)
	}
	if w.held.below(w.limit) || w.unsorted > 0 {
		fit = max(fit, 1)
	}
	// Small top-ups would cost a frame each, and gain nothing while credit lasts.
	more := fit - w.credit
	if more <= w.credit/4 {
		return 0
	}
	w.credit += more
	return more
}

func (w *window) overflowing() bool {
	return w.credit > 0 && w.unsorted == 0 && w.held.bytes/2 > w.limit.bytes
}
