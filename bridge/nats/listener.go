package nats

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// listener is a core NATS subscription. Nothing slows the server down, so what does not
// fit in the window's bytes is dropped. It never answers a message's reply subject.
type listener struct {
	*connection
	window amount
	// hearsAll is for a subject that starts with a wildcard.
	hearsAll bool
	// stirred says that there may be something to receive.
	stirred wake.Signal
	decoder decoder

	mu      sync.Mutex
	waiting []*nats.Msg
	// unacked has the size of each delivery. bytes counts those and the waiting.
	unacked map[bridge.Tag]int
	bytes   int
	lastTag bridge.Tag
	dropped int
}

// sizeInMemory allows for the structures that hold a message.
func sizeInMemory(msg *nats.Msg) int { return msg.Size() + 256 }

func listen(ctx context.Context, c *connection, spec bridge.SourceSpec) (bridge.Source, error) {
	first, _, _ := strings.Cut(c.subject, ".")
	l := &listener{
		connection: c, window: amount{spec.Window, spec.WindowBytes}, hearsAll: isWildcard(first),
		stirred: wake.NewSignal(), unacked: map[bridge.Tag]int{},
	}
	if err := c.subscribe(c.subject, l.onMessage); err != nil {
		return nil, err
	}
	if err := c.flush(ctx); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *listener) Traits() bridge.SourceTraits {
	if l.isTopic() {
		return bridge.SourceTraits{BrokerID: l.brokerID}
	}
	return bridge.SourceTraits{ReplyAddress: message.Address{Kind: l.kind, Name: l.subject}}
}

// storeSubjects carry the writes of a store on this broker. A route that stored them would feed itself.
const storeSubjects = "wasmrouter.log."

// isPlumbing tells the server's own traffic, a store's, and what is meant for one client. A
// consumer's delivery goes to an inbox, but shows the subject that it was stored under.
func (l *listener) isPlumbing(msg *nats.Msg) bool {
	return l.hearsAll && (msg.Subject[0] == '$' || isInbox(msg.Subject) || strings.HasPrefix(msg.Subject, "_R_.") ||
		strings.HasPrefix(msg.Reply, "$JS.") || strings.HasPrefix(msg.Subject, storeSubjects))
}

func (l *listener) onMessage(msg *nats.Msg) {
	if l.isPlumbing(msg) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes >= l.window.bytes {
		l.dropped++
	} else {
		l.waiting, l.bytes = append(l.waiting, msg), l.bytes+sizeInMemory(msg)
	}
	l.stirred.Raise()
}

func (l *listener) Receive(ctx context.Context, batch []bridge.Delivery) ([]bridge.Delivery, error) {
	for l.life.Err() == nil {
		taken, tag := l.take(max(cap(batch)-len(batch), 1))
		for i, msg := range taken {
			batch = append(batch, l.deliveryOf(msg, tag+bridge.Tag(i)))
		}
		if clear(taken); len(taken) > 0 {
			return batch, nil
		}
		select {
		case <-l.stirred:
		case <-l.life.Done():
		case <-ctx.Done():
			return batch, ctx.Err()
		}
	}
	return batch, context.Cause(l.life)
}

func (l *listener) take(room int) (taken []*nats.Msg, first bridge.Tag) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Breaking is the only way to tell of a loss, and costs least once all is passed on.
	// A reply queue stays, since a new one would have another address.
	if l.dropped > 0 && l.bytes == 0 && l.isTopic() {
		l.fail(fmt.Errorf("%d messages of topic %q were dropped, because the window was full and no stream keeps them", l.dropped, l.subject))
	}
	count := min(room, len(l.waiting), l.window.messages-len(l.unacked))
	taken, l.waiting, first = l.waiting[:count], l.waiting[count:], l.lastTag+1
	for _, msg := range taken {
		l.lastTag++
		l.unacked[l.lastTag] = sizeInMemory(msg)
	}
	return taken, first
}

func (l *listener) deliveryOf(msg *nats.Msg, tag bridge.Tag) bridge.Delivery {
	m, unreadable := l.decoder.decode(msg, l.kind)
	// A stated ReplyTo wins: a publisher to a stream uses the reply subject for its confirm.
	if m != nil && m.ReplyTo == (message.Address{}) && msg.Reply != "" && !strings.HasPrefix(msg.Reply, ticketPrefix) {
		m.ReplyTo = message.Address{Kind: message.TemporaryQueue, Name: msg.Reply}
	}
	return bridge.Delivery{Tag: tag, Message: m, Unreadable: unreadable}
}

func (l *listener) Ack(tags []bridge.Tag) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tag := range tags {
		l.bytes -= l.unacked[tag]
		delete(l.unacked, tag)
	}
	l.stirred.Raise()
	return nil
}

func (l *listener) Flush(context.Context) error { return nil }

func (l *listener) Close(context.Context) error {
	l.close()
	return nil
}
