package bridgetest

import (
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func flushedAcksSurviveACut(t *trial) {
	const count, step = 1500, 250
	proxied, proxy := t.filled(count).Proxied(t)
	queue := t.reach(proxied, impatient)
	source := t.read(queue, func(spec *bridge.SourceSpec) { spec.Window = step })
	t.must(source.Flush(t.ctx))
	for first := 0; first < count-2*step; first += step {
		source.ack(source.expect(first, first+step)...)
		t.must(source.Flush(t.ctx))
	}
	proxy.Cut()
	source = t.read(queue, lostAt(source.awaitBreak()))
	held := source.expect(count-2*step, count)

	proxy.Silence()
	source.ack(held...)
	if source.Flush(t.ctx) == nil {
		t.Fatal("acks that the broker never got were flushed")
	}
	source.awaitBreak()
}

// overflowed is a source with more on its way than its window holds, and what it has delivered.
func (t *trial) overflowed(count int) (*reader, []bridge.Delivery) {
	const small, limit = 10, 64 << 10
	queue := t.reach(t.broker.Queue(t))
	t.must(transfer.Fill(t.ctx, queue, queue.address, count, func(i int) *message.Message {
		if i < small {
			return sized(i, 16)
		}
		return sized(i, limit)
	}))
	source := t.read(queue, func(spec *bridge.SourceSpec) { spec.WindowBytes = limit })
	return source, t.inOrder(0, append(source.next(small), source.untilQuiet()...))
}

// flushesWithAFullWindow has the broker's answer come behind more than the window holds.
func flushesWithAFullWindow(t *trial) {
	const count = 100
	source, held := t.overflowed(count)
	source.ack(held[0])
	t.must(source.Flush(t.ctx))
	source.ack(held[1:]...)
	source.consume(len(held), count)
}

// picksMessages reads as a replay of dead letters does: again and again, with no
// destinations, taking some messages and leaving the others.
func picksMessages(t *trial) {
	const count = 300
	queue := t.reach(t.filled(count))
	left := numbers(0, count)
	pass := func(reader bridge.Reader, window int, takes func(number int) bool) {
		t.Helper()
		source := t.read(queue, func(spec *bridge.SourceSpec) { spec.Reader, spec.Window = reader, window })
		for _, number := range left[:min(len(left), window)] {
			if delivery := source.expect(number, number+1); takes(number) {
				source.ack(delivery...)
			}
		}
		t.must(source.close())
		left = slices.DeleteFunc(left, takes)
	}
	replay := bridge.Reader{Route: "replay", Owner: "here"}
	pass(replay, count, func(number int) bool { return number%3 == 1 })
	pass(replay, count, func(int) bool { return false })
	if !t.broker.KeepsRead {
		route := bridge.Reader{Route: "orders", Owner: "here", Destinations: []string{"there"}}
		pass(route, count, func(number int) bool { return number%5 == 0 })
		pass(bridge.Reader{Route: route.Route}, count, func(number int) bool { return number%7 == 0 })
		pass(route, count, func(number int) bool { return number%11 == 0 })
	}
	pass(replay, 20, func(number int) bool { return number == 3 })
	pass(replay, count, func(int) bool { return true })

	t.fill(queue, count, count+1)
	left = []int{count}
	pass(replay, count, func(int) bool { return true })
}
