package nats_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func uncoveredTopic(t *testing.T) *fixture {
	f := withoutStream(t)
	f.kind = message.Topic
	return f
}

func mayLose(spec *bridge.SourceSpec)    { spec.MayLose = true }
func forwarding(spec *bridge.SourceSpec) { spec.Reader.Destinations = []string{"there"} }
func durable(spec *bridge.SourceSpec)    { spec.Subscription = "Billing EU" }

func (f *fixture) wantIs(err, target error) {
	f.Helper()
	if !errors.Is(err, target) {
		f.Fatalf("want an error that wraps %q, got %v", target, err)
	}
}

func TestAnUncoveredTopicGoesOverCore(t *testing.T) {
	f := uncoveredTopic(t)
	_, err := f.tryRead(durable)
	f.wantIs(err, bridge.ErrMissing)
	f.endpoint.Create = true
	_, err = f.tryRead(forwarding)
	f.wantIs(err, bridge.ErrCannotRedeliver)
	_, err = f.reach().OpenSink(f.ctx, bridge.SinkSpec{Address: f.address(), Sender: bridge.KeyOf("sender")}, transfer.NewRecorder(1))
	f.wantIs(err, bridge.ErrCannotSettle)

	source := f.read(forwarding, mayLose, window(10))
	f.write().send(numbers(1, 2000), bridge.Accepted)
	source.consume(1, 2000)
	_, err = f.js.StreamNameBySubject(f.ctx, f.subject)
	f.wantIs(err, jetstream.ErrStreamNotFound)
}

func TestTopicsNeedNoJetStream(t *testing.T) {
	t.Parallel()
	f := onServer(t, "nats", &server.Options{})
	f.kind, f.subject = message.Topic, ">"
	source := f.read(forwarding, mayLose) // which also hides that nobody answers for JetStream
	f.subject = "t"
	f.write().send(numbers(1, 3), bridge.Accepted)
	source.expect(1, 3)
}

func TestACoreSourceIsBoundedAndTellsOfItsLoss(t *testing.T) {
	f := uncoveredTopic(t)
	f.broker = f.reach()
	f.read(mayLose)
	f.read(mayLose)
	// These two share a socket, and one's break must not reach the other.
	source, witness := f.read(mayLose, func(spec *bridge.SourceSpec) { spec.WindowBytes = 1 }), f.read(mayLose)
	f.write().send(numbers(1, 500), bridge.Accepted)
	witness.expect(1, 500)
	for {
		batch, err := source.Receive(f.ctx, nil)
		if err != nil {
			f.wantError(err, "were dropped")
			break
		}
		source.ack(batch)
	}
	f.write().send(numbers(501, 501), bridge.Accepted)
	witness.expect(501, 501)
}

func TestACoreSinkChangesOverToANewStream(t *testing.T) {
	f := uncoveredTopic(t)
	sink := f.write()
	sink.send(numbers(1, 1), bridge.Accepted)
	f.declare(jetstream.StreamConfig{MaxMsgs: 1, Discard: jetstream.DiscardNew})
	f.publish(0, 0)
	f.await("the full stream's refusal is heard", func() bool {
		f.check(sink.Send(f.ctx, numbers(2, 2)))
		return must(sink.recorder.Next(f.ctx)).Outcome == bridge.TryLater
	})
	f.check(f.stream.Purge(f.ctx))
	sink.send(numbers(3, 3), bridge.Accepted)

	f.check(f.js.DeleteStream(f.ctx, f.subject))
	sink.send(numbers(4, 4), bridge.TryLater)
	_, err := sink.recorder.Next(f.ctx)
	f.wantIs(err, bridge.ErrMissing)
	f.write().send(numbers(4, 4), bridge.Accepted)
}

func TestASubscriptionMakesItsStreamAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	broker := testbroker.NATS.Private(t)
	f := newFixture(t, broker.MissingQueue(testbroker.QueueOptions{}).Endpoint(), "news")
	f.kind, f.endpoint.Create = message.Topic, true
	f.check(f.read(durable).close())
	if config := must(f.js.Stream(f.ctx, "news")).CachedInfo().Config; config.Retention != jetstream.InterestPolicy {
		t.Errorf("the stream has %v retention", config.Retention)
	}
	f.write().send(numbers(1, 10), bridge.Accepted)
	broker.Kill()
	f.check(broker.Start())

	f.subject = "moved"
	_, err := f.tryRead(durable)
	f.wantError(err, `is to the topic "news"`)
	f.subject = "news"
	f.read(durable, func(spec *bridge.SourceSpec) { spec.Peek = true }).expect(1, 10)
	f.read(durable).expect(1, 10)
}

