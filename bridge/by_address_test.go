package bridge_test

import (
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestByAddressRefusesOnlyWhatIsMissing(t *testing.T) {
	for _, kind := range []testbroker.Kind{testbroker.NATS, testbroker.RabbitAMQP} {
		t.Run(kind.Name, func(t *testing.T) {
			server := kind.Shared(t)
			queues := []*testbroker.Queue{server.Queue(t), server.MissingQueue(testbroker.QueueOptions{}), server.Queue(t)}
			sink := openSink(t, bridge.ByAddress(brokerOf(t, queues[0])), bridge.SinkSpec{})
			defer sink.Close()
			var batch []bridge.Envelope
			for n := range 9 {
				batch = append(batch, bridge.Envelope{Message: numbered(n), Address: queues[n%3].Address()})
			}
			for n, result := range sink.exchange(batch...) {
				if want := []bridge.Outcome{bridge.Accepted, bridge.Refused, bridge.Accepted}[n%3]; result.Outcome != want {
					t.Errorf("message %d is %v (%v), not %v", n, result.Outcome, result.Reason, want)
				}
			}
			must(t, queues[1].Declare())
			must(t, sink.exchange(batch[1])[0].Reason)
			expectOnly(t, queues[0], 0, 3, 6)
			expectOnly(t, queues[1], 1)
			expectOnly(t, queues[2], 2, 5, 8)
		})
	}
}

func TestByAddressRefusesAQueueThatHasGone(t *testing.T) {
	queue := testbroker.NATS.Shared(t).Queue(t)
	sink := openSink(t, bridge.ByAddress(brokerOf(t, queue)), bridge.SinkSpec{Address: queue.Address()})
	defer sink.Close()
	must(t, queue.Delete())
	for _, want := range []bridge.Outcome{bridge.TryLater, bridge.Refused} {
		if got := sink.exchange(bridge.Envelope{Message: numbered(0), Address: queue.Address()})[0]; got.Outcome != want {
			t.Errorf("got %v (%v), not %v", got.Outcome, got.Reason, want)
		}
	}
}

func TestByAddressBreaksWhenTheBrokerIsAway(t *testing.T) {
	queue, proxy := testbroker.NATS.Shared(t).Queue(t).Proxied(t)
	proxy.Close()
	broker := bridge.ByAddress(brokerOf(t, queue))
	sink := openSink(t, broker, bridge.SinkSpec{})
	defer sink.Close()
	if err := sink.Send(patient(t), []bridge.Envelope{{Message: numbered(0), Address: queue.Address()}}); err == nil || len(sink.Results) > 0 {
		t.Errorf("got the error %v and %d results", err, len(sink.Results))
	}
	if _, err := broker.OpenSink(patient(t), bridge.SinkSpec{Address: queue.Address()}, transfer.NewRecorder(0)); err == nil {
		t.Error("a sink opened without the traits of its sample")
	}
	if _, err := broker.OpenSink(patient(t), bridge.SinkSpec{Sender: bridge.KeyOf("s")}, transfer.NewRecorder(0)); !errors.Is(err, bridge.ErrCannotSettle) {
		t.Errorf("got %v", err)
	}
}

func TestByAddressClosesTheOldestIdleSink(t *testing.T) {
	var closed []string
	inner := &scripted{
		traits: bridge.SinkTraits{OrderedBatch: 2, BrokerID: "b"},
		closed: func(spec bridge.SinkSpec) { closed = append(closed, spec.Address.Name) },
		send: func(batch []bridge.Envelope, reporter bridge.Reporter) {
			if len(batch) > 2 {
				t.Errorf("a batch of %d", len(batch))
			}
			if batch[0].Address.Name != "busy" {
				acceptAll(batch, reporter)
			}
		},
	}
	to := func(name string) bridge.Envelope { return bridge.Envelope{Address: message.Address{Name: name}} }
	sink := openSink(t, bridge.ByAddress(inner), bridge.SinkSpec{Address: to("busy").Address})
	defer sink.Close()
	if traits := sink.Traits(); traits != (bridge.SinkTraits{BrokerID: "b"}) {
		t.Errorf("the traits are %+v", traits)
	}
	must(t, sink.Send(t.Context(), []bridge.Envelope{to("busy")}))
	for n := range 1001 {
		sink.exchange(to("hot"), to(strconv.Itoa(n)), to("hot"), to("hot"))
	}
	if !slices.Equal(closed, []string{"0", "1", "2"}) {
		t.Errorf("closed %q", closed)
	}
}
