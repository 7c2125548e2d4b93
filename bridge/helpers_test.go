package bridge_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/dial"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustMention(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("want %q in the error: %v", text, err)
		}
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func brokerOf(t *testing.T, queue *testbroker.Queue) bridge.Broker {
	t.Helper()
	broker, err := dial.Broker(queue.Endpoint())
	must(t, err)
	return broker
}

func numbered(n int) *message.Message {
	return &message.Message{Kind: message.Text, Body: []byte(strconv.Itoa(n))}
}

func take(t *testing.T, queue *testbroker.Queue, count int) []*message.Message {
	t.Helper()
	taken, err := transfer.Take(patient(t), brokerOf(t, queue), queue.Address(), count)
	must(t, err)
	return taken
}

// expectOnly proves that the queue has those numbers and no more, by finding a new message behind them.
func expectOnly(t *testing.T, queue *testbroker.Queue, numbers ...int) {
	t.Helper()
	must(t, transfer.Fill(patient(t), brokerOf(t, queue), queue.Address(), 1, func(int) *message.Message { return numbered(-1) }))
	expectNext(t, queue, append(slices.Clone(numbers), -1)...)
}

func expectNext(t *testing.T, queue *testbroker.Queue, numbers ...int) {
	t.Helper()
	for i, m := range take(t, queue, len(numbers)) {
		if string(m.Body) != strconv.Itoa(numbers[i]) {
			t.Fatalf("message %d is %q, not %d", i, m.Body, numbers[i])
		}
	}
}

func upTo(count int) (numbers []int) {
	for n := range count {
		numbers = append(numbers, n)
	}
	return numbers
}

type openedSink struct {
	bridge.Sink
	*transfer.Recorder
	t *testing.T
}

func openSink(t *testing.T, broker bridge.Broker, spec bridge.SinkSpec) openedSink {
	t.Helper()
	recorder := transfer.NewRecorder(4096)
	sink, err := broker.OpenSink(patient(t), spec, recorder)
	must(t, err)
	return openedSink{sink, recorder, t}
}

// exchange sends the envelopes, and returns their results in the same order.
func (s openedSink) exchange(envelopes ...bridge.Envelope) []bridge.Result {
	s.t.Helper()
	for i := range envelopes {
		envelopes[i].Ref = uint64(i)
	}
	ctx := patient(s.t)
	must(s.t, s.Send(ctx, envelopes))
	results := make([]bridge.Result, len(envelopes))
	for range results {
		result, err := s.Next(ctx)
		must(s.t, err)
		results[result.Ref] = result
	}
	return results
}

// scripted is a broker for faults and timings that a real one will not produce on demand.
type scripted struct {
	bridge.Broker
	traits bridge.SinkTraits
	// open and closed may be nil.
	open   func(context.Context, bridge.SinkSpec, bridge.Reporter) error
	send   func([]bridge.Envelope, bridge.Reporter)
	closed func(bridge.SinkSpec)
}

type scriptedSink struct {
	*scripted
	spec     bridge.SinkSpec
	reporter bridge.Reporter
}

func (s *scripted) OpenSink(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	if s.open != nil {
		if err := s.open(ctx, spec, reporter); err != nil {
			return nil, err
		}
	}
	return scriptedSink{s, spec, reporter}, nil
}

func (s scriptedSink) Traits() bridge.SinkTraits { return s.traits }

func (s scriptedSink) Send(_ context.Context, batch []bridge.Envelope) error {
	s.send(batch, s.reporter)
	return nil
}

func (s scriptedSink) Close() error {
	if s.closed != nil {
		s.closed(s.spec)
	}
	return nil
}

func acceptAll(batch []bridge.Envelope, reporter bridge.Reporter) {
	for _, envelope := range batch {
		reporter.Report(bridge.Result{Ref: envelope.Ref, Outcome: bridge.Accepted})
	}
}

func hang(ctx context.Context, _ bridge.SinkSpec, _ bridge.Reporter) error {
	<-ctx.Done()
	return ctx.Err()
}

func failing(err error) *scripted {
	return &scripted{open: func(_ context.Context, _ bridge.SinkSpec, reporter bridge.Reporter) error {
		reporter.Broken(err)
		return err
	}}
}
