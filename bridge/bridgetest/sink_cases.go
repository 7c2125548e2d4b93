package bridgetest

import (
	"context"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func pipelines(t *trial) {
	// Waiting out a round trip for each send or ack would outlast the case.
	const count, oneWay = 1000, patience / 1000
	proxied, proxy := t.broker.Queue(t).Proxied(t)
	queue := t.reach(proxied)
	source, sink := t.read(queue), t.write(queue)
	proxy.SetLatency(oneWay)

	for i := range count {
		t.must(sink.Send(t.ctx, []bridge.Envelope{{Ref: uint64(i), Message: numbered(i)}}))
	}
	for range count {
		result, err := sink.Next(t.ctx)
		if err != nil || result.Outcome != bridge.Accepted {
			t.Fatalf("got %+v, %v", result, err)
		}
	}
	source.consume(0, count)
}

func sameIDIsNotARepeat(t *trial) {
	queue := t.reach(t.broker.Queue(t))
	sink := t.write(queue)
	keys := []bridge.Key{{}, {}, bridge.KeyOf("first"), bridge.KeyOf("second")}
	for i, key := range keys {
		m := numbered(i)
		m.ID = "same"
		t.must(sink.Send(t.ctx, []bridge.Envelope{{Ref: uint64(i), Message: m, Key: key}}))
	}
	for _, delivery := range t.read(queue).expect(0, len(keys)) {
		if got := delivery.Message; got.ID != "same" || len(got.Properties) > 0 {
			t.Errorf("the key shows: the ID is %q and the properties are %v", got.ID, got.Properties)
		}
	}
}

func sinkNoticesSilence(t *trial) {
	proxied, proxy := t.broker.Queue(t).Proxied(t)
	sink := t.write(t.reach(proxied, impatient))
	sink.accept(numbered(0))

	proxy.Silence()
	silenced := time.Now()
	if results, _ := sink.send(t.ctx, numbered(1)); results[0].Outcome != bridge.Unknown {
		t.Errorf("a send into silence is %q", results[0].Outcome)
	}
	if took := time.Since(silenced); took > shortTimeout+slack {
		t.Errorf("with a timeout of %v, the sink noticed and closed after %v", shortTimeout, took)
	}
}

// fullQueue allows a broker to say "try later", to block or to disconnect.
func fullQueue(t *trial) {
	const capacity, batchLength, last = 16, 5, 500
	queue := t.reach(t.broker.QueueWith(t, testbroker.QueueOptions{Capacity: capacity}))
	sink := t.write(queue)
	sink.accept(numbered(0))
	accepted := []int{0}
	for next := 1; len(accepted) == next; next += batchLength {
		if next+batchLength > last {
			t.Fatalf("a queue for %d accepted %d", capacity, len(accepted))
		}
		var batch []*message.Message
		for i := range batchLength {
			batch = append(batch, numbered(next+i))
		}
		blocked, cancel := context.WithTimeout(t.ctx, shortTimeout)
		results, _ := sink.send(blocked, batch...)
		cancel()
		for i, result := range results {
			switch result.Outcome {
			case bridge.Accepted:
				accepted = append(accepted, next+i)
			case bridge.Refused:
				t.Fatalf("a full queue is blamed on the message: %v", result.Reason)
			}
		}
	}
	_ = sink.close()

	var arrived []*message.Message
	drained := make(chan error, 1)
	go func() {
		drained <- transfer.Drain(t.ctx, queue, queue.address, func(m *message.Message) bool {
			arrived = append(arrived, m)
			return m.Type != "last"
		})
	}()
	final := numbered(last)
	final.Type = "last"
	for transfer.Fill(t.ctx, queue, queue.address, 1, func(int) *message.Message { return final }) != nil && t.ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
	t.must(<-drained)
	for _, m := range arrived {
		if len(accepted) > 0 && t.numberOf(m) == accepted[0] {
			accepted = accepted[1:]
		}
	}
	if len(accepted) > 0 {
		t.Fatalf("message %d was accepted, but is lost or out of order", accepted[0])
	}
}

// tooLarge sends again whatever has no final result, as the engine does.
func tooLarge(t *trial) {
	limited := t.broker.QueueWith(t, testbroker.QueueOptions{LimitSize: true})
	queue := t.reach(limited)
	large := sized(1, limited.MaxMessageSize+1024)
	unsettled := []*message.Message{numbered(0), large, numbered(2)}
	sink := t.write(queue)
	for round := 0; len(unsettled) > 0; round++ {
		if round == 4 {
			t.Fatalf("message %d is still neither accepted nor refused", t.numberOf(unsettled[0]))
		}
		results, broken := sink.send(t.ctx, unsettled...)
		for i, result := range slices.Backward(results) {
			if result.Outcome != bridge.Accepted && result.Outcome != bridge.Refused {
				continue
			}
			if (result.Outcome == bridge.Refused) != (unsettled[i] == large) {
				t.Fatalf("a message of %d bytes is %q: %v", len(unsettled[i].Body), result.Outcome, result.Reason)
			}
			unsettled = slices.Delete(unsettled, i, i+1)
		}
		if broken != nil {
			sink = t.write(queue)
		}
	}
	source := t.read(queue)
	source.expect(0, 1)
	for number := 0; number != 2; {
		if number = t.numberOf(source.next(1)[0].Message); number == 1 {
			t.Fatal("the refused message arrived")
		}
	}
}
