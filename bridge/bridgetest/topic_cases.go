package bridgetest

import (
	"context"
	"errors"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

// below is the topic with more segments.
func (to target) below(segments string) target {
	to.address.Name += "." + segments
	return to
}

func mayLose(route string) func(*bridge.SourceSpec) {
	return func(spec *bridge.SourceSpec) { spec.MayLose, spec.Reader.Route = true, route }
}

func subscribed(name string) func(*bridge.SourceSpec) {
	return func(spec *bridge.SourceSpec) { spec.Subscription = name }
}

// tryRead opens a source once, and does not wait long for it.
func (t *trial) tryRead(from target, changes ...func(*bridge.SourceSpec)) (bridge.Source, error) {
	spec := transfer.SourceSpec(from.address)
	for _, change := range changes {
		change(&spec)
	}
	opening, cancel := context.WithTimeout(t.ctx, shortTimeout+slack)
	defer cancel()
	return from.OpenSource(opening, spec)
}

func (t *trial) cameFrom(from target, deliveries []bridge.Delivery) {
	t.Helper()
	for _, delivery := range deliveries {
		if got := delivery.Message.Destination; got != from.address {
			t.Fatalf("a message from %s has the destination %q", from.address, got)
		}
	}
}

func plainTopic(t *trial) {
	declared := t.broker.Topic(t)
	topic := t.reach(declared)
	sink := t.write(topic)
	sink.accept(numbered(-1)) // with no subscriber

	sources := []*reader{t.read(topic, mayLose("one")), t.read(t.reach(declared), mayLose("other"))}
	t.fill(topic, 0, 20)
	for _, source := range sources {
		t.cameFrom(topic, source.expect(0, 20))
		if id, want := source.Traits().BrokerID, sink.Traits().BrokerID; id != want || id == "" {
			t.Errorf("a source has the BrokerID %q, and a sink %q", id, want)
		}
	}
}

// topicWithoutMayLose allows a bridge to refuse, or else to lose nothing.
func topicWithoutMayLose(t *trial) {
	topic := t.reach(t.broker.Topic(t))
	source, err := t.tryRead(topic)
	if errors.Is(err, bridge.ErrCannotRedeliver) {
		return
	}
	t.must(err)
	t.fill(topic, 0, 3)
	t.must(closeSource(source))
	t.fill(topic, 3, 6)
	t.read(topic).expect(0, 6)
}

func topicWildcards(t *trial) {
	root := t.reach(t.broker.Topic(t))
	topics := []target{root, root.below("a"), root.below("a.b"), root.below("c.b"), root.below("a.b.c"), root.below("c"), root.below("a.b")}
	matches := map[string][]int{"*": {1, 5}, "*.b": {2, 3, 6}, "a.>": {2, 4, 6}, ">": {1, 2, 3, 4, 5, 6}}
	sources := map[string]*reader{}
	for pattern := range matches {
		sources[pattern] = t.read(root.below(pattern), mayLose("wildcards"))
	}
	for number, topic := range topics {
		t.fill(topic, number, number+1)
	}
	for pattern, numbers := range matches {
		t.Log(pattern)
		for _, number := range numbers {
			t.cameFrom(topics[number], sources[pattern].expect(number, number+1))
		}
	}
}

func durableSubscription(t *trial) {
	topic := t.reach(t.broker.Topic(t))
	durable := subscribed(topic.address.Name + "-sub")
	t.fill(topic, -1, 0)
	t.must(t.read(topic, durable).close())

	t.fill(topic, 0, 30)
	source := t.read(topic, durable)
	held := source.expect(0, 30)
	t.cameFrom(topic, held)
	source.ack(held[:10]...)
	t.must(source.close())

	t.fill(topic, 30, 40)
	t.read(topic, durable).consume(10, 40)
}

// editedSubscription allows a bridge to mend the subscription or to refuse. Either way the backlog stays.
func editedSubscription(t *trial) {
	root := t.reach(t.broker.Topic(t))
	before, after, durable := root.below("before"), root.below("after"), subscribed(root.address.Name+"-sub")
	t.must(t.read(before, durable).close())
	t.fill(before, 0, 3)

	source, err := t.tryRead(after, durable)
	if err != nil {
		t.Log("refused:", err)
		t.read(before, durable).expect(0, 3)
		return
	}
	t.must(closeSource(source))
	t.fill(before, -1, 0)
	t.fill(after, 3, 6)
	t.read(after, durable).expect(0, 6)
}

func subscriptionInUse(t *trial) {
	declared := t.broker.Topic(t)
	topic, durable := t.reach(declared), subscribed(declared.Name+"-sub")
	first := t.read(topic, durable)
	t.expectStandby(t.reach(declared), durable)
	t.fill(topic, 0, 20)
	first.consume(0, 20)
}

func sharedSubscription(t *trial) {
	const count, limit = 40, 10
	declared := t.broker.Topic(t)
	name := "sub" + declared.Name
	declared.Name = t.broker.SharedTopicPrefix + declared.Name
	shared := func(spec *bridge.SourceSpec) { spec.Subscription, spec.Shared, spec.Window = name, true, limit }
	topic := t.reach(declared)
	leaver, stayer := t.read(topic, shared), t.read(t.reach(declared), shared)
	t.fill(topic, 0, count)

	// Each gets some, and what one leaves goes to the other.
	leaver.next(1)
	held := stayer.next(1)
	t.must(leaver.close())
	var got []int
	for ; ; held = stayer.next(1) {
		stayer.ack(held...)
		if got = append(got, t.numberOf(held[0].Message)); len(got) == count {
			break
		}
	}
	if slices.Sort(got); !slices.Equal(got, numbers(0, count)) {
		t.Errorf("the subscription gave %v", got)
	}
}
