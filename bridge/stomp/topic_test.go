package stomp_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

var bothBrokers = []testbroker.Kind{testbroker.ActiveMQ, testbroker.RabbitSTOMP}

func topicNamed(name string) message.Address { return message.Address{Kind: message.Topic, Name: name} }

func durable(topic *testbroker.Queue) bridge.SourceSpec {
	spec := transfer.SourceSpec(topic.Address())
	spec.Subscription = "to " + topic.Name
	return spec
}

func TestSubscriptionKeepsOrderWhenReadersDie(t *testing.T) {
	for _, kind := range bothBrokers {
		t.Run(kind.Name, func(t *testing.T) {
			topic := kind.Shared(t).Topic(t)
			spec := durable(topic)
			abandon(read(t, topic.Endpoint(), spec))
			fill(t, topic, 600)
			for _, spec.Window = range []int{250, 250, 20, 250, 250, 250, 250, 600} {
				source := read(t, topic.Endpoint(), spec)
				expectFromStart(t, source, spec.Window)
				abandon(source)
			}
		})
	}
}

// ActiveMQ saves a subscription only with the topics that match it, and here there is none yet.
func TestWildcardSubscriptionSurvivesARestart(t *testing.T) {
	broker := testbroker.ActiveMQ.Shared(t)
	topic := broker.Topic(t)
	spec := durable(topic)
	spec.Address.Name += ".>"
	before := read(t, topic.Endpoint(), spec)
	must(t, before.Close(patient(t)))
	broker.Stop()
	must(t, broker.Start())

	fill(t, topic, 1) // ActiveMQ's own > matches this too.
	topic.Name += ".new"
	fill(t, topic, 3)
	after := read(t, topic.Endpoint(), spec)
	defer abandon(after)
	expectFromStart(t, after, 3)
	if id := after.Traits().BrokerID; id == before.Traits().BrokerID {
		t.Errorf("the ID %q is in the broker's data, so a copy would have it too", id)
	}
}

func TestActiveMQSubscriptionWithASelector(t *testing.T) {
	topic := testbroker.ActiveMQ.Shared(t).Topic(t)
	broker, spec := stomp.New(topic.Endpoint()), durable(topic)
	spec.Selector = "JMSType = = 'a'"
	_, err := broker.OpenSource(patient(t), spec)
	wantInError(t, err, "selector that is not valid")

	spec.Selector = "JMSType = 'a'"
	abandon(read(t, topic.Endpoint(), spec))
	settle(t, broker, topic.Address(), 1, numbered(7), &message.Message{Type: "a", Body: []byte("0")})
	source := read(t, topic.Endpoint(), spec)
	_, err = broker.OpenSource(patient(t), spec)
	wantInError(t, err, "in use")
	must(t, source.Close(patient(t)))

	edited := spec
	edited.Selector = "JMSType = 'b'"
	_, err = broker.OpenSource(patient(t), edited)
	wantInError(t, err, `with selector "JMSType = 'a'"`)
	source = read(t, topic.Endpoint(), spec)
	defer abandon(source)
	expectFromStart(t, source, 1)
}

func TestWhatActiveMQCannotShare(t *testing.T) {
	broker := stomp.New(testbroker.ActiveMQ.Shared(t).Topic(t).Endpoint())
	for reason, spec := range map[string]bridge.SourceSpec{
		"only to a virtual topic": {Address: topicNamed("prices")},
		"no wildcard":             {Address: topicNamed("VirtualTopic.*")},
		"would clog":              {Address: topicNamed("VirtualTopic.prices"), Selector: "a = 1"},
	} {
		spec.Subscription, spec.Shared = "refused", true
		_, err := broker.OpenSource(patient(t), spec)
		wantInError(t, err, reason)
	}
}

func TestTopicNamesCannotFanOut(t *testing.T) {
	for kind, names := range map[*testbroker.Kind][]string{
		&testbroker.ActiveMQ:    {"a.*", "a.>", "a,/queue/b", "a?b=c", "a.b>", "a. * ", "a..b"},
		&testbroker.RabbitSTOMP: {"a.*", "a.>", "a.#", "a%2Fb"},
	} {
		broker := stomp.New(kind.Shared(t).Topic(t).Endpoint())
		for _, name := range names {
			if transfer.Fill(patient(t), broker, topicNamed(name), 1, numbered) == nil {
				t.Errorf("%s took a message for %q", kind.Name, name)
			}
		}
	}
}

