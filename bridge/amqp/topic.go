package amqp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	topicExchange      = "amq.topic"
	subscriptionPrefix = "wasmrouter.subscription."
	listenerPrefix     = "wasmrouter.listener."
	// topicArgument records a subscription's topic in its queue, because RabbitMQ
	// lists a queue's bindings only to one who already knows their keys.
	topicArgument = "x-wasmrouter-topic"
	// maxRabbitName is the longest routing key or queue name that all of RabbitMQ's protocols can carry.
	maxRabbitName = 255
)

// restWildcard is how the broker spells a final >, or empty if that is not known. The
// brokers' own wildcards also match no segment at all.
func (d dialect) restWildcard() string {
	switch {
	case d.rabbit, d.product == artemisProduct:
		return "*.#"
	case d.product == activeMQProduct:
		return "*.>"
	default:
		return ""
	}
}

// checkTopic refuses a name that the broker would read as more than it says.
func (d dialect) checkTopic(name string, mayHaveWildcards bool) error {
	segments := strings.Split(name, ".")
	for i, segment := range segments {
		wildcard := segment == "*" || segment == ">" && i == len(segments)-1
		switch {
		case wildcard && !mayHaveWildcards:
			return errors.New("a message cannot be sent to a wildcard")
		case wildcard && d.restWildcard() == "":
			return errors.New("the router does not know this broker's wildcards: write them in an address instead of a topic")
		case wildcard:
		case segment == "":
			return errors.New("a topic cannot have an empty segment")
		// RabbitMQ has only whole segments as wildcards. Others also make lists, options and queue names of these.
		case segment == "#", segment == ">", !d.rabbit && (strings.ContainsAny(segment, "*#>+,?") || strings.Contains(segment, "::")):
			return fmt.Errorf("the broker may give %q a meaning of its own: in a topic, * is one segment and a final > is the rest", segment)
		}
	}
	if d.rabbit && len(d.pattern(name)) > maxRabbitName {
		return fmt.Errorf("a topic on RabbitMQ has at most %d bytes", maxRabbitName)
	}
	return nil
}

// pattern is a checked topic with the broker's own wildcards.
func (d dialect) pattern(name string) string {
	if name == ">" || strings.HasSuffix(name, ".>") {
		return strings.TrimSuffix(name, ">") + d.restWildcard()
	}
	return name
}

func hasWildcard(topic string) bool {
	return slices.ContainsFunc(strings.Split(topic, "."), func(segment string) bool { return segment == "*" || segment == ">" })
}

// subscribeRabbit returns a queue that is bound to the spec's topic.
func (c *lease) subscribeRabbit(ctx context.Context, spec bridge.SourceSpec) (queue string, err error) {
	if spec.Selector != "" {
		return "", bridge.ErrNoSelectors
	}
	if spec.Subscription == "" {
		queue = listenerPrefix + rand.Text()
		err = c.declareExclusive(ctx, queue)
	} else {
		queue = subscriptionPrefix + spec.Subscription
		err = c.declareSubscription(ctx, queue, spec)
	}
	if err != nil {
		return "", err
	}
	// An old queue is bound again, in case its maker died between the two steps.
	return queue, management.Bind(ctx, c.Conn, topicExchange, c.pattern(spec.Address.Name), queue)
}

func (c *connection) declareSubscription(ctx context.Context, queue string, spec bridge.SourceSpec) error {
	if len(queue) > maxRabbitName {
		return fmt.Errorf("a subscription's name on RabbitMQ has at most %d bytes", maxRabbitName-len(subscriptionPrefix))
	}
	state, err := management.Inspect(ctx, c.Conn, queue)
	if isNotFound(err) {
		if spec.Peek {
			return fmt.Errorf("subscription %q %w", spec.Subscription, bridge.ErrMissing)
		}
		arguments := keepingArguments()
		arguments[topicArgument] = spec.Address.Name
		if err := management.Declare(ctx, c.Conn, management.Queue{Name: queue, Arguments: arguments}); err != nil {
			return err
		}
		// Another router may have been first, with another topic.
		state, err = management.Inspect(ctx, c.Conn, queue)
	}
	if topic, _ := state.Arguments[topicArgument].(string); err == nil && topic != spec.Address.Name {
		return fmt.Errorf("subscription %q was made for the topic %q, and has %d messages waiting: "+
			"read those and delete the queue %q, or choose another name", spec.Subscription, topic, state.Ready, queue)
	}
	return err
}

// clientID keeps a subscription that is not shared to one connection, on brokers other than RabbitMQ.
func clientID(spec bridge.SourceSpec) string {
	if spec.Subscription == "" || spec.Shared {
		return ""
	}
	return "wasmrouter." + spec.Subscription
}

// subscribeJMS makes the link a durable subscription, as Qpid JMS does.
func (c *connection) subscribeJMS(spec bridge.SourceSpec, options *amqp.ReceiverOptions) error {
	// A broker empties a subscription that is attached with another topic or selector,
	// and go-amqp cannot ask what it was made with. So each of those has a name of its own.
	options.Name = spec.Subscription + "-" + bridge.KeyOf(spec.Address.Name, spec.Selector).String()[:8]
	options.SourceDurability, options.SourceExpiryPolicy = amqp.DurabilityUnsettledState, amqp.ExpiryPolicyNever
	if strings.Contains(spec.Subscription, "|") {
		return errors.New("a subscription's name cannot have a |, at which the broker would cut it off")
	}
	if spec.Shared {
		if !c.offers(sharedSubscriptions) {
			return errors.New("the broker does not offer shared subscriptions")
		}
		options.Name += "|global"
		options.SourceCapabilities = append(options.SourceCapabilities, "shared", "global")
	}
	return nil
}

// destinationOf is where a message was received. It takes RabbitMQ's account of a
// topic's routing out of the message, as that says no more.
func (s *source) destinationOf(m *message.Message) message.Address {
	if s.address.Kind != message.Topic {
		return s.address
	}
	published := strings.TrimPrefix(m.Destination.Name, "topic://")
	if s.conn.rabbit {
		key, _ := m.Annotations.Get("x-routing-key")
		published = key.Raw()
		m.Annotations.Delete("x-exchange")
		m.Annotations.Delete("x-routing-key")
	}
	switch {
	case !s.wildcard:
		return s.address
	case published == "":
		return message.Address{}
	default:
		return message.Address{Kind: message.Topic, Name: published}
	}
}
