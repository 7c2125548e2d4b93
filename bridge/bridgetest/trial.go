package bridgetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

// trial is one run of one case.
type trial struct {
	*testing.T
	ctx    context.Context
	suite  Suite
	broker *testbroker.Broker
}

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// target is a queue as the bridge reaches it.
type target struct {
	bridge.Broker
	address message.Address
}

func (t *trial) reach(queue *testbroker.Queue, changes ...func(*bridge.Endpoint)) target {
	endpoint := queue.Endpoint()
	for _, change := range changes {
		change(&endpoint)
	}
	return target{t.suite.New(endpoint), queue.Address()}
}

func impatient(endpoint *bridge.Endpoint) { endpoint.Timeout = shortTimeout }

// sized makes a message whose body starts with its number.
func sized(number, size int) *message.Message {
	text := fmt.Sprint(number, " ")
	return &message.Message{Kind: message.Bytes, Body: []byte(text + strings.Repeat(".", size-len(text)))}
}

func numbered(number int) *message.Message { return sized(number, 1024) }

func (t *trial) numberOf(m *message.Message) int {
	t.Helper()
	text, _, _ := strings.Cut(string(m.Body), " ")
	number, err := strconv.Atoi(text)
	t.must(err)
	return number
}

// fill sends the messages numbered from first up to but not including end.
func (t *trial) fill(to target, first, end int) {
	t.Helper()
	t.must(transfer.Fill(t.ctx, to, to.address, end-first, func(i int) *message.Message { return numbered(first + i) }))
}

// filled is a new queue that holds the messages numbered below count.
func (t *trial) filled(count int) *testbroker.Queue {
	t.Helper()
	queue := t.broker.Queue(t)
	t.fill(t.reach(queue), 0, count)
	return queue
}

// reader is an open source.
type reader struct {
	bridge.Source
	t     *trial
	close func() error
}