func TestARouteKeepsItsPlaceInACoveredTopic(t *testing.T) {
	f := uncoveredTopic(t)
	f.declare(jetstream.StreamConfig{})
	f.publish(-3, 0)
	f.read(mayLose)
	if left := f.consumers(); len(left) > 0 {
		t.Errorf("a reader that only looks made %s", left[0].Name)
	}
	source := f.read(forwarding, mayLose)
	f.publish(1, 10)
	source.expect(1, 10)
	f.check(source.close())
	f.publish(11, 12)
	f.read(forwarding, mayLose, window(2)).consume(1, 12) // which rewinds, but not to before the start
}

func TestAWorkQueueKeepsNoTopic(t *testing.T) {
	f := uncoveredTopic(t)
	f.declare(jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy})
	_, err := f.tryRead(durable)
	f.wantError(err, "is a work queue")
}

func TestReadingEverythingDisturbsNobody(t *testing.T) {
	t.Parallel()
	f := onServer(t, "nats", &server.Options{JetStream: true})
	f = newFixture(t, f.endpoint, ">")
	f.kind = message.Topic
	source := f.read(forwarding, mayLose)

	f.subject = "stored"
	f.declare(jetstream.StreamConfig{})
	f.publish(1, 1)
	must(must(f.stream.CreateConsumer(f.ctx, jetstream.ConsumerConfig{})).Next())
	must(f.core.Subscribe("slow", func(request *nats.Msg) {
		time.Sleep(100 * time.Millisecond)
		_ = request.Respond([]byte("the responder"))
	}))
	replies := make(chan *nats.Msg, 2)
	inbox := f.core.NewInbox()
	must(f.core.ChanSubscribe(inbox, replies))
	f.check(f.core.PublishRequest("slow", inbox, []byte("2")))
	seen := source.expect(1, 2)
	source.ack(seen)
	if got := seen[1].Message.ReplyTo; got != (message.Address{Kind: message.TemporaryQueue, Name: inbox}) {
		t.Errorf("the request's ReplyTo is %q", got)
	}
	if reply := <-replies; string(reply.Data) != "the responder" {
		t.Errorf("the request was answered with %q", reply.Data)
	}
	f.publish(3, 3)
	source.expect(3, 3)
}

func TestRepliesReachOrdinaryClients(t *testing.T) {
	f := uncoveredTopic(t)
	must(f.core.Subscribe(f.subject, func(request *nats.Msg) { _ = request.Respond(request.Data) }))
	f.check(f.core.Flush())
	replies := f.read(mayLose, func(spec *bridge.SourceSpec) { spec.Address = message.Address{Kind: message.TemporaryQueue} })
	request := numbers(1, 1)
	request[0].Message.ReplyTo = replies.Traits().ReplyAddress
	f.write().send(request, bridge.Accepted)
	replies.consume(1, 1)

	f.kind, f.subject = message.TemporaryQueue, replies.Traits().ReplyAddress.Name
	sink := f.write()
	sink.send(numbers(2, 1500), bridge.Accepted)
	replies.consume(2, 1500)
	f.check(replies.close())
	f.await("the address is found missing", func() bool {
		f.check(sink.Send(f.ctx, numbers(1, 1)))
		return errors.Is(must(sink.recorder.Next(f.ctx)).Reason, bridge.ErrMissing)
	})
	sink.send(numbers(1, 1500), bridge.Refused)

	f.subject = "$JS.API.STREAM.DELETE." + f.queue.Name
	_, err := f.tryWrite()
	f.wantError(err, "the server's own")
}

func TestAccountsAreDifferentBrokers(t *testing.T) {
	t.Parallel()
	a, b := server.NewAccount("A"), server.NewAccount("B")
	f := onServer(t, "nats", &server.Options{Accounts: []*server.Account{a, b}, Users: []*server.User{
		{Username: "0", Password: "secret", Account: a}, {Username: "1", Password: "secret", Account: a}, {Username: "2", Password: "secret", Account: b},
	}})
	f.kind, f.endpoint.Password = message.Topic, "secret"
	var ids [3]string
	for user := range ids {
		f.endpoint.Username = fmt.Sprint(user)
		ids[user] = f.write().Traits().BrokerID
	}
	if ids[0] != ids[1] || ids[0] == ids[2] {
		t.Errorf("two users of one account and one of another have the IDs %q", ids)
	}
}
