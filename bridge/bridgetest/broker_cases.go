package bridgetest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

func survivesRestart(t *trial) {
	const count = 200
	t.broker = t.suite.Kind.Private(t)
	queue := t.reach(t.filled(count), impatient)
	source, sink := t.read(queue, narrow), t.write(queue)
	source.expect(0, 50)

	t.broker.Kill()
	lost := source.awaitBreak()
	if results, err := sink.send(t.ctx, numbered(-1)); results[0].Outcome == bridge.Accepted || err == nil || t.ctx.Err() != nil {
		t.Fatalf("with the broker dead, a send is %q and the sink says %v", results[0].Outcome, err)
	}
	t.must(t.broker.Start())
	t.read(queue, lostAt(lost)).consume(0, count)
}

// refusals returns why a source does not open, and why a sink does not open or
// does not take a message.
func (t *trial) refusals(queue target) []error {
	t.Helper()
	source, sourceErr := queue.OpenSource(t.ctx, transfer.SourceSpec(queue.address))
	if sourceErr == nil {
		_ = closeSource(source)
		t.Fatal("the source opened")
	}
	sink, sinkErr := t.tryWrite(queue)
	if sinkErr == nil {
		results, broken := sink.send(t.ctx, numbered(0))
		if outcome := results[0].Outcome; outcome == bridge.Accepted || outcome == bridge.Refused {
			t.Fatalf("the send is %q: %v", outcome, results[0].Reason)
		}
		sinkErr = errors.Join(results[0].Reason, broken)
	}
	return []error{sourceErr, sinkErr}
}

func missingQueue(t *trial) {
	if t.broker.CreatesQueues {
		t.Skip("this broker makes any queue on first use")
	}
	missing := t.broker.MissingQueue(testbroker.QueueOptions{})
	for _, err := range t.refusals(t.reach(missing)) {
		if !strings.Contains(fmt.Sprint(err), missing.Name) {
			t.Errorf("%s is not named in: %v", missing.Name, err)
		}
		if !errors.Is(err, bridge.ErrMissing) {
			t.Errorf("ErrMissing is not wrapped by: %v", err)
		}
	}
}

func createsQueue(t *trial) {
	create := func(endpoint *bridge.Endpoint) { endpoint.Create = true }

	bySink := t.broker.MissingQueue(testbroker.QueueOptions{})
	t.fill(t.reach(bySink, create), 0, 3)
	t.read(t.reach(bySink)).expect(0, 3)

	bySource := t.broker.MissingQueue(testbroker.QueueOptions{})
	source := t.read(t.reach(bySource, create))
	t.fill(t.reach(bySource), 0, 3)
	source.expect(0, 3)

	// A queue that exists is used as it is, whatever Create would have made.
	existing := t.reach(t.broker.QueueWith(t, testbroker.QueueOptions{Capacity: 64}), create)
	t.fill(existing, 0, 3)
	t.read(existing).expect(0, 3)
}

func deletedQueue(t *trial) {
	if t.broker.CreatesQueues {
		t.Skip("this broker makes any queue on first use")
	}
	declared := t.broker.Queue(t)
	queue := t.reach(declared, impatient)
	source, sink := t.read(queue), t.write(queue)
	sink.accept(numbered(0))
	source.consume(0, 1)

	t.must(declared.Delete())
	lost := source.awaitBreak()
	results, _ := sink.send(t.ctx, numbered(1))
	if outcome := results[0].Outcome; outcome == bridge.Accepted || outcome == bridge.Refused || t.ctx.Err() != nil {
		t.Fatalf("a send to a deleted queue is %q: %v", outcome, results[0].Reason)
	}
	t.must(declared.Declare())
	t.fill(queue, 1, 2)
	t.read(queue, lostAt(lost)).expect(1, 2)
}

func wrongPassword(t *trial) {
	const password = "not-the-password"
	queue := t.reach(t.broker.Queue(t), func(endpoint *bridge.Endpoint) { endpoint.Password = password })
	for _, err := range t.refusals(queue) {
		if text := fmt.Sprintf("%v %+v %#v", err, err, err); strings.Contains(text, password) {
			t.Errorf("the password shows in: %s", text)
		}
	}
}
