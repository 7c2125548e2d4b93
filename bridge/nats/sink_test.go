package nats_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestARepeatIsAcceptedAndStoredOnce(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	f.write().send(numbers(1, 3), bridge.Accepted)
	f.write().send(numbers(2, 4), bridge.Accepted)
	f.read().expect(1, 4)
}

func TestWhatIsTooLargeIsRefusedAlone(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	batch := numbers(-1, 1)
	batch[0].Message.Body = make([]byte, f.core.MaxPayload()) // the headers tip it over
	batch[1].Message.Properties.Set("long", message.StringValue(strings.Repeat("x", 70_000)))
	f.write().send(batch, bridge.Refused, bridge.Refused, bridge.Accepted)
	f.read().expect(1, 1)
}

func TestASubscribersReplyIsNoConfirm(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	sink := f.write()
	f.check(f.js.DeleteStream(f.ctx, f.subject))
	calls := must(f.core.SubscribeSync(f.subject))
	f.check(f.core.Flush())
	f.check(sink.Send(f.ctx, numbers(1, 1)))
	call := must(calls.NextMsgWithContext(f.ctx))
	stream := `{"stream":"` + f.subject + `",`
	for _, reply := range []string{
		"", "+OK", "{}", `{"seq":1}`, `{"stream":"other","seq":1}`, stream + `"seq":0}`, stream + `"seq":1`,
		// Only this one is what a stream would say, so it must be the result.
		stream + `"error":{"code":503,"err_code":10077,"description":"maximum messages exceeded"}}`,
	} {
		f.check(call.Respond([]byte(reply)))
	}
	if result := must(sink.recorder.Next(f.ctx)); result.Outcome != bridge.TryLater {
		t.Errorf("the send is %q", result.Outcome)
	}
}

func TestAStreamThatWouldLoseMessagesIsRefused(t *testing.T) {
	const work, interest = jetstream.WorkQueuePolicy, jetstream.InterestPolicy
	for name, c := range map[string]struct {
		config jetstream.StreamConfig
		reason string
	}{
		"no confirms":          {jetstream.StreamConfig{NoAck: true}, "no_ack"},
		"no interest":          {jetstream.StreamConfig{Retention: interest}, "no consumer"},
		"few messages":         {jetstream.StreamConfig{Retention: work, MaxMsgs: 9}, "set its discard to new"},
		"few bytes":            {jetstream.StreamConfig{Retention: interest, MaxBytes: 9999}, "set its discard to new"},
		"few for each subject": {jetstream.StreamConfig{Retention: work, MaxMsgsPerSubject: 9, Discard: jetstream.DiscardNew}, "discard_new_per_subject"},
		"a log":                {jetstream.StreamConfig{MaxMsgs: 9, MaxMsgsPerSubject: 9}, ""},
		"no limits":            {jetstream.StreamConfig{Retention: work}, ""},
		"refuses past a limit": {jetstream.StreamConfig{Retention: work, MaxMsgsPerSubject: 9, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := withStream(t, c.config)
			if _, err := f.tryWrite(); c.reason == "" {
				f.check(err)
			} else {
				f.wantError(err, c.reason)
			}
		})
	}
}

func TestAConsumerOfAnotherSubjectIsNoInterest(t *testing.T) {
	f := withoutStream(t)
	name := f.subject
	f.stream = must(f.js.CreateStream(f.ctx, jetstream.StreamConfig{Name: name, Subjects: []string{name + ".>"}, Retention: jetstream.InterestPolicy}))
	must(f.stream.CreateConsumer(f.ctx, jetstream.ConsumerConfig{FilterSubjects: []string{name + ".a", name + ".b.*"}}))
	f.subject = name + ".b"
	_, err := f.tryWrite()
	f.wantError(err, "no consumer of")
	f.subject += ".c"
	f.write().send(numbers(1, 1), bridge.Accepted)
	if kept := must(f.stream.Info(f.ctx)).State.Msgs; kept != 1 {
		t.Errorf("the stream keeps %d messages", kept)
	}
}

