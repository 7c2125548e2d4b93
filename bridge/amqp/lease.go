package amqp

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/message"
)

// The first few sources have a connection each, and the rest share. A source that
// leaves a shared connection must undo what closing it would have undone:
//
//  1. It ends its session, which returns what it held.
//  2. It waits until the queue no longer counts it as a consumer.
//  3. It deletes its exclusive queue: its lock, or its listener to a topic.
//
// If the broker leaves one of these unanswered, the whole connection is closed. So
// neither a lock nor a held message outlives its source.

type sourcePool struct {
	shared pool
	// alone has a token for each of the first few sources.
	alone chan struct{}
	// banished has the keys of the sources that have overrun a shared connection.
	banished sync.Map
}

// lease is a source's hold on a connection.
type lease struct {
	*connection
	// shared is nil if the source is alone on it.
	shared *sharedConnection
	// vacate gives up the connection, and banish keeps the source's successors off shared ones.
	vacate, banish func()
	// exclusiveQueue is the one that the source has declared, if any.
	exclusiveQueue string
	// guarded is the queue that its lock is for, which had otherConsumers before it came.
	guarded        string
	otherConsumers uint32
}

// lease finds a connection for a source, which must release it.
func (b *broker) lease(ctx context.Context, spec bridge.SourceSpec) (*lease, error) {
	sources := &b.sources
	key := bridge.KeyOf(spec.Address.Name, spec.Subscription, spec.Reader.Name, spec.Reader.Route)
	isReply := spec.Address == message.Address{Kind: message.TemporaryQueue}
	if !isReply {
		if _, banished := sources.banished.Load(key); banished {
			return b.leaseAlone(ctx, spec, func() {})
		}
		select {
		case sources.alone <- struct{}{}:
			return b.leaseAlone(ctx, spec, func() { <-sources.alone })
		default:
		}
	}
	c, err := b.joinConnection(ctx, &sources.shared)
	if err != nil {
		return nil, err
	}
	if spec.Subscription != "" && !c.rabbit {
		// It has a client ID, and is left by closing the connection.
		c.vacate()
		return b.leaseAlone(ctx, spec, func() {})
	}
	return &lease{connection: c.connection, shared: c, vacate: c.vacate, banish: func() { sources.banished.Store(key, true) }}, nil
}

// leaseAlone connects, and calls done once there is no connection any more.
func (b *broker) leaseAlone(ctx context.Context, spec bridge.SourceSpec, done func()) (*lease, error) {
	c, err := b.connect(ctx, clientID(spec))
	if err != nil {
		done()
		return nil, err
	}
	return &lease{connection: c, vacate: sync.OnceFunc(func() { c.close(); done() })}, nil
}

// abortAfter cuts the connection when ctx ends, unless it is shared.
func (c *lease) abortAfter(ctx context.Context) (stop func() bool) {
	if c.shared != nil {
		return func() bool { return false }
	}
	return context.AfterFunc(ctx, c.socket.abort)
}

// withGrace is for steps that cost the neighbours their connection if they are cut
// short. It ends a little after ctx, or when the broker has had its time.
func (c *lease) withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.shared == nil {
		return ctx, func() {}
	}
	limit := c.socket.timeout + takeoverPatience
	graced, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	timer := time.AfterFunc(limit, cancel)
	stop := context.AfterFunc(ctx, func() { timer.Reset(takeoverPatience) })
	return graced, func() { stop(); timer.Stop(); cancel() }
}

// declareExclusive declares a queue that ends with the lease.
func (c *lease) declareExclusive(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// RabbitMQ would let the connection that has the queue declare it again.
	if _, taken := c.exclusive.LoadOrStore(name, true); taken {
		return errLocked
	}
	ctx, cancel := c.withGrace(ctx)
	defer cancel()
	err := management.Declare(ctx, c.Conn, management.Queue{Name: name, Exclusive: true, Arguments: classicArguments()})
	switch {
	case err == nil:
		c.exclusiveQueue = name
	case isRefusal(err):
		c.exclusive.Delete(name)
	default:
		c.close() // the queue may exist, or be about to
	}
	return err
}

// release ends the lease, and the source's session if it has one. A second call does nothing.
func (c *lease) release(ctx context.Context, session *amqp.Session) (err error) {
	vacate := c.vacate
	if vacate == nil {
		return nil
	}
	c.vacate = nil
	defer vacate()
	if c.shared == nil {
		return nil
	}
	ctx, cancel := c.withGrace(ctx)
	defer cancel()
	if err := c.undo(ctx, session); err != nil {
		c.close()
		return fmt.Errorf("leaving a shared connection: %w", explain(err))
	}
	return nil
}

func (c *lease) undo(ctx context.Context, session *amqp.Session) (err error) {
	if session != nil {
		// Any other error says that the broker has ended the session itself.
		if err := session.Close(ctx); err != nil && (ctx.Err() != nil || c.hasEnded()) {
			return err
		}
	}
	if c.exclusiveQueue == "" {
		return nil
	}
	if session != nil && c.guarded != "" {
		// If the count stays up, other consumers have come, and there is no order to keep.
		poll(ctx, func() bool {
			var state management.State
			state, err = management.Inspect(ctx, c.Conn, c.guarded)
			return err != nil || state.Consumers <= c.otherConsumers
		})
		if err != nil && !isRefusal(err) {
			return err
		}
	}
	if err := management.Delete(ctx, c.Conn, c.exclusiveQueue); err != nil && !isNotFound(err) {
		return err
	}
	c.exclusive.Delete(c.exclusiveQueue)
	return nil
}
