package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

func TestFailoverPassesADeadURLAndKeepsTheSettler(t *testing.T) {
	queue := testbroker.NATS.Shared(t).Queue(t)
	dead, proxy := queue.Proxied(t)
	proxy.Close()
	broker := bridge.Failover(brokerOf(t, dead), brokerOf(t, queue))

	must(t, transfer.Fill(patient(t), broker, queue.Address(), 3, numbered))
	_, err := transfer.Take(patient(t), broker, queue.Address(), 1)
	must(t, err)
	expectOnly(t, queue, 1, 2)

	sink := openSink(t, broker, bridge.SinkSpec{Address: queue.Address(), Sender: bridge.KeyOf("sender")})
	defer sink.Close()
	if _, settles := sink.Sink.(bridge.Settler); !settles {
		t.Error("the sink is no Settler")
	}
}

func TestFailoverOutwaitsAHangAndStaysWithWhatWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broker := bridge.Failover(&scripted{open: hang}, failing(errors.New("refused")), &scripted{})
		for _, want := range []time.Duration{20 * time.Second, 0} {
			started := time.Now()
			sink := openSink(t, broker, bridge.SinkSpec{})
			if took := time.Since(started); took != want || len(sink.Failure) > 0 {
				t.Errorf("opening took %v, not %v, and %d failures reached the sink", took, want, len(sink.Failure))
			}
		}
	})
}

func TestFailoverErrors(t *testing.T) {
	first, second := failing(errors.New("first cause")), failing(errors.New("second cause"))
	_, err := bridge.Failover(first, second).OpenSink(t.Context(), bridge.SinkSpec{}, transfer.NewRecorder(0))
	mustMention(t, err, "first cause", "second cause")

	missing := &scripted{open: func(context.Context, bridge.SinkSpec, bridge.Reporter) error {
		return fmt.Errorf("q %w", bridge.ErrMissing)
	}}
	if _, err := bridge.Failover(first, missing).OpenSink(t.Context(), bridge.SinkSpec{}, transfer.NewRecorder(0)); !errors.Is(err, bridge.ErrMissing) {
		t.Errorf("got %v", err)
	}
	if _, err := bridge.Failover(first, second).(bridge.Transactional).OpenTransactor(t.Context(), nil); !errors.Is(err, bridge.ErrNoTransactions) {
		t.Errorf("got %v", err)
	}
}
