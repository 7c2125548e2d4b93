package stomp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// A broker keeps a dead consumer's unacknowledged messages until it notices the
// death, and gives a new consumer newer ones meanwhile. So a reader holds a lock
// that the broker frees together with those messages: a client ID on ActiveMQ,
// an exclusive queue on RabbitMQ. Where there is no lock to take, the reader
// waits until the broker must have missed the old connection's heart-beats.

// lockName is the same for every run of one reader on one queue, and for all readers of a subscription.
func lockName(spec bridge.SourceSpec) string {
	if spec.Subscription != "" {
		return "wasmrouter.lock." + subscriptionID(spec.Subscription)
	}
	return "wasmrouter.lock." + readerKey(spec)
}

func readerKey(spec bridge.SourceSpec) string {
	return bridge.KeyOf(spec.Address.String(), cmp.Or(spec.Reader.Name, spec.Reader.Route)).String()
}

// attachFenced returns a connection on which no earlier reader's messages can be passed.
func (b *broker) attachFenced(ctx context.Context, spec bridge.SourceSpec) (*conn, string, error) {
	if spec.Shared || spec.Subscription == "" && (spec.Peek || spec.Address.Kind == message.Topic) {
		return b.attach(ctx, spec.Address, receiving, connectOptions{maxBody: spec.MaxMessageSize})
	}
	// RabbitMQ frees a lock a moment after it has said goodbye to the holder.
	for pause := 25 * time.Millisecond; ; pause *= 4 {
		c, destination, err := b.tryFence(ctx, spec)
		if pause > time.Second || spec.StandingBy || !brokerSaid(err, "resource_locked") {
			return c, destination, b.explainLock(ctx, spec, err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, "", b.explainLock(ctx, spec, err)
		}
	}
}

func (b *broker) tryFence(ctx context.Context, spec bridge.SourceSpec) (*conn, string, error) {
	options := connectOptions{clientID: lockName(spec), maxBody: spec.MaxMessageSize}
	c, destination, err := b.attach(ctx, spec.Address, receiving, options)
	if err != nil {
		return nil, "", err
	}
	switch c.dialect {
	case activeMQ:
		return c, destination, nil
	case rabbitMQ:
		err := lockOnRabbitMQ(ctx, c, lockName(spec))
		if err == nil {
			return c, destination, nil
		}
		c.close()
		if !brokerSaid(err, "access_refused") {
			return nil, "", err
		}
		if c, err = connect(ctx, b.endpoint, options); err != nil {
			return nil, "", err
		}
	}
	if err := outwait(ctx, c, spec.LostAt, b.endpoint.SilenceLimit()); err != nil {
		c.close()
		return nil, "", err
	}
	return c, destination, nil
}

func lockOnRabbitMQ(ctx context.Context, c *conn, name string) error {
	return c.call(ctx, frame.New(frame.SUBSCRIBE, append([]string{frame.Id, "lock", frame.Destination, "/queue/" + name}, exclusiveQueue...)...))
}

func (b *broker) explainLock(ctx context.Context, spec bridge.SourceSpec, err error) error {
	// ActiveMQ at times closes before its ERROR is out, and does the same to a wrong login.
	locked := brokerSaid(err, "already connected", "resource_locked") || errors.Is(err, errClosedByBroker) && b.isActiveMQThatAdmits(ctx)
	if !locked {
		return err
	}
	what := spec.Address.String() + " for this route"
	if spec.Subscription != "" {
		what = fmt.Sprintf("subscription %q, which is in use", spec.Subscription)
	}
	if holder := holderPattern.FindStringSubmatch(err.Error()); holder != nil {
		what += ", from " + holder[1]
	}
	return fmt.Errorf("%w: another connection reads %s: a second router, or a lost connection that the broker has yet to notice", bridge.ErrStandby, what)
}

// holderPattern finds the address of the connection that has a client ID, in ActiveMQ's refusal of another.
var holderPattern = regexp.MustCompile(`already connected from \w+://([^\s"]+)`)

func (b *broker) isActiveMQThatAdmits(ctx context.Context) bool {
	c, err := connect(ctx, b.endpoint, connectOptions{})
	if err != nil {
		return false
	}
	c.leave(ctx)
	return c.dialect == activeMQ
}

// outwait waits out the broker's patience with a connection that was lost at lostAt.
func outwait(ctx context.Context, c *conn, lostAt time.Time, timeout time.Duration) error {
	// Brokers allow up to three missed heart-beats, and some count in whole seconds.
	patience := 3*cmp.Or(c.promised, timeout) + time.Second
	until := lostAt.Add(patience)
	if lostAt.IsZero() || time.Now().After(until) {
		return nil
	}
	waited, cancel := context.WithDeadline(context.WithoutCancel(ctx), until)
	defer cancel()
	if err := c.await(ctx, waited.Done()); err != nil {
		return fmt.Errorf("waiting until %s for the broker to take back what the lost connection held: %w", until.Format(time.TimeOnly), err)
	}
	return nil
}
