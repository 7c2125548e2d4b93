package nats_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	natsbridge "github.com/wasmrouter/wasmrouter/bridge/nats"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

// shortTimeout is the endpoint's timeout in the tests that wait for it.
const shortTimeout = 2 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixture is a subject that no other test uses, and an ordinary client to work on it.
type fixture struct {
	testing.TB
	ctx      context.Context
	queue    *testbroker.Queue
	endpoint bridge.Endpoint
	subject  string
	// kind is a queue unless it is set.
	kind message.AddressKind
	// broker, if set, serves every source and sink. Otherwise each has its own.
	broker bridge.Broker
	core   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
}

// withoutStream is on the shared server.
func withoutStream(t *testing.T) *fixture {
	t.Parallel()
	queue := testbroker.NATS.Shared(t).MissingQueue(testbroker.QueueOptions{})
	f := newFixture(t, queue.Endpoint(), queue.Name)
	f.queue = queue
	return f
}

func withStream(t *testing.T, config jetstream.StreamConfig) *fixture {
	f := withoutStream(t)
	f.declare(config)
	return f
}

func newFixture(t testing.TB, endpoint bridge.Endpoint, subject string) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	core := must(nats.Connect(endpoint.URL.String(), nats.UserInfo(endpoint.Username, string(endpoint.Password))))
	t.Cleanup(core.Close)
	return &fixture{TB: t, ctx: ctx, endpoint: endpoint, subject: subject, core: core, js: must(jetstream.New(core))}
}

func (f *fixture) declare(config jetstream.StreamConfig) {
	config.Name, config.Subjects = f.subject, []string{f.subject}
	f.stream = must(f.js.CreateStream(f.ctx, config))
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantError(err error, text string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.Fatalf("want an error with %q, got %v", text, err)
	}
}

func (f *fixture) await(what string, happened func() bool) {
	f.Helper()
	for !happened() {
		if f.ctx.Err() != nil {
			f.Fatal("gave up waiting until", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (f *fixture) address() message.Address {
	return message.Address{Kind: cmp.Or(f.kind, message.Queue), Name: f.subject}
}

func (f *fixture) reach() bridge.Broker { return cmp.Or(f.broker, natsbridge.New(f.endpoint)) }

// publish stores the numbers from first to last.
func (f *fixture) publish(first, last int) {
	for number := first; number <= last; number++ {
		must(f.js.Publish(f.ctx, f.subject, fmt.Append(nil, number)))
	}
}

func (f *fixture) consumers() (all []*jetstream.ConsumerInfo) {
	listing := f.stream.ListConsumers(f.ctx)
	for info := range listing.Info() {
		all = append(all, info)
	}
	f.check(listing.Err())
	return all
}

type specChange func(*bridge.SourceSpec)

func window(size int) specChange { return func(spec *bridge.SourceSpec) { spec.Window = size } }
func named(name string) specChange {
	return func(spec *bridge.SourceSpec) { spec.Reader.Name = name }
}

type reading struct {
	bridge.Source
	*fixture
	close func() error
}

func (f *fixture) tryRead(changes ...specChange) (*reading, error) {
	spec := transfer.SourceSpec(f.address())
	for _, change := range changes {
		change(&spec)
	}
	source, err := f.reach().OpenSource(f.ctx, spec)
	if err != nil {
		return nil, err
	}
	r := &reading{source, f, sync.OnceValue(func() error { return source.Close(f.ctx) })}
	f.Cleanup(func() { _ = r.close() })
	return r, nil
}

func (f *fixture) read(changes ...specChange) *reading {
	f.Helper()
	r, err := f.tryRead(changes...)
	f.check(err)
	return r
}

func (r *reading) next() bridge.Delivery {
	r.Helper()
	batch, err := r.Receive(r.ctx, make([]bridge.Delivery, 0, 1))
	r.check(err)
	return batch[0]
}

// expect receives the numbers from first to last.
func (r *reading) expect(first, last int) (all []bridge.Delivery) {
	r.Helper()
	for number := first; number <= last; number++ {
		delivery := r.next()
		if got := string(delivery.Message.Body); got != strconv.Itoa(number) {
			r.Fatalf("got %.20s where %d was due", got, number)
		}
		all = append(all, delivery)
	}
	return all
}

func (r *reading) ack(deliveries []bridge.Delivery) {
	r.Helper()
	var tags []bridge.Tag
	for _, delivery := range deliveries {
		tags = append(tags, delivery.Tag)
	}
	r.check(r.Ack(tags))
}

func (r *reading) consume(first, last int) {
	r.Helper()
	for number := first; number <= last; number++ {
		r.ack(r.expect(number, number))
	}
}

// expectBreak fails if anything is delivered first.
func (r *reading) expectBreak(reason string) {
	r.Helper()
	_, err := r.Receive(r.ctx, make([]bridge.Delivery, 0, 1))
	r.wantError(err, reason)
	_ = r.close()
}

type writing struct {
	bridge.Sink
	*fixture
	recorder *transfer.Recorder
}

func (f *fixture) tryWrite() (*writing, error) {
	recorder := transfer.NewRecorder(4096)
	sink, err := f.reach().OpenSink(f.ctx, bridge.SinkSpec{Address: f.address()}, recorder)
	if err != nil {
		return nil, err
	}
	f.Cleanup(func() { _ = sink.Close() })
	return &writing{sink, f, recorder}, nil
}

func (f *fixture) write() *writing {
	f.Helper()
	w, err := f.tryWrite()
	f.check(err)
	return w
}

// numbers are envelopes whose keys follow from their numbers.
func numbers(first, last int) (batch []bridge.Envelope) {
	for number := first; number <= last; number++ {
		batch = append(batch, bridge.Envelope{
			Message: &message.Message{Body: fmt.Append(nil, number)}, Key: bridge.KeyOf("numbers").At(uint64(number)),
		})
	}
	return batch
}

// send sends one batch and checks the outcomes. The last of want goes for all the rest.
func (w *writing) send(batch []bridge.Envelope, want ...bridge.Outcome) {
	w.Helper()
	for i := range batch {
		batch[i].Ref = uint64(i)
	}
	w.check(w.Send(w.ctx, batch))
	for range batch {
		result, err := w.recorder.Next(w.ctx)
		w.check(err)
		if due := want[min(int(result.Ref), len(want)-1)]; result.Outcome != due {
			w.Fatalf("send %d is %q, not %q: %v", result.Ref, result.Outcome, due, result.Reason)
		}
	}
}

func accepted(count int, then ...bridge.Outcome) []bridge.Outcome {
	return append(slices.Repeat([]bridge.Outcome{bridge.Accepted}, count), then...)
}
