package prefetch

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// TestSortUndoesInterruptedRedeliveries models a quorum queue whose consumers end
// at random points, some before their sort is done. A message's handle is its number.
func TestSortUndoesInterruptedRedeliveries(t *testing.T) {
	const count = 40
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		var queue []Arrival[int]
		for number := range count {
			queue = append(queue, Arrival[int]{Handle: number})
		}
		for range random.IntN(8) {
			taken := slices.Clone(queue[:random.IntN(count)])
			for i := range taken {
				taken[i].Failures++
			}
			queue = queue[len(taken):]
			returned := slices.IndexFunc(queue, func(a Arrival[int]) bool { return a.Failures == 0 })
			queue = slices.Insert(queue, returned, taken...)
		}

		w := NewWindow[int](Load{count, 1 << 20})
		w.SortFirst(count)
		var numbers []int
		for _, next := range queue {
			w.Arrive(next)
			for _, delivery := range w.Deliver(make([]bridge.Delivery, 0, count)) {
				numbers = append(numbers, w.unacked[delivery.Tag].Handle)
			}
		}
		if len(numbers) != count || !slices.IsSorted(numbers) {
			t.Fatalf("delivered %v", numbers)
		}
	}
}
