package amqp

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
)

func newWindow(limit load) *window { return &window{limit: limit, unacked: map[bridge.Tag]arrival{}} }

// TestSortUndoesInterruptedRedeliveries models a quorum queue whose consumers end
// at random points, some before their sort is done. A message's size is its number.
func TestSortUndoesInterruptedRedeliveries(t *testing.T) {
	const count = 40
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		var queue []arrival
		for number := range count {
			queue = append(queue, arrival{size: number})
		}
		for range random.IntN(8) {
			taken := slices.Clone(queue[:random.IntN(count)])
			for i := range taken {
				taken[i].failures++
			}
			queue = queue[len(taken):]
			returned := slices.IndexFunc(queue, func(a arrival) bool { return a.failures == 0 })
			queue = slices.Insert(queue, returned, taken...)
		}

		w := newWindow(load{count, 1 << 20})
		w.unsorted = count
		var numbers []int
		for _, next := range queue {
			w.arrive(next)
			for _, delivery := range w.deliver(make([]bridge.Delivery, 0, count)) {
				numbers = append(numbers, w.unacked[delivery.Tag].size)
			}
		}
		if len(numbers) != count || !slices.IsSorted(numbers) {
			t.Fatalf("delivered %v", numbers)
		}
	}
}

func TestCreditFollowsSize(t *testing.T) {
	w := newWindow(load{1000, 100_000})
	if first := w.grant(); first != 1 {
		t.Fatalf("with no size known, the credit is %d", first)
	}
	w.arrive(arrival{size: 10_000})
	if second := w.grant(); second != 9 {
		t.Fatalf("with room for 9, the credit is %d", second)
	}
	w.arrive(arrival{size: 300_000})
	if more := w.grant(); more != 0 || !w.overflowing() {
		t.Fatalf("far past the limit, it gives %d more and overflowing is %v", more, w.overflowing())
	}
}
