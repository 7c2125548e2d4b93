package stomp

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// A durable subscription is known by its name alone. Given another topic or selector,
// ActiveMQ would discard its backlog, and RabbitMQ deliver both topics. So what it was
// made for is kept in the broker, and anything else is refused.

const (
	subscriptionPrefix = "wasmrouter.subscription."
	virtualTopicPrefix = "VirtualTopic."
)

// subscriptionID is the name as one segment that every broker takes. Different names stay different.
func subscriptionID(name string) string {
	const longest = 100
	plain := strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
	if plain == name && len(name) <= longest {
		return name
	}
	return plain[:min(len(plain), longest)] + "~" + bridge.KeyOf(name).String()
}

// subscriptionName names a subscription's queue on RabbitMQ, and its client ID and record on ActiveMQ.
func subscriptionName(spec bridge.SourceSpec) string {
	return subscriptionPrefix + subscriptionID(spec.Subscription)
}

// checkTopicSpec refuses what no broker could do, before connecting.
func checkTopicSpec(spec bridge.SourceSpec) error {
	switch isTopic := spec.Address.Kind == message.Topic; {
	case spec.Subscription != "" && !isTopic:
		return errors.New("only a topic has subscriptions")
	case spec.Shared && spec.Subscription == "":
		return errors.New("a shared subscription needs a name")
	case isTopic && spec.Subscription == "" && !spec.MayLose:
		return fmt.Errorf("%w: name a subscription", bridge.ErrCannotRedeliver)
	}
	return nil
}

// subscribeDurably starts the deliveries of a subscription, which it makes if need be.
func (s *source) subscribeDurably(ctx context.Context) error {
	switch s.conn.dialect {
	case activeMQ:
		return s.subscribeOnActiveMQ(ctx)
	case rabbitMQ:
		return s.subscribeOnRabbitMQ(ctx)
	default:
		return errors.New("over STOMP, only ActiveMQ Classic and RabbitMQ have durable subscriptions that are safe to edit; use an amqp URL")
	}
}

func checkVirtualTopic(spec bridge.SourceSpec) error {
	switch {
	case !strings.HasPrefix(spec.Address.Name, virtualTopicPrefix):
		return fmt.Errorf("ActiveMQ Classic can share a subscription only to a virtual topic, whose name starts with %q", virtualTopicPrefix)
	case hasWildcard(spec.Address.Name):
		return errors.New("a shared subscription on ActiveMQ is the queue of one virtual topic, and can have no wildcard")
	case spec.Selector != "":
		return errors.New("a shared subscription on ActiveMQ is a queue, which the messages that a selector leaves would clog; use drop_unless or when")
	}
	return nil
}

func (s *source) subscribeOnActiveMQ(ctx context.Context) error {
	spec, name := s.spec, subscriptionName(s.spec)
	wanted := fmt.Sprintf("topic %q", spec.Address.Name)
	if spec.Selector != "" {
		wanted += fmt.Sprintf(" with selector %q", spec.Selector)
	}
	if spec.Shared {
		if err := checkVirtualTopic(spec); err != nil {
			return err
		}
		wanted += ", shared"
	} else if err := s.tryPattern(ctx); err != nil {
		return err
	}
	var recorded string
	err := s.broker.aside(ctx, func(ctx context.Context, c *conn) (err error) {
		recorded, err = agreeOnRecord(ctx, c, name, wanted, true)
		return err
	})
	switch {
	case err != nil:
		return fmt.Errorf("cannot use queue %s, which records what the subscription is for and which the user must be allowed to create, write and read: %w", name, err)
	case recorded != wanted:
		return fmt.Errorf("subscription %q was made for %s, and a change would lose its backlog: "+
			"use a new name, or drain it and then delete it and queue %s in the broker", spec.Subscription, recorded, name)
	case spec.Shared:
		s.destination = addressPrefixes[message.Queue] + "Consumer." + subscriptionID(spec.Subscription) + "." + spec.Address.Name
		return s.subscribe(ctx)
	default:
		return s.subscribe(ctx, subscriptionHeader, spec.Subscription)
	}
}

// tryPattern subscribes for a moment to one topic that matches, so that a mistake in the selector
// is not recorded. It also makes that topic exist: ActiveMQ saves a subscription only with the
// topics that match it, and would forget one that has none when it restarts.
func (s *source) tryPattern(ctx context.Context) error {
	topic := strings.NewReplacer("*", "wasmrouter", ">", "wasmrouter").Replace(s.destination)
	subscribe := frame.New(frame.SUBSCRIBE, frame.Id, "trial", frame.Destination, topic, activeMQPrefetch, "0")
	if s.spec.Selector != "" {
		subscribe.Header.Add(selectorHeader, s.spec.Selector)
	}
	if err := s.conn.call(ctx, subscribe); err != nil {
		return err
	}
	return s.conn.call(ctx, frame.New(frame.UNSUBSCRIBE, frame.Id, "trial"))
}

// errNoSubscription asks for [broker.makeRabbitSubscription] and another try.
var errNoSubscription = errors.New("the subscription's queue has been deleted")

// rabbitSubscriptionHeaders declare a subscription's queue. Its topic is kept as a size limit
// that no queue can reach, since RabbitMQ refuses a declaration whose arguments differ.
func rabbitSubscriptionHeaders(spec bridge.SourceSpec) []string {
	topic := bridge.KeyOf(spec.Address.Name)
	unreachable := 1<<58 | binary.BigEndian.Uint64(topic[:])>>6
	return []string{"durable", "true", "auto-delete", "false", "x-queue-type", "classic", "x-max-length-bytes", strconv.FormatUint(unreachable, 10)}
}

// subscribeOnRabbitMQ reads the queue and not the topic, because RabbitMQ deletes the
// queue, backlog and all, if a subscription to a topic fails halfway.
func (s *source) subscribeOnRabbitMQ(ctx context.Context) error {
	name := subscriptionName(s.spec)
	s.destination = existingQueuePrefix + name
	err := s.subscribe(ctx)
	if brokerSaid(err, "not_found") && brokerSaid(err, "no queue") {
		return errNoSubscription
	}
	if err != nil {
		return err
	}
	err = s.broker.aside(ctx, func(ctx context.Context, c *conn) error {
		return declareOnRabbitMQ(ctx, c, addressPrefixes[message.Queue]+name, rabbitSubscriptionHeaders(s.spec)...)
	})
	if brokerSaid(err, "inequivalent arg") {
		return fmt.Errorf("subscription %q was made for another topic or by another protocol: "+
			"use a new name, or drain it and then delete queue %s in the broker", s.spec.Subscription, name)
	}
	return err
}

func (b *broker) makeRabbitSubscription(ctx context.Context, spec bridge.SourceSpec) error {
	topic, err := rabbitMQ.destination(spec.Address, receiving)
	if err != nil {
		return err
	}
	return b.aside(ctx, func(ctx context.Context, c *conn) error {
		return c.call(ctx, frame.New(frame.SUBSCRIBE, append(rabbitSubscriptionHeaders(spec), frame.Id, "new", frame.Destination, topic,
			"x-queue-name", subscriptionName(spec), frame.Ack, "client-individual", rabbitPrefetch, "1")...))
	})
}
