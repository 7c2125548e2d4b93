// Package nats bridges to NATS. A queue is a subject in the JetStream stream that
// covers it. So is a topic, which goes over core NATS where there is no such stream.
//
// Streams and consumers are managed through the jetstream package. Messages,
// pulls and acks go over core NATS instead, which saves a future, a timer and a
// JSON decode for each message, and leaves no retry hidden from the engine.
package nats

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// New returns the broker at a nats or tls endpoint. It does not connect. Keep the
// value for reconnecting: what it remembers of lost sinks settles more doubts.
func New(endpoint bridge.Endpoint) bridge.Broker {
	return &broker{
		endpoint: endpoint, rounds: map[bridge.Key]*round{},
		sinks: newPool(endpoint, sinksPerLink), readers: newPool(endpoint, readersPerLink), listeners: newPool(endpoint, sinksPerLink),
	}
}

type broker struct {
	endpoint bridge.Endpoint
	// Listeners have a pool of their own, since nothing limits what the server sends them.
	sinks, readers, listeners *pool

	mu     sync.Mutex
	rounds map[bridge.Key]*round
}

// queue is an address whose subject a stream stores.
type queue struct {
	*connection
	stream jetstream.Stream
	// info is the stream as it was on opening.
	info *jetstream.StreamInfo
}

func (c *connection) in(stream jetstream.Stream) *queue {
	return &queue{connection: c, stream: stream, info: stream.CachedInfo()}
}

// errListen sends an opening on to the pool of listeners.
var errListen = errors.New("the topic is to be read over core NATS")

func (b *broker) OpenSource(ctx context.Context, spec bridge.SourceSpec) (bridge.Source, error) {
	if spec.Selector != "" {
		return nil, bridge.ErrNoSelectors
	}
	if spec.Window < 1 || spec.WindowBytes < 1 {
		return nil, fmt.Errorf("a window of %d messages and %d bytes lets nothing through", spec.Window, spec.WindowBytes)
	}
	if spec.Address == (message.Address{Kind: message.TemporaryQueue}) {
		spec.Address.Name = nats.NewInbox()
	}
	if err := checkAddress(spec.Address, true); err != nil {
		return nil, err
	}
	if !spec.Address.IsTemporary() && !isBystander(spec) {
		source, err := attach(ctx, b.readers.connect, spec.Address, func(c *connection) (bridge.Source, error) { return c.read(ctx, spec) })
		if !errors.Is(err, errListen) {
			return source, err
		}
	}
	return attach(ctx, b.listeners.connect, spec.Address, func(c *connection) (bridge.Source, error) { return listen(ctx, c, spec) })
}

func (c *connection) read(ctx context.Context, spec bridge.SourceSpec) (_ bridge.Source, err error) {
	var stream jetstream.Stream
	if c.isTopic() {
		stream, err = c.streamToSubscribe(ctx, spec)
	} else {
		stream, err = c.findStream(ctx, c.subject)
	}
	switch {
	case err != nil:
		return nil, err
	case storesElsewhere(stream.CachedInfo().Config, c.subject):
		config := stream.CachedInfo().Config
		return nil, fmt.Errorf("stream %q stores what is sent to %q under %q, where this route would never find it",
			config.Name, c.subject, config.SubjectTransform.Destination)
	case spec.Peek:
		return openPeeker(ctx, c.in(stream), spec)
	}
	return openSource(ctx, c.in(stream), spec)
}

func (b *broker) OpenSink(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	if err := checkAddress(spec.Address, false); err != nil {
		return nil, err
	}
	connect, settles := b.sinks.connect, !spec.Sender.IsZero()
	if settles {
		connect = b.sinks.connectAlone // its fence goes by the end of the socket
	}
	return attach(ctx, connect, spec.Address, func(c *connection) (bridge.Sink, error) {
		switch stream, err := c.streamToSend(ctx); {
		case err != nil:
			return nil, err
		case stream == nil && settles:
			return nil, fmt.Errorf("%w: no JetStream stream confirms what is sent to %s", bridge.ErrCannotSettle, spec.Address)
		case stream == nil:
			return openCoreSink(c, reporter)
		case settles:
			return openSettler(ctx, c.in(stream), spec.Sender, b.roundOf(spec.Sender), reporter)
		default:
			return openSink(ctx, c.in(stream), reporter, nil, spec.MayRepeat)
		}
	})
}

// attach connects and calls open. It leaves nothing behind if either fails.
func attach[T any](
	ctx context.Context, connect func(context.Context, message.Address) (*connection, error),
	address message.Address, open func(*connection) (T, error),
) (attachment T, err error) {
	conn, err := connect(ctx, address)
	if err != nil {
		return attachment, err
	}
	if conn.isTopic() {
		conn.brokerID = conn.link.brokerID(ctx)
	}
	if attachment, err = open(conn); err != nil {
		err = conn.explain(err)
		conn.close()
	}
	return attachment, err
}
