package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/message"
)

// A broker keeps a dead consumer's messages until it notices the death, and gives
// a new consumer the ones behind them. A source therefore attaches only once its
// predecessor is known to be gone:
//
//   - On RabbitMQ each source holds a lock, an exclusive queue that ends with its
//     lease. The lock can be free a moment before the messages are back, so
//     the source then gives the queue's consumer count that moment to reach zero.
//   - Where it may not declare the lock, it waits for that count to reach zero,
//     or for RabbitMQ's idle timeout to pass.
//   - On any other broker it waits out the idle timeout after a loss.

const (
	// takeoverPatience is how long opening waits before it fails and says why.
	takeoverPatience = 2 * time.Second
	lockPrefix       = "wasmrouter.lock."
)

func classicArguments() map[string]any { return map[string]any{"x-queue-type": "classic"} }

// keepingArguments declare a queue that never discards.
func keepingArguments() map[string]any {
	return map[string]any{"x-queue-type": "quorum", "x-delivery-limit": int64(-1)}
}

func isNotFound(err error) bool { return hasStatus(err, http.StatusNotFound) }

func hasStatus(err error, wanted int) bool {
	status, ok := errors.AsType[*management.StatusError](err)
	return ok && status.Status == wanted
}

// locate resolves an address. If that is a queue of RabbitMQ, it also makes sure that it exists.
func locate(ctx context.Context, c *connection, given message.Address, create bool) (message.Address, error) {
	address, err := c.resolve(given)
	if err != nil {
		return address, err
	}
	if err := c.checkName(address); err != nil {
		return address, fmt.Errorf("%.100q %w: %w", address.Name, bridge.ErrBadAddress, err)
	}
	if !c.rabbit || address.Kind != message.Queue {
		return address, nil
	}
	if _, err = management.Inspect(ctx, c.Conn, address.Name); isNotFound(err) {
		if !create {
			return address, fmt.Errorf("queue %q %w: declare it, or set create = true on the broker", address.Name, bridge.ErrMissing)
		}
		err = management.Declare(ctx, c.Conn, management.Queue{Name: address.Name, Arguments: keepingArguments()})
		if hasStatus(err, http.StatusForbidden) || condition(err) == amqp.ErrCondUnauthorizedAccess {
			return address, fmt.Errorf("queue %q %w, and may not be declared: %w", address.Name, bridge.ErrMissing, explain(err))
		}
	}
	if err != nil {
		err = fmt.Errorf("queue %q: %w", address.Name, explain(err))
	}
	return address, err
}

var errLocked = fmt.Errorf("%w: another connection reads it for this route or subscription: "+
	"waiting for that router to stop, or for RabbitMQ to notice that it is gone", bridge.ErrStandby)

// lock declares an exclusive queue, and waits a little if another source has it.
func (c *lease) lock(ctx context.Context, name string) (err error) {
	poll(ctx, func() bool { err = c.tryLock(ctx, name); return !isLocked(err) })
	return err
}

// tryLock is lock without the wait.
func (c *lease) tryLock(ctx context.Context, name string) error {
	if err := c.declareExclusive(ctx, name); !isLocked(err) {
		return err
	}
	return errLocked
}

// readerKey is the same for every run of one reader on one queue.
func readerKey(queue string, spec bridge.SourceSpec) string {
	return bridge.KeyOf(queue, cmp.Or(spec.Subscription, spec.Reader.Name, spec.Reader.Route)).String()
}

// takeOverRabbit returns the queue's state once no predecessor holds messages.
func (b *broker) takeOverRabbit(ctx context.Context, c *lease, queue string, spec bridge.SourceSpec) (state management.State, err error) {
	if spec.Peek || spec.Shared {
		return management.Inspect(ctx, c.Conn, queue)
	}
	lock := c.lock
	if spec.StandingBy {
		lock = c.tryLock
	}
	lockErr := lock(ctx, lockPrefix+readerKey(queue, spec))
	if lockErr != nil && !isRefusal(lockErr) {
		return state, lockErr
	}

	alone := poll(ctx, func() bool {
		state, err = management.Inspect(ctx, c.Conn, queue)
		return err != nil || state.Consumers == 0
	})
	c.guarded, c.otherConsumers = queue, state.Consumers
	if !alone && spec.Subscription != "" {
		return state, fmt.Errorf("%w: subscription %q is in use: waiting for its other readers to leave", bridge.ErrStandby, spec.Subscription)
	}
	if alone || lockErr == nil {
		return state, err
	}
	// An earlier process of this router was gone before this one started. RabbitMQ
	// advertises half its timeout, and may take three of them to act.
	if wait := time.Until(latest(spec.LostAt, b.created).Add(6 * c.idleTimeout)); wait > 0 {
		return state, fmt.Errorf("it has a consumer that may be this route's own lost connection: waiting up to %v for RabbitMQ to tell. "+
			"Permission to configure queues named %s* would spare this wait", wait.Round(time.Second), lockPrefix)
	}
	return state, nil
}

// isRefusal reports whether the broker has answered a request, with a no.
func isRefusal(err error) bool {
	return condition(err) == amqp.ErrCondUnauthorizedAccess || errors.As(err, new(*management.StatusError))
}

func isLocked(err error) bool {
	status, ok := errors.AsType[*management.StatusError](err)
	return errors.Is(err, errLocked) || ok && strings.Contains(status.Reason, "cannot obtain exclusive access")
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// poll reports whether done comes true within takeoverPatience.
func poll(ctx context.Context, done func() bool) bool {
	deadline := time.Now().Add(takeoverPatience)
	for pause := 5 * time.Millisecond; !done(); pause *= 2 {
		if time.Now().After(deadline) {
			return false
		}
		select {
		case <-time.After(min(pause, time.Until(deadline))):
		case <-ctx.Done(): // done then fails with the context's error
		}
	}
	return true
}

// outwait fails until a broker that offers no lock must have noticed a loss. By
// the standard, it advertises half its timeout.
func (b *broker) outwait(c *connection, lostAt time.Time) error {
	timeout := cmp.Or(2*c.idleTimeout, b.endpoint.SilenceLimit())
	if wait := time.Until(lostAt.Add(timeout)); wait > 0 {
		return fmt.Errorf("waiting %v more for the broker to take back what the lost connection held, so that order is kept", wait.Round(time.Second))
	}
	return nil
}
