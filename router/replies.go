package router

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// Replies says which reply addresses a route relays to another broker.
type Replies uint8

const (
	// RelayTemporaryReplies is for the addresses that would mean nothing there.
	RelayTemporaryReplies Replies = iota
	RelayAllReplies
	RelayNoReplies
)

const (
	// mostRequesters bounds the relays of one destination.
	mostRequesters = 1024
	replyWindow    = 64
)

// replyRelays give each requester a temporary queue on the destination's broker,
// and pass what arrives there back to the requester's own address. A queue for
// each is what lets any responder answer: it need only send to the ReplyTo, and
// two requesters may use the same correlation ID. A nil replyRelays relays nothing.
type replyRelays struct {
	route  *Route
	far    Place
	logger *slog.Logger

	running sync.WaitGroup
	// starting keeps two partitions from each making a relay for one requester.
	starting sync.Mutex

	mu       sync.Mutex
	relays   map[message.Address]*replyRelay
	warnings throttle
}

type replyRelay struct {
	// standIn is the address on the far broker.
	standIn message.Address
	stop    context.CancelFunc
	// idle stops the relay. lastUsed and unanswered choose the one to give up for a new one.
	idle       *time.Timer
	lastUsed   time.Time
	unanswered int
}

// newReplyRelays is nil for a destination that needs none.
func newReplyRelays(route *Route, to *Destination, logger *slog.Logger) *replyRelays {
	if route.Replies == RelayNoReplies || to.KeepsReplyTo || to.BrokerName != "" && to.BrokerName == route.From.BrokerName {
		return nil
	}
	return &replyRelays{route: route, far: to.Place, logger: logger, relays: map[message.Address]*replyRelay{}}
}

// redirect gives each request of the batch a ReplyTo on the far broker.
func (r *replyRelays) redirect(ctx context.Context, batch []bridge.Envelope) error {
	if r == nil {
		return nil
	}
	for i := range batch {
		requester := batch[i].Message.ReplyTo
		if requester.Name == "" || !requester.IsTemporary() && r.route.Replies != RelayAllReplies {
			continue
		}
		relay := r.use(requester, 1)
		if relay == nil {
			var err error
			if relay, err = r.start(ctx, requester); err != nil {
				return fmt.Errorf(`making a temporary queue for replies (replies = "none" on the route does without): %w`, err)
			}
		}
		request := *batch[i].Message
		request.ReplyTo = relay.standIn
		batch[i].Message = &request
	}
	return nil
}

// use keeps a requester's relay alive, if it has one, and counts requests up and replies down.
func (r *replyRelays) use(requester message.Address, requests int) *replyRelay {
	r.mu.Lock()
	defer r.mu.Unlock()
	relay := r.relays[requester]
	if relay == nil || !relay.idle.Reset(r.route.ReplyTimeout) {
		return nil
	}
	relay.lastUsed, relay.unanswered = time.Now(), max(relay.unanswered+requests, 0)
	return relay
}

func (r *replyRelays) start(ctx context.Context, requester message.Address) (*replyRelay, error) {
	r.starting.Lock()
	defer r.starting.Unlock()
	if relay := r.use(requester, 1); relay != nil {
		return relay, nil
	}
	source, err := open(ctx, r.far, func(ctx context.Context) (bridge.Source, error) {
		return r.far.Broker.OpenSource(ctx, bridge.SourceSpec{
			Address: message.Address{Kind: message.TemporaryQueue}, MayLose: true, AllowEmptyBody: r.route.From.AllowEmptyBody,
			Window: replyWindow, WindowBytes: 1 << 20, MaxMessageSize: r.route.MaxMessageSize,
		})
	})
	if err != nil {
		return nil, err
	}
	// It outlives the sink's session, as replies may come after a reconnect.
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	relay := &replyRelay{
		standIn: source.Traits().ReplyAddress, stop: stop,
		idle: time.AfterFunc(r.route.ReplyTimeout, stop), lastUsed: time.Now(), unanswered: 1,
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.makeRoom()
	r.relays[requester] = relay
	r.running.Go(func() {
		err := r.pass(ctx, source, requester)
		r.ended(requester, relay, err, ctx.Err() == nil)
		closing, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		_ = source.Close(closing) // the queue goes with it
	})
	return relay, nil
}

// makeRoom gives up the relay that has waited longest, preferring one whose requests are all answered.
func (r *replyRelays) makeRoom() {
	if len(r.relays) < mostRequesters {
		return
	}
	var oldest *replyRelay
	var whose message.Address
	for requester, relay := range r.relays {
		if oldest == nil || relay.unanswered == 0 && oldest.unanswered > 0 ||
			(relay.unanswered == 0) == (oldest.unanswered == 0) && relay.lastUsed.Before(oldest.lastUsed) {
			oldest, whose = relay, requester
		}
	}
	if oldest.unanswered > 0 {
		r.warnings.warn(r.logger, "too many requesters await replies; the one that has waited longest will get none", "limit", mostRequesters)
	}
	oldest.stop()
	delete(r.relays, whose)
}

func (r *replyRelays) ended(requester message.Address, relay *replyRelay, reason error, unasked bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	relay.idle.Stop()
	relay.stop()
	if r.relays[requester] == relay {
		delete(r.relays, requester)
	}
	if unasked && relay.unanswered > 0 {
		r.warnings.warn(r.logger, "replies to a requester can no longer be relayed", "reply_to", requester, "reason", reason)
	}
}

// pass relays replies until ctx ends, the temporary queue is lost or the requester has gone.
func (r *replyRelays) pass(ctx context.Context, source bridge.Source, requester message.Address) error {
	back := &courier{place: r.route.From.Place}
	back.place.Address = requester
	defer back.close()
	buffer := make([]bridge.Delivery, 0, 8)
	for {
		replies, err := source.Receive(ctx, buffer)
		if err != nil {
			return err
		}
		for _, reply := range replies {
			err := reply.Unreadable
			if err == nil {
				err = back.deliver(ctx, reply.Message)
			}
			if errors.Is(err, bridge.ErrMissing) || ctx.Err() != nil {
				return err
			}
			if err != nil { // it must not take the requester's other replies with it
				r.mu.Lock()
				r.warnings.warn(r.logger, "a reply cannot be relayed, and is dropped", "reply_to", requester, "reason", err)
				r.mu.Unlock()
			}
			if err := source.Ack([]bridge.Tag{reply.Tag}); err != nil {
				return err
			}
			r.use(requester, -1)
		}
	}
}

func (r *replyRelays) close() {
	if r == nil {
		return
	}
	r.mu.Lock()
	for _, relay := range r.relays {
		relay.stop()
	}
	r.mu.Unlock()
	r.running.Wait()
}
