package amqp

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func subscription(topic message.Address) bridge.SourceSpec {
	spec := transfer.SourceSpec(topic)
	spec.Subscription = topic.Name
	return spec
}

func brokerID(t *testing.T, broker bridge.Broker) string {
	sink, err := broker.OpenSink(patient(t), bridge.SinkSpec{Address: message.Address{Kind: message.Topic, Name: "t"}}, transfer.NewRecorder(1))
	if err != nil {
		t.Error(err)
		return ""
	}
	defer sink.Close()
	return sink.Traits().BrokerID
}

func TestTopicNames(t *testing.T) {
	rabbit, artemis, unknown := dialect{rabbit: true}, dialect{product: artemisProduct}, dialect{}
	for _, c := range []struct {
		dialect
		name, pattern string
		canSend       bool
	}{
		{rabbit, "a.b#/é", "a.b#/é", true},
		{rabbit, "a.*.>", "a.*.*.#", false},
		{rabbit, ">", "*.#", false},
		{rabbit, "a>", "a>", true},
		{rabbit, "a.#", "", false},
		{rabbit, ">.a", "", false},
		{rabbit, "a..b", "", false},
		{rabbit, strings.Repeat("a", 256), "", false},
		{artemis, "a.>", "a.*.#", false},
		{artemis, "a::b", "", false},
		{unknown, "a/b", "a/b", true},
		{unknown, "a.*", "", false},
	} {
		var pattern string
		if c.checkTopic(c.name, true) == nil {
			pattern = c.dialect.pattern(c.name)
		}
		if canSend := c.checkTopic(c.name, false) == nil; pattern != c.pattern || canSend != c.canSend {
			t.Errorf("%q on %+v is read as %q, and can be sent to: %v", c.name, c.dialect, pattern, canSend)
		}
	}
}

func TestRefusedSubscriptionLeavesNoQueue(t *testing.T) {
	ctx, topic := patient(t), testbroker.RabbitAMQP.Shared(t).Topic(t)
	broker := New(topic.Endpoint())
	selecting, peeking := subscription(topic.Address()), subscription(topic.Address())
	selecting.Selector, peeking.Peek = "a = 1", true
	if _, err := broker.OpenSource(ctx, selecting); !errors.Is(err, bridge.ErrNoSelectors) {
		t.Errorf("with a selector: %v", err)
	}
	for range 2 {
		if _, err := broker.OpenSource(ctx, peeking); !errors.Is(err, bridge.ErrMissing) {
			t.Errorf("peeking: %v", err)
		}
	}
}

func TestSubscriptionInUseSaysSo(t *testing.T) {
	t.Parallel()
	topic := testbroker.RabbitAMQP.Shared(t).Topic(t)
	broker, spec := New(topic.Endpoint()), subscription(topic.Address())
	if openSource(t, broker, spec).Traits().LimitsDeliveries {
		t.Error("the subscription limits deliveries")
	}
	spec.Reader.Route = "other"
	_, err := broker.OpenSource(patient(t), spec)
	mustMention(t, err, "another connection reads it")
}

func TestSubscriptionLinkOnOtherBrokers(t *testing.T) {
	spec := subscription(message.Address{Kind: message.Topic, Name: "prices"})
	link := func(c *connection) (options amqp.ReceiverOptions, err error) {
		err = c.subscribeJMS(spec, &options)
		return options, err
	}
	first, err := link(&connection{})
	must(t, err)
	spec.Selector = "a = 1"
	if edited, _ := link(&connection{}); edited.Name == first.Name || first.SourceExpiryPolicy != amqp.ExpiryPolicyNever {
		t.Errorf("the link is %+v, and after an edit %+v", first, edited)
	}
	spec.Shared = true
	_, err = link(&connection{})
	mustMention(t, err, "does not offer")
	shared, err := link(&connection{greeting: greeting{capabilities: []message.Value{message.StringValue(sharedSubscriptions)}}})
	if err != nil || !strings.HasSuffix(shared.Name, "|global") || !slices.Equal(shared.SourceCapabilities, []string{"shared", "global"}) {
		t.Errorf("the shared link is %+v, %v", shared, err)
	}
}

func TestGreetingIsRead(t *testing.T) {
	b, _ := New(testbroker.RabbitAMQP.Shared(t).Topic(t).Endpoint()).(*broker)
	c, err := b.connect(patient(t), "")
	must(t, err)
	defer c.close()
	if c.maxSessions != 64 || c.idleTimeout.Seconds() != 30 || !c.offers("ANONYMOUS-RELAY") || c.offers(delayedDelivery) {
		t.Errorf("RabbitMQ greets with %+v", c.greeting)
	}
}