func TestCreate(t *testing.T) {
	f := withoutStream(t)
	root := f.subject
	f.endpoint.Create = true
	f.endpoint.Streams = []bridge.Stream{{Name: root, Subjects: []string{root + ".a.*", root + ".all.>"}}}
	streams := map[string]bool{}
	for suffix, retention := range map[string]jetstream.RetentionPolicy{
		".a.in": jetstream.LimitsPolicy, ".all.x.y": jetstream.LimitsPolicy,
		".all": jetstream.WorkQueuePolicy, "_all": jetstream.WorkQueuePolicy, ".ALL": jetstream.WorkQueuePolicy, ".a.in.x": jetstream.WorkQueuePolicy,
	} {
		f.subject = root + suffix
		f.write().send(numbers(1, 1), bridge.Accepted)
		config := must(f.js.Stream(f.ctx, must(f.js.StreamNameBySubject(f.ctx, f.subject)))).CachedInfo().Config
		if config.Retention != retention || config.Discard != jetstream.DiscardNew || config.MaxAge != 0 ||
			config.Storage != jetstream.FileStorage || !config.AllowAtomicPublish {
			t.Errorf("%s got %+v", suffix, config)
		}
		streams[strings.ToLower(config.Name)] = true
	}
	if len(streams) != 5 {
		t.Errorf("want the declared stream and four more, got %v", streams)
	}
}

func TestASinkThatCreatesBreaksOnceItsStreamIsGone(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	f.endpoint.Create = true
	sink := f.write()
	f.check(f.js.DeleteStream(f.ctx, f.subject))
	sink.send(numbers(1, 1), bridge.TryLater)
	_, err := sink.recorder.Next(f.ctx)
	f.wantError(err, f.subject)
	f.write().send(numbers(1, 1), bridge.Accepted)
}

func TestBadSubjectsAreRefused(t *testing.T) {
	f := withoutStream(t)
	f.endpoint.Create = true
	for _, f.subject = range []string{"", "a b", "a\r\nPUB b 0", "a..b", "a.", "a.*", "a.>", ">.a", strings.Repeat("a", 5000)} {
		_, err := f.tryWrite()
		f.wantError(err, "is not a valid address on NATS")
	}
}

func TestAProducersControlHeadersTravelWithoutSteering(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{AllowRollup: true})
	must(f.js.PublishMsg(f.ctx, &nats.Msg{Subject: f.subject, Header: nats.Header{
		"Nats-Msg-Id": {"theirs"}, "Nats-Expected-Last-Sequence": {"0"}, "Nats-Rollup": {"all"},
		"Status": {"404"}, "tag": {"b", "a"},
	}}))
	source, sink := f.read(), f.write()
	first := source.next().Message
	if len(first.Properties) != 5 {
		t.Fatalf("the properties are %v", first.Properties)
	}
	// Each hop is into the same stream, where those headers would dedupe, fail or purge.
	m := first
	for hop := range uint64(3) {
		sink.send([]bridge.Envelope{{Message: m, Key: bridge.KeyOf("hops").At(hop)}}, bridge.Accepted)
		m = source.next().Message
		if differences := bridgetest.Differences(first, m); len(differences) > 0 {
			t.Fatalf("after hop %d: %v", hop, differences)
		}
	}
	if stored := must(f.stream.Info(f.ctx)).State.Msgs; stored != 4 {
		t.Errorf("the stream has %d messages", stored)
	}
	last := must(f.stream.GetMsg(f.ctx, 4)).Header
	if last.Get("Status") != "" || strings.Join(last.Values("tag"), "") != "ba" {
		t.Errorf("an ordinary client sees %v", last)
	}
}

func TestAHeaderThatIsStatedAndEmptySurvives(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	batch := numbers(1, 1)
	batch[0].Message.SetHeader(message.CorrelationIDHeader, "")
	f.write().send(batch, bridge.Accepted)
	got := f.read().next().Message
	if text, stated := got.Header(message.CorrelationIDHeader); text != "" || !stated {
		t.Errorf("the correlation ID is %q, stated: %t", text, stated)
	}
	if _, stated := got.Header(message.TypeHeader); stated {
		t.Error("a type is stated")
	}
}
