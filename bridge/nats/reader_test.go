package nats_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
)

func as(route, owner, destinations string) specChange {
	return func(spec *bridge.SourceSpec) {
		spec.Reader = bridge.Reader{Route: route, Owner: owner, Destinations: strings.Fields(destinations)}
	}
}

var original = as("Orders EU", "host1", "x y")

// leavePlace has a reader take the first two of three messages, and go.
func (f *fixture) leavePlace(reader ...specChange) {
	f.publish(1, 3)
	source := f.read(reader...)
	source.consume(1, 2)
	f.check(source.close())
}

func TestWhoKeepsThePlace(t *testing.T) {
	for name, c := range map[string]struct {
		reader specChange
		next   int
	}{
		"the same route on another host":     {as("Orders EU", "host2", "y x"), 3},
		"a destination changed":              {as("Orders EU", "host2", "y z"), 3},
		"all changed in the same config":     {as("Orders EU", "host1", "z"), 3},
		"the same name for somewhere else":   {as("Orders EU", "host2", "z"), 1},
		"a sibling to the same destinations": {as("audit", "host1", "x y"), 1},
		"a name of the user's":               {func(spec *bridge.SourceSpec) { original(spec); spec.Reader.Name = "mine" }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := withStream(t, jetstream.StreamConfig{})
			f.leavePlace(original)
			if got := f.consumers()[0].Name; !strings.HasPrefix(got, "router-orders_eu-") {
				t.Errorf("the consumer is named %q", got)
			}
			f.read(c.reader).expect(c.next, 3)
		})
	}
}

func TestThePlaceFollowsOneEditAfterAnother(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	f.leavePlace(as("r", "pod1", "x"))
	f.check(f.read(as("r", "pod2", "x y")).close())
	f.read(as("r", "pod3", "y")).expect(3, 3)
	// The first name is taken by now, but the place is no longer this reader's.
	f.read(as("r", "pod4", "x")).expect(1, 3)
}

func TestOneConfigRunTwiceAtOnceSharesNothing(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	f.publish(1, 3)
	// With its window full, the first has no pull to show that it is there.
	first := f.read(as("r", "host", "x"), window(1))
	held := first.expect(1, 1)
	second := f.read(as("r", "host", "y"))
	second.consume(1, 3)
	first.ack(held)
	first.expect(2, 2)
	f.check(first.close())
	f.check(second.close())

	f.publish(4, 4)
	f.read(as("r", "host", "y")).expect(4, 4)
	f.read(as("r", "host", "x")).expect(2, 4)
}

func TestASecondRouterOfARouteMustWait(t *testing.T) {
	for name, reader := range map[string]specChange{"found": original, "named": named("mine")} {
		t.Run(name, func(t *testing.T) {
			f := withStream(t, jetstream.StreamConfig{})
			f.publish(1, 3)
			first := f.read(reader, window(1))
			held := first.expect(1, 1)
			_, err := f.tryRead(reader)
			f.wantError(err, "another router is reading")
			first.ack(held)
			f.check(first.close())
			f.read(reader).expect(2, 3)
		})
	}
}

func TestAWorkQueueKnowsARenamedRouteAndRefusesAStranger(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	f.leavePlace(original)
	_, err := f.tryRead(as("other", "host2", "z"))
	f.wantError(err, f.consumers()[0].Name)
	f.read(as("renamed", "host1", "x y")).expect(3, 3)
}

func TestAReaderWithNoDestinationsTakesTurnsOnAWorkQueue(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	f.leavePlace(original)
	f.publish(4, 4)
	command := f.read(as("receive", "", ""))
	command.consume(3, 3)
	_, err := f.tryRead(original)
	f.wantError(err, "another router is reading")
	f.check(command.close())
	f.read(original).expect(4, 4)
}

func TestANamedConsumerMustFit(t *testing.T) {
	f := withoutStream(t)
	f.stream = must(f.js.CreateStream(f.ctx, jetstream.StreamConfig{Name: f.subject, Subjects: []string{f.subject, f.subject + ".more"}}))
	for reason, config := range map[string]jetstream.ConsumerConfig{
		"filter":     {Durable: "wide"},
		"ack policy": {Durable: "all", FilterSubject: f.subject, AckPolicy: jetstream.AckAllPolicy},
		"no bodies":  {Durable: "bare", FilterSubject: f.subject, HeadersOnly: true},
		"push":       {Durable: "pushed", FilterSubject: f.subject, DeliverSubject: "elsewhere"},
	} {
		if config.DeliverSubject == "" {
			must(f.stream.CreateConsumer(f.ctx, config))
		} else {
			must(f.stream.CreatePushConsumer(f.ctx, config))
		}
		_, err := f.tryRead(named(config.Durable))
		f.wantError(err, reason)
	}
}
