// Package prefetch keeps what a broker has pushed to a source and is not yet
// acknowledged, and puts a quorum queue's redeliveries back in order.
package prefetch

import (
	"cmp"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// Load is an amount of messages.
type Load struct{ Count, Bytes int }

func (l *Load) add(size int)    { l.Count, l.Bytes = l.Count+1, l.Bytes+size }
func (l *Load) remove(size int) { l.Count, l.Bytes = l.Count-1, l.Bytes-size }

func (l Load) below(limit Load) bool { return l.Count < limit.Count && l.Bytes < limit.Bytes }

// Arrival is a message that the broker waits to have acknowledged, by its Handle.
type Arrival[Handle any] struct {
	bridge.Delivery
	Handle Handle
	Size   int
	// Failures is the broker's count of the message's failed deliveries.
	Failures uint32
}

// Window is a source's bookkeeping. It takes whatever arrives, and hands out no
// more than its limit. It has no lock and does no I/O.
type Window[Handle any] struct {
	Wear  Wear
	limit Load
	// held is everything that has arrived and is not acknowledged. Each is either
	// in ready or, counted by delivered, in unacked.
	held, delivered Load
	ready           []Arrival[Handle]
	unacked         map[bridge.Tag]Arrival[Handle]
	lastTag         bridge.Tag
	// unsorted is how many more might arrive that belong before those in ready.
	unsorted uint64
}

// NewWindow returns an empty window.
func NewWindow[Handle any](limit Load) *Window[Handle] {
	return &Window[Handle]{limit: limit, unacked: map[bridge.Tag]Arrival[Handle]{}}
}

// Limit is the most that is delivered and not acknowledged.
func (w *Window[Handle]) Limit() Load { return w.limit }

// Held is all that has arrived and is not acknowledged.
func (w *Window[Handle]) Held() Load { return w.held }

// WantsMore reports whether another message fits, or is needed to finish a sort.
func (w *Window[Handle]) WantsMore() bool { return w.held.below(w.limit) || w.IsSorting() }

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
	stretchCount       = 1 << 16
	stretchBytesFactor = 4
)

// CanStretch reports whether there is room beyond the limit, for a short while.
func (w *Window[Handle]) CanStretch() bool {
	return w.held.below(Load{w.limit.Count + stretchCount, w.limit.Bytes * stretchBytesFactor})
}

// SortFirst holds deliveries back until the returned messages among the first
// count arrivals are in order. If fewer come, the caller must call Sort.
func (w *Window[Handle]) SortFirst(count uint64) { w.unsorted = count }

// IsSorting reports whether deliveries are held back.
func (w *Window[Handle]) IsSorting() bool { return w.unsorted > 0 }

// Sort puts what is held back in order, and lets it go.
func (w *Window[Handle]) Sort() {
	if w.IsSorting() {
		w.unsorted = 0
		slices.SortStableFunc(w.ready, func(a, b Arrival[Handle]) int { return cmp.Compare(b.Failures, a.Failures) })
	}
}

// Arrive takes a message in, and gives it a tag.
func (w *Window[Handle]) Arrive(a Arrival[Handle]) {
	w.lastTag++
	a.Tag = w.lastTag
	w.ready = append(w.ready, a)
	w.held.add(a.Size)
	w.Wear.count(a.Failures, 1)
	if w.unsorted == 1 || a.Failures == 0 || !w.CanStretch() {
		w.Sort()
	} else if w.IsSorting() {
		w.unsorted--
	}
}

// Deliver appends to batch what it and the window have room for.
func (w *Window[Handle]) Deliver(batch []bridge.Delivery) []bridge.Delivery {
	for !w.IsSorting() && len(w.ready) > 0 && len(batch) < cap(batch) && w.delivered.below(w.limit) {
		next := w.ready[0]
		w.ready[0], w.ready = Arrival[Handle]{}, w.ready[1:]
		batch = append(batch, next.Delivery)
		next.Message = nil
		w.unacked[next.Tag] = next
		w.delivered.add(next.Size)
	}
	return batch
}

// Release forgets a delivery, and returns its handle if it had one.
func (w *Window[Handle]) Release(tag bridge.Tag) (Handle, bool) {
	acked, found := w.unacked[tag]
	if found {
		delete(w.unacked, tag)
		w.held.remove(acked.Size)
		w.Wear.count(acked.Failures, -1)
		w.delivered.remove(acked.Size)
	}
	return acked.Handle, found
}
