package amqp

import (
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestSinksOpenedAtOnceShareConnectionsAndFailAlone(t *testing.T) {
	const count = 200
	ctx, rabbit := patient(t), testbroker.RabbitAMQP.Shared(t)
	queue, proxy := rabbit.Queue(t).Proxied(t)
	broker, recorder := New(queue.Endpoint()), transfer.NewRecorder(count)
	sinks := make([]bridge.Sink, count)
	var opening sync.WaitGroup
	for i := range sinks {
		opening.Go(func() {
			sink, err := broker.OpenSink(ctx, bridge.SinkSpec{Address: queue.Address()}, recorder)
			if err != nil {
				t.Error(err)
				return
			}
			sinks[i] = sink
			t.Cleanup(func() { sink.Close() })
		})
	}
	if opening.Wait(); t.Failed() || proxy.Connections() != 4 {
		t.Fatalf("%d sinks have %d connections", count, proxy.Connections())
	}

	mustMention(t, transfer.Fill(ctx, broker, message.Address{Name: "/exchanges/absent/key"}, 1, withID), "does not exist")
	full := rabbit.QueueWith(t, testbroker.QueueOptions{Capacity: 1})
	mustMention(t, transfer.Fill(ctx, broker, full.Address(), 5, withID), "full")
	for i, sink := range sinks {
		must(t, sink.Send(ctx, []bridge.Envelope{{Message: withID(i)}}))
	}
	for range sinks {
		if result, err := recorder.Next(ctx); err != nil || result.Outcome != bridge.Accepted {
			t.Fatalf("a send ends with %+v, %v", result, err)
		}
	}
}
