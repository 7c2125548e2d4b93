package nats

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// connection is one attachment's use of a link. It ends when the link does. If the
// link is shared, it can also end alone, and the others notice nothing.
type connection struct {
	*link
	kind    message.AddressKind
	subject string
	// brokerID is set for a topic.
	brokerID string

	// life ends with the first reason why the connection is of no more use.
	life context.Context
	end  context.CancelCauseFunc
	// subscriptions are guarded by the link's mutex.
	subscriptions []*nats.Subscription
	// release gives the link back.
	release func()
}

func (l *link) join(address message.Address, release func()) *connection {
	c := &connection{link: l, kind: address.Kind, subject: address.Name, release: release}
	c.life, c.end = context.WithCancelCause(l.life)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.members[c] = true
	return c
}

func (c *connection) isTopic() bool { return c.kind == message.Topic }

func (c *connection) subscribe(subject string, handle nats.MsgHandler) error {
	_, err := c.own(c.core.Subscribe(subject, handle))
	return err
}

func (c *connection) subscribeChan(subject string, arrivals chan *nats.Msg) (*nats.Subscription, error) {
	return c.own(c.core.ChanSubscribe(subject, arrivals))
}

func (c *connection) own(subscription *nats.Subscription, err error) (*nats.Subscription, error) {
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.subscriptions = append(c.subscriptions, subscription)
	}
	return subscription, err
}

// isConcerned reports whether an error is about one of our subscriptions, or names a subject of ours.
func (c *connection) isConcerned(about *nats.Subscription, text string) bool {
	return strings.Contains(text, strconv.Quote(c.subject)) || slices.ContainsFunc(c.subscriptions, func(own *nats.Subscription) bool {
		return own == about || strings.Contains(text, strconv.Quote(own.Subject))
	})
}

// flush returns once the server has read all that was written, and has objected to none of ours.
func (c *connection) flush(ctx context.Context) error {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	err := c.core.FlushWithContext(ctx)
	// An objection comes ahead of the answer, but the library hands it over on another goroutine.
	for err == nil && !c.hasHandledErrors() {
		err = cmp.Or(context.Cause(c.life), wake.After(ctx, time.Millisecond))
	}
	return c.explain(err)
}

// stuckAfter is how long a write to a shared link may hold up one who is leaving it.
const stuckAfter = 2 * time.Second

var errStuck = errors.New("the NATS server has stopped reading")

// fail breaks the connection.
func (c *connection) fail(reason error) {
	c.end(reason)
	if !c.shared {
		c.cut(reason)
	}
}

// abortWith breaks the connection if ctx ends before stop is called, and frees
// whoever is writing to a server that has stopped reading.
func (c *connection) abortWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		c.fail(ctx.Err())
		defer c.cutIfStuck()()
		_, _ = c.core.Buffered() // waits for the lock that a stuck writer holds
	})
}

func (c *connection) cutIfStuck() (stop func() bool) {
	return time.AfterFunc(stuckAfter, func() { c.cut(errStuck) }).Stop
}

func (c *connection) close() {
	c.fail(errClosed)
	c.mu.Lock()
	subscriptions, open := c.subscriptions, c.members[c]
	delete(c.members, c)
	c.mu.Unlock()
	if !open {
		return
	}
	defer c.cutIfStuck()()
	for _, subscription := range subscriptions {
		_ = subscription.Unsubscribe() // fails only if it has ended already
	}
	c.release()
}

// explain prefers the reason why the connection broke to what that did to a call.
func (c *connection) explain(err error) error { return cmp.Or(context.Cause(c.life), err) }
