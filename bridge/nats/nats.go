// Package nats bridges to NATS JetStream, where a queue is a subject in the
// stream that covers it.
//
// Streams and consumers are managed through the jetstream package. Messages,
// pulls and acks go over core NATS instead, which saves a future, a timer and a
// JSON decode for each message, and leaves no retry hidden from the engine.
package nats

import (
	"context"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// New returns the broker at a nats or tls endpoint. It does not connect. Keep the
// value for reconnecting: what it remembers of lost sinks settles more doubts.
func New(endpoint bridge.Endpoint) bridge.Broker {
	return &broker{endpoint: endpoint, rounds: map[bridge.Key]*round{}}
}

type broker struct {
	endpoint bridge.Endpoint

	mu     sync.Mutex
	rounds map[bridge.Key]*round
}

// queue is a subject, its stream, and a connection of its own.
type queue struct {
	*connection
	subject string
	stream  jetstream.Stream
	// info is the stream as it was on opening.
	info *jetstream.StreamInfo
}

func (b *broker) OpenSource(ctx context.Context, spec bridge.SourceSpec) (bridge.Source, error) {
	if spec.Selector != "" {
		return nil, bridge.ErrNoSelectors
	}
	if err := checkAddress(spec.Address, true); err != nil {
		return nil, err
	}
	return attach(ctx, b.endpoint, spec.Address, func(q *queue) (bridge.Source, error) { return openSource(ctx, q, spec) })
}

func (b *broker) OpenSink(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	if err := checkAddress(spec.Address, false); err != nil {
		return nil, err
	}
	return attach(ctx, b.endpoint, spec.Address, func(q *queue) (bridge.Sink, error) {
		if spec.Sender.IsZero() {
			return openSink(q, reporter, nil)
		}
		return openSettler(ctx, q, spec.Sender, b.roundOf(spec.Sender), reporter)
	})
}

// attach connects, finds the stream and calls open. It leaves nothing behind if
// any of them fails.
func attach[T any](ctx context.Context, endpoint bridge.Endpoint, address message.Address, open func(*queue) (T, error)) (attachment T, err error) {
	conn, err := connect(ctx, endpoint)
	if err != nil {
		return attachment, err
	}
	stream, err := conn.findStream(ctx, address.Name)
	if err == nil {
		attachment, err = open(&queue{connection: conn, subject: address.Name, stream: stream, info: stream.CachedInfo()})
	}
	if err != nil {
		err = conn.explain(err)
		conn.close()
	}
	return attachment, err
}