func (t *trial) read(from target, changes ...func(*bridge.SourceSpec)) *reader {
	t.Helper()
	spec := transfer.SourceSpec(from.address)
	for _, change := range changes {
		change(&spec)
	}
	// A bridge may fail rather than wait while the broker holds on to an earlier source.
	for reason := ""; ; {
		opening, cancel := context.WithCancel(t.ctx)
		source, err := from.OpenSource(opening, spec)
		cancel()
		if err == nil {
			r := &reader{Source: source, t: t, close: sync.OnceValue(func() error { return closeSource(source) })}
			t.Cleanup(func() { _ = r.close() })
			return r
		}
		if spec.LostAt.IsZero() || t.ctx.Err() != nil {
			t.Fatal(err)
		}
		if err.Error() != reason {
			reason = err.Error()
			t.Log("not open yet:", reason)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func closeSource(source bridge.Source) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return source.Close(ctx)
}

func lostAt(moment time.Time) func(*bridge.SourceSpec) {
	return func(spec *bridge.SourceSpec) { spec.LostAt = moment }
}

// next receives exactly count deliveries.
func (r *reader) next(count int) []bridge.Delivery {
	r.t.Helper()
	all := make([]bridge.Delivery, 0, count)
	for len(all) < count {
		more, err := r.Receive(r.t.ctx, all)
		if err != nil {
			r.t.Fatalf("after %d of %d deliveries: %v", len(all), count, err)
		}
		if len(more) <= len(all) || len(more) > count {
			r.t.Fatalf("Receive turned a batch of %d with room for %d into one of %d", len(all), count, len(more))
		}
		all = more
	}
	for _, delivery := range all {
		r.t.must(delivery.Unreadable)
	}
	return all
}

// expect receives the messages numbered from first up to but not including end.
func (r *reader) expect(first, end int) []bridge.Delivery {
	r.t.Helper()
	return r.t.inOrder(first, r.next(end-first))
}

func (t *trial) inOrder(first int, deliveries []bridge.Delivery) []bridge.Delivery {
	t.Helper()
	for i, delivery := range deliveries {
		if got := t.numberOf(delivery.Message); got != first+i {
			t.Fatalf("got message %d where %d was due", got, first+i)
		}
	}
	return deliveries
}

// untilQuiet receives until nothing more comes.
func (r *reader) untilQuiet() (all []bridge.Delivery) {
	r.t.Helper()
	for {
		ctx, cancel := context.WithTimeout(r.t.ctx, quiet)
		batch, err := r.Receive(ctx, make([]bridge.Delivery, 0, batchSize))
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			return all
		}
		r.t.must(err)
		all = append(all, batch...)
	}
}

// consume is expect with an ack for each message, so that the window moves on.
func (r *reader) consume(first, end int) {
	r.t.Helper()
	for number := first; number < end; number++ {
		r.ack(r.expect(number, number+1)...)
	}
}

func (r *reader) ack(deliveries ...bridge.Delivery) {
	r.t.Helper()
	var tags []bridge.Tag
	for _, delivery := range deliveries {
		tags = append(tags, delivery.Tag)
	}
	r.t.must(r.Ack(tags))
	clear(tags)
}

// awaitBreak reads until the source fails, abandons it, and returns when that was.
func (r *reader) awaitBreak() time.Time {
	r.t.Helper()
	for {
		if _, err := r.Receive(r.t.ctx, make([]bridge.Delivery, 0, batchSize)); err != nil {
			if r.t.ctx.Err() != nil {
				r.t.Fatal("the source did not notice that it is broken")
			}
			defer func() { _ = r.close() }()
			return time.Now()
		}
	}
}

// writer is an open sink.
type writer struct {
	bridge.Sink
	*transfer.Recorder
	t     *trial
	close func() error
}

func (t *trial) write(to target) *writer {
	t.Helper()
	w, err := t.tryWrite(to)
	t.must(err)
	return w
}

func (t *trial) tryWrite(to target) (*writer, error) {
	opening, cancel := context.WithCancel(t.ctx)
	defer cancel()
	recorder := transfer.NewRecorder(maxUnread)
	sink, err := to.OpenSink(opening, bridge.SinkSpec{Address: to.address}, recorder)
	if err != nil {
		return nil, err
	}
	w := &writer{Sink: sink, Recorder: recorder, t: t, close: sync.OnceValue(sink.Close)}
	t.Cleanup(func() { _ = w.close() })
	return w, nil
}

// send sends one batch and returns a result for each message. If the sink breaks
// or ctx ends, it closes the sink, returns why, and leaves the rest unknown.
func (w *writer) send(ctx context.Context, messages ...*message.Message) ([]bridge.Result, error) {
	w.t.Helper()
	batch := make([]bridge.Envelope, len(messages))
	for i, m := range messages {
		batch[i] = bridge.Envelope{Ref: uint64(i), Message: m}
	}
	results, reported := make([]bridge.Result, len(batch)), make([]bool, len(batch))
	record := func(result bridge.Result) {
		if reported[result.Ref] {
			w.t.Errorf("send %d has two results", result.Ref)
		}
		if result.Reason == nil && (result.Outcome == bridge.TryLater || result.Outcome == bridge.Refused) {
			w.t.Errorf("send %d is %q with no reason", result.Ref, result.Outcome)
		}
		results[result.Ref], reported[result.Ref] = result, true
	}

	err := w.Send(ctx, batch)
	clear(batch)
	for err == nil && slices.Contains(reported, false) {
		var result bridge.Result
		if result, err = w.Next(ctx); err == nil {
			record(result)
		}
	}
	ordered := w.Traits().OrderedBatch > 0
	if err != nil {
		_ = w.close()
		for len(w.Results) > 0 {
			record(<-w.Results)
		}
	}
	var gap bool
	for i, result := range results {
		if result.Outcome == bridge.Skipped && !ordered || result.Outcome == bridge.Accepted && ordered && gap {
			w.t.Errorf("send %d is %q, which does not fit the sink's OrderedBatch: %v", i, result.Outcome, results)
		}
		gap = gap || result.Outcome != bridge.Accepted && result.Outcome != bridge.Unknown
	}
	return results, err
}

// accept sends one message, which the broker must accept.
func (w *writer) accept(m *message.Message) {
	w.t.Helper()
	if results, err := w.send(w.t.ctx, m); results[0].Outcome != bridge.Accepted {
		w.t.Fatalf("the send is %q: %v", results[0].Outcome, errors.Join(results[0].Reason, err))
	}
}
