package stomp

import (
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestBadLinkIsNotTakenForAFullQueue(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*testbroker.Proxy){
		"slow": func(proxy *testbroker.Proxy) { proxy.SetRate(40 << 10) },
		"stalled": func(proxy *testbroker.Proxy) {
			proxy.SetLatency(4 * time.Second)
			time.AfterFunc(2*time.Second, func() { proxy.SetLatency(0) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			queue, proxy := testbroker.ActiveMQ.Shared(t).Queue(t).Proxied(t)
			proxy.SetLatency(nearby)
			batch := make([]bridge.Envelope, 200)
			for i := range batch {
				batch[i].Message = &message.Message{Body: make([]byte, 1<<10)}
			}
			recorder := transfer.NewRecorder(len(batch))
			sink, err := New(queue.Endpoint()).OpenSink(t.Context(), bridge.SinkSpec{Address: queue.Address()}, recorder)
			if err != nil {
				t.Fatal(err)
			}
			defer sink.Close()
			send := func(batch []bridge.Envelope) {
				sendErr := sink.Send(t.Context(), batch)
				if result, err := recorder.Next(t.Context()); result.Outcome != bridge.Accepted {
					t.Fatalf("got %+v, %v, %v", result, err, sendErr)
				}
			}
			send(batch[:1]) // so that the queue is there
			spoil(proxy)
			send(batch)
		})
	}
}

func TestTransactionsGrowBackWithBackoff(t *testing.T) {
	var p pace
	now := time.Now()
	expectAfter := func(wait time.Duration, want int) {
		t.Helper()
		now = now.Add(wait)
		if p.passed(p.limit(), now); p.limit() != want {
			t.Fatalf("the limit is %d, want %d", p.limit(), want)
		}
	}
	p.stalled(256, now)
	expectAfter(time.Second, 64)
	expectAfter(time.Second, 128)
	p.stalled(128, now)
	expectAfter(3*time.Second, 32)
	expectAfter(time.Second, 64)
	for _, want := range []int{128, 256, 512, orderedBatch, orderedBatch} {
		expectAfter(0, want)
	}
}