func TestAwkwardTopicComesBackAsItsDestination(t *testing.T) {
	for _, kind := range bothBrokers {
		topic := kind.Shared(t).Topic(t)
		source := read(t, topic.Endpoint(), bridge.SourceSpec{Address: topicNamed(topic.Name + ".*"), MayLose: true})
		topic.Name += ".é/50% a:b"
		fill(t, topic, 1)
		if got := receive(t, source, 1)[0].Message.Destination; got != topic.Address() {
			t.Errorf("%s: got %q", kind.Name, got)
		}
		abandon(source)
	}
}

func TestRoutersAgreeOnABrokersID(t *testing.T) {
	idOf := func(broker bridge.Broker) string {
		sink, err := broker.OpenSink(patient(t), bridge.SinkSpec{Address: topicNamed("any")}, transfer.NewRecorder(1))
		if err != nil {
			t.Error(err)
			return ""
		}
		defer sink.Close()
		return sink.Traits().BrokerID
	}
	active, rabbit := testbroker.ActiveMQ.Shared(t).Topic(t).Endpoint(), testbroker.RabbitSTOMP.Shared(t).Topic(t).Endpoint()
	for _, routers := range [][]bridge.Broker{
		{stomp.New(active), stomp.New(active), stomp.New(active)},
		{stomp.New(rabbit), stomp.New(rabbit), stomp.New(rabbit), amqp.New(testbroker.RabbitAMQP.Shared(t).Topic(t).Endpoint())},
	} {
		ids := make([]string, len(routers))
		var asking sync.WaitGroup
		for i, router := range routers {
			asking.Go(func() { ids[i] = idOf(router) })
		}
		asking.Wait()
		for _, id := range ids {
			if id == "" || id != ids[0] {
				t.Fatalf("got %q", ids)
			}
		}
	}
	rabbit.Username = testbroker.RestrictedUsername
	if id := idOf(stomp.New(rabbit)); id != "" {
		t.Errorf("a user who may not declare got %q", id)
	}
}

func TestEndedTemporaryQueueIsMissing(t *testing.T) {
	endpoint := testbroker.ActiveMQ.Shared(t).Queue(t).Endpoint()
	broker, recorder := stomp.New(endpoint), transfer.NewRecorder(1)
	replies := read(t, endpoint, bridge.SourceSpec{Address: message.Address{Kind: message.TemporaryQueue}})
	spec := bridge.SinkSpec{Address: replies.Traits().ReplyAddress}
	sink, err := broker.OpenSink(patient(t), spec, recorder)
	must(t, err)
	defer sink.Close()
	must(t, replies.Close(patient(t)))

	must(t, sink.Send(patient(t), []bridge.Envelope{{Message: numbered(0)}}))
	if result, err := recorder.Next(patient(t)); !errors.Is(err, bridge.ErrMissing) {
		t.Errorf("sending: %+v, %v", result, err)
	}
	if _, err := broker.OpenSink(patient(t), spec, recorder); !errors.Is(err, bridge.ErrMissing) {
		t.Errorf("opening: %v", err)
	}
}

func TestRabbitMQReplyCrossesProtocols(t *testing.T) {
	queue := testbroker.RabbitSTOMP.Shared(t).Queue(t)
	brokers := []bridge.Broker{stomp.New(queue.Endpoint()), amqp.New(testbroker.RabbitAMQP.Shared(t).Topic(t).Endpoint())}
	for i, requester := range brokers {
		spec := transfer.SourceSpec(message.Address{Kind: message.TemporaryQueue})
		spec.MayLose = true
		replies, err := requester.OpenSource(patient(t), spec)
		must(t, err)
		settle(t, requester, queue.Address(), 1, &message.Message{ReplyTo: replies.Traits().ReplyAddress})
		requests, err := transfer.Take(patient(t), brokers[1-i], queue.Address(), 1)
		must(t, err)
		if !requests[0].ReplyTo.IsTemporary() {
			t.Errorf("%q arrived as %q", replies.Traits().ReplyAddress, requests[0].ReplyTo)
		}
		must(t, transfer.Fill(patient(t), brokers[1-i], requests[0].ReplyTo, 1, numbered))
		expectFromStart(t, replies, 1)
		abandon(replies)
	}
}

func TestActiveMQPeekDisturbsNoReader(t *testing.T) {
	const count = 400
	queue := fill(t, testbroker.ActiveMQ.Shared(t).Queue(t), count)
	spec := transfer.SourceSpec(queue.Address())
	spec.Peek = true
	peeker := read(t, queue.Endpoint(), spec)
	defer abandon(peeker)
	expectFromStart(t, peeker, count)
	source := read(t, queue.Endpoint(), transfer.SourceSpec(queue.Address()))
	defer abandon(source)
	if first := expectFromStart(t, source, count)[0]; first.Message.Redeliveries > 0 {
		t.Error("the peek counts as a delivery")
	}
}
