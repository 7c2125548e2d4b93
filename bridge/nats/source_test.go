package nats_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
)

func TestOnlyWhatWasNotAcknowledgedComesAgain(t *testing.T) {
	for _, retention := range []jetstream.RetentionPolicy{jetstream.LimitsPolicy, jetstream.InterestPolicy, jetstream.WorkQueuePolicy} {
		t.Run(retention.String(), func(t *testing.T) {
			f := withStream(t, jetstream.StreamConfig{Retention: retention})
			source := f.read(window(10))
			f.publish(1, 60)
			source.expect(1, 2)
			source.consume(3, 57)
			source.expect(58, 60)
			f.check(source.close())
			f.publish(61, 65)

			source = f.read(window(10))
			if again := source.expect(1, 2); again[0].Message.Redeliveries == 0 {
				t.Error("a redelivery is not counted")
			}
			source.consume(58, 65)
		})
	}
}

func TestAPendingMessageThatIsGoneIsNotWaitedFor(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	f.endpoint.Timeout = shortTimeout
	f.publish(1, 5)
	source := f.read()
	source.expect(1, 5)
	f.check(source.close())
	f.check(f.stream.DeleteMsg(f.ctx, 3))
	f.publish(6, 6)

	source = f.read()
	source.expect(1, 2)
	source.expect(4, 6)
}

func TestASmallerWindowHoldsFromTheStart(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	f.publish(1, 50)
	source := f.read(original)
	source.expect(1, 50)
	f.check(source.close())

	source = f.read(original, window(5))
	first := source.expect(1, 5)
	if pending := f.consumers()[0].NumAckPending; pending != 5 {
		t.Errorf("%d messages are out in a window of 5", pending)
	}
	source.ack(first)
	source.consume(6, 50)
}

func TestThePullsOfASilentConnectionLetNothingPass(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	proxied, proxy := f.queue.Proxied(t)
	f.endpoint = proxied.Endpoint()
	f.endpoint.Timeout = 3 * shortTimeout // so that its pulls outlast the roll call
	f.publish(1, 10)
	f.read().expect(1, 10)
	proxy.Silence()
	f.publish(11, 15) // these go into the silence

	f.endpoint.Timeout = shortTimeout
	source := f.read()
	f.publish(16, 20)
	source.consume(1, 20)
}

func TestAWaitingDeliveryOutlastsTheConsumersOwnAckWait(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	must(f.stream.CreateConsumer(f.ctx, jetstream.ConsumerConfig{Durable: "mine", AckWait: 20 * time.Millisecond, MaxDeliver: 2}))
	f.publish(1, 20)
	source := f.read(named("mine"))
	source.expect(1, 20)

	brief, cancel := context.WithTimeout(f.ctx, 300*time.Millisecond)
	defer cancel()
	if _, err := source.Receive(brief, make([]bridge.Delivery, 0, 1)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while its deliveries wait, Receive says %v", err)
	}
	if state := f.consumers()[0]; state.Delivered.Consumer != 20 || state.NumAckPending != 20 || state.Config.MaxDeliver != -1 {
		t.Errorf("the consumer is %+v", state)
	}
}

func TestADeliveryToAnotherClientBreaksTheSource(t *testing.T) {
	for name, last := range map[string]int{"shown by the next": 3, "with none after it": 2} {
		t.Run(name, func(t *testing.T) {
			f := withStream(t, jetstream.StreamConfig{})
			f.endpoint.Timeout = shortTimeout
			f.publish(1, last)
			source := f.read(named("c"), window(1))
			first := source.expect(1, 1)
			config := f.consumers()[0].Config
			config.MaxAckPending = 10
			must(must(f.stream.UpdateConsumer(f.ctx, config)).Next())
			source.ack(first)
			source.expectBreak("deliver")

			f.read(named("c")).consume(2, last)
		})
	}
}

func TestADeletedConsumerIsNoticedWithNoPullOpen(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	f.endpoint.Timeout = shortTimeout
	f.publish(1, 2)
	source := f.read(named("c"), window(1))
	source.expect(1, 1)
	f.check(f.stream.DeleteConsumer(f.ctx, "c"))
	must(f.stream.CreateConsumer(f.ctx, jetstream.ConsumerConfig{Durable: "c"}))
	source.expectBreak(`consumer "c"`)
}

func TestARecreatedStreamHasNewOrigins(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	f.publish(1, 5)
	source := f.read()
	old := source.expect(1, 5)
	f.check(f.js.DeleteStream(f.ctx, f.subject))
	f.declare(jetstream.StreamConfig{})
	f.publish(6, 10)
	source.expectBreak(f.subject)

	for i, delivery := range f.read().expect(6, 10) {
		if delivery.Origin == old[i].Origin || delivery.Origin.IsZero() {
			t.Errorf("message %d of the new stream has origin %v", i+1, delivery.Origin)
		}
	}
}

func TestAWildcardReadsOneStream(t *testing.T) {
	f := withoutStream(t)
	root := f.subject
	must(f.js.CreateStream(f.ctx, jetstream.StreamConfig{Name: root, Subjects: []string{root + ".a.>", root + ".other"}}))
	must(f.js.CreateStream(f.ctx, jetstream.StreamConfig{Name: root + "b", Subjects: []string{root + ".b"}}))
	for i, suffix := range []string{".other", ".a.x", ".a.y"} {
		f.subject = root + suffix
		f.publish(i, i)
	}
	f.subject = root + ".a.*"
	f.read().expect(1, 2)

	f.subject = root + ".>"
	_, err := f.tryRead()
	f.wantError(err, "spans the streams")
}

func TestASubjectThatIsStoredAsAnotherIsNamed(t *testing.T) {
	f := withoutStream(t)
	name := f.subject
	must(f.js.CreateStream(f.ctx, jetstream.StreamConfig{
		Name: name, Subjects: []string{name + ".>"},
		SubjectTransform: &jetstream.SubjectTransformConfig{Source: name + ".in.*", Destination: name + ".out.{{wildcard(1)}}"},
	}))
	f.subject = name + ".in.a"
	f.publish(1, 1)
	_, err := f.tryRead()
	f.wantError(err, name+".out.")
	for _, f.subject = range []string{name + ".out.a", name + ".>"} {
		f.read(named(fmt.Sprint("reader", len(f.subject)))).expect(1, 1)
	}
}

func TestAConsumerThatDoesNotRedeliverIsNamedAndLosesNothing(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	f.endpoint.Timeout = shortTimeout
	f.publish(1, 3)
	source := f.read()
	source.ack(source.expect(1, 3)[1:2])
	f.check(source.close())

	name := f.consumers()[0].Name
	must(f.stream.PauseConsumer(f.ctx, name, time.Now().Add(time.Hour)))
	_, err := f.tryRead()
	f.wantError(err, "is it paused?")
	must(f.stream.ResumeConsumer(f.ctx, name))
	source = f.read()
	source.expect(1, 1)
	source.expect(3, 3)
}
