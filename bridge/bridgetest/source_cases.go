package bridgetest

import (
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func keepsOrder(t *trial) {
	const count = 3000
	queue := t.reach(t.filled(count))
	source := t.read(queue, func(spec *bridge.SourceSpec) { spec.Window = 500 })
	source.consume(0, count)
	t.must(source.close())

	// Close made the acks count, so a new source starts after them.
	t.fill(queue, count, count+1)
	t.read(queue).expect(count, count+1)
}

func acksInAnyOrder(t *trial) {
	const count, waiting = 300, 7
	queue := t.reach(t.filled(count))
	source := t.read(queue, func(spec *bridge.SourceSpec) { spec.Window = 50 })
	first := source.expect(0, 20)
	slices.Reverse(first)
	source.ack(slices.DeleteFunc(first, func(d bridge.Delivery) bool { return t.numberOf(d.Message) == waiting })...)
	// One delivery that waits must leave the rest of the window free.
	source.consume(20, count-1)
	t.must(source.close())

	source = t.read(queue)
	source.expect(waiting, waiting+1)
	// What was acknowledged beyond the gap may come again, but only in order.
	for previous := waiting; previous != count-1; {
		delivery := source.next(1)[0]
		number := t.numberOf(delivery.Message)
		if number <= previous {
			t.Fatalf("got message %d after %d", number, previous)
		}
		previous = number
		source.ack(delivery)
	}
}

func narrow(spec *bridge.SourceSpec) { spec.Window = 100 }

func redeliveryAfterClose(t *trial) {
	const count = 300
	queue := t.reach(t.filled(count))
	origins := map[int]bridge.Key{}
	for first := 0; first < 50; first += 10 {
		source := t.read(queue, narrow)
		deliveries := source.expect(first, first+40)
		for i, delivery := range deliveries {
			if earlier, seen := origins[first+i]; seen && earlier != delivery.Origin {
				t.Fatalf("message %d came with origin %v, then with %v", first+i, earlier, delivery.Origin)
			}
			origins[first+i] = delivery.Origin
		}
		source.ack(deliveries[:10]...)
		t.must(source.close())
	}
	t.read(queue).consume(50, count)

	owners := map[bridge.Key]int{}
	for number, origin := range origins {
		if other, taken := owners[origin]; taken && !origin.IsZero() {
			t.Fatalf("messages %d and %d have the same origin", other, number)
		}
		owners[origin] = number
	}
}

// interruptedRedelivery has sources end before they have been given all that the
// one before held. A quorum queue puts what they return behind the rest.
func interruptedRedelivery(t *trial) {
	const count = 300
	queue := t.reach(t.filled(count))
	for _, limit := range []int{100, 20, 50} {
		source := t.read(queue, func(spec *bridge.SourceSpec) { spec.Window = limit })
		source.expect(0, limit)
		t.must(source.close())
	}
	t.read(queue).consume(0, count)
}

func redeliveryAfterCut(t *trial) {
	const count = 300
	proxied, proxy := t.filled(count).Proxied(t)
	queue := t.reach(proxied, impatient)
	source := t.read(queue, narrow)
	source.expect(0, 50)
	proxy.Cut()
	t.read(queue, lostAt(source.awaitBreak())).consume(0, count)
}

func redeliveryAfterSilence(t *trial) {
	const count = 300
	proxied, proxy := t.filled(count).Proxied(t)
	queue := t.reach(proxied, impatient)
	source := t.read(queue, narrow)
	source.expect(0, 50)

	proxy.Silence()
	silenced := time.Now()
	lost := source.awaitBreak()
	if took := lost.Sub(silenced); took > shortTimeout+slack {
		t.Errorf("with a timeout of %v, the source noticed after %v", shortTimeout, took)
	}
	// A broker's own timeout may be minutes, which no test can wait for.
	brokerNotices := time.AfterFunc(shortTimeout, proxy.EndSilent)
	defer brokerNotices.Stop()
	t.read(queue, lostAt(lost)).consume(0, count)
}

func respectsWindow(t *trial) {
	const count, limit = 100, 20
	source := t.read(t.reach(t.filled(count)), func(spec *bridge.SourceSpec) { spec.Window = limit })
	held := source.expect(0, limit)
	if extra := source.untilQuiet(); len(extra) > 0 {
		t.Fatalf("%d deliveries beyond a window of %d", len(extra), limit)
	}
	source.ack(held...)
	source.consume(limit, count)
}

func respectsWindowBytes(t *trial) {
	const count, size, limit = 200, 16 << 10, 128 << 10
	queue := t.reach(t.broker.Queue(t))
	t.must(transfer.Fill(t.ctx, queue, queue.address, count, func(i int) *message.Message {
		if i == count-2 {
			return sized(i, 2*limit) // larger than the window, and let through all the same
		}
		return sized(i, size)
	}))
	source := t.read(queue, func(spec *bridge.SourceSpec) { spec.WindowBytes = limit })
	held := t.inOrder(0, append(source.next(1), source.untilQuiet()...))
	if bytes := len(held) * size; bytes > 4*limit {
		t.Fatalf("%d bytes were delivered into a window of %d", bytes, limit)
	}
	source.ack(held...)
	source.consume(len(held), count)
}

func idleConnectionsLive(t *trial) {
	queue := t.reach(t.filled(1), impatient)
	source, sink := t.read(queue), t.write(queue)
	held := source.expect(0, 1)
	for idle := time.Now(); time.Since(idle) < 2*shortTimeout; {
		if repeated := source.untilQuiet(); len(repeated) > 0 {
			t.Fatal("a delivery that waits for its ack came again")
		}
	}
	sink.accept(numbered(1))
	source.expect(1, 2)
	source.ack(held...)
	t.must(source.close())
	t.read(queue).expect(1, 2)
}
