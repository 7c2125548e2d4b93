package stomp

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/internal/prefetch"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

// A source acknowledges each message by itself, and never sends NACK, which on
// ActiveMQ dead-letters. STOMP has no prefetch limit in bytes, so the source
// stops reading the socket while its window is full.
type source struct {
	broker      *broker
	conn        *conn
	destination string
	spec        bridge.SourceSpec
	timeout     time.Duration
	brokerID    string
	// varies says that only a message's own header tells where it was sent.
	varies bool
	// unflushed says that there have been acks since the last flush.
	unflushed bool
	// measured is the receipt that Depth last asked for.
	measured <-chan struct{}
	// prefetch is how many messages the broker was asked to send ahead.
	prefetch int
	// arrived tells Receive to look again. acked tells the reader to, and closing to give up.
	arrived, acked wake.Signal
	closing        chan struct{}

	mu     sync.Mutex
	window *prefetch.Window[string]
	// sinceAck counts deliveries since the broker last had cause to look at its backlog.
	sinceAck int
	flushing bool
}

const (
	defaultWindow         = 1024
	defaultMaxMessageSize = 64 << 20
	// maxWindow is the largest prefetch that ActiveMQ takes.
	maxWindow = math.MaxInt16
)

// deliver runs on the connection's reader.
func (s *source) deliver(f *inbound) error {
	if f.command != frame.MESSAGE || s.browses() && f.endsBrowsing() {
		return nil
	}
	destination, wanted := s.destinationOf(f)
	if !wanted {
		s.conn.queue(frame.New(frame.ACK, frame.Id, f.ackID()))
		s.conn.flush()
		return nil
	}
	if s.spec.Shared && s.conn.dialect == activeMQ {
		// A virtual topic adds this on the way to the subscription's queue.
		f.headers = slices.DeleteFunc(f.headers, func(header wire.Header) bool { return header.Name == "original-destination" })
	}
	for s.isFull() {
		select {
		case <-s.acked:
		case <-s.closing:
			return nil
		case <-s.conn.unwritable:
			return errClosedByBroker
		}
	}
	delivery := s.conn.dialect.decode(f, s.destination, s.spec.AllowEmptyBody)
	delivery.Message.Destination = destination
	failures, _ := f.number(deliveryCountHeader, 32)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.window.Arrive(prefetch.Arrival[string]{Delivery: delivery, Handle: f.ackID(), Size: f.size, Failures: uint32(failures)})
	s.arrived.Raise()
	if s.sinceAck++; s.conn.dialect == activeMQ && s.sinceAck == activeMQPage && s.window.Held().Count < s.spec.Window && s.readsPages() {
		s.sinceAck = 0
		askForNextPage(s.conn, s.destination)
	}
	return nil
}

// destinationOf says where a message was sent, and whether the source asked for that. The
// header is believed only where it must be, as a JMS property of its name takes its place.
func (s *source) destinationOf(f *inbound) (destination message.Address, wanted bool) {
	if !s.varies {
		return s.spec.Address, true
	}
	destination = s.conn.dialect.parseDestination(f.header(frame.Destination))
	if s.spec.Address.Kind == message.Raw {
		return destination, true
	}
	matches, tooShort := matchTopic(s.spec.Address.Name, destination.Name)
	if isTopic := destination.Kind == message.Topic; !isTopic || !matches {
		return message.Address{}, !isTopic || !tooShort || s.conn.dialect != activeMQ
	}
	return destination, true
}

// browses reports whether the broker only shows the source its messages.
func (s *source) browses() bool {
	return s.spec.Peek && s.conn.dialect == activeMQ && strings.HasPrefix(s.destination, addressPrefixes[message.Queue])
}

func (s *source) readsPages() bool {
	return !s.browses() && !strings.HasPrefix(s.destination, addressPrefixes[message.Topic])
}

// ackID is what an ACK of the message must name.
func (f *inbound) ackID() string { return cmp.Or(f.header(frame.Ack), f.header(frame.MessageId)) }

func (s *source) isFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A flush's receipt comes behind all that the broker has sent.
	if s.flushing && (s.window.Held().Count < s.prefetch || s.window.CanStretch()) {
		return false
	}
	return !s.window.WantsMore()
}

// activeMQPage is how many messages ActiveMQ takes from a backlog at a time, by default.
const activeMQPage = 200

// askForNextPage fills the window while no acks are sent. ActiveMQ looks at its
// backlog only when something happens to the queue, and a consumer that comes
// and goes, and can take nothing, is such a thing.
func askForNextPage(c *conn, destination string) {
	c.queue(
		frame.New(frame.SUBSCRIBE, frame.Id, "page", frame.Destination, destination,
			frame.Ack, "client-individual", activeMQPrefetch, "0", "selector", "1=0"),
		frame.New(frame.UNSUBSCRIBE, frame.Id, "page"))
	c.flush()
}

func (s *source) Receive(ctx context.Context, batch []bridge.Delivery) ([]bridge.Delivery, error) {
	// What a broken connection has prefetched could not be acknowledged.
	for s.conn.broken() == nil {
		s.mu.Lock()
		if s.window.Wear.MarkIsWrong() {
			s.mu.Unlock()
			if err := s.correctMark(ctx); err != nil {
				return batch, cmp.Or(ctx.Err(), err)
			}
			continue
		}
		filled, waitsToSort := s.window.Deliver(batch), s.window.IsSorting() && s.window.Held().Count > 0
		s.mu.Unlock()
		if len(filled) > len(batch) {
			return filled, nil
		}
		var quiet <-chan time.Time
		if waitsToSort {
			// STOMP does not tell how many messages a queue has, so a pause must mean the end.
			quiet = time.After(quorumDelay + s.conn.roundTrip)
		}
		select {
		case <-s.arrived:
		case <-quiet:
			s.mu.Lock()
			s.window.Sort()
			s.mu.Unlock()
		case <-s.conn.done:
		case <-ctx.Done():
			return batch, ctx.Err()
		}
	}
	return batch, s.explain(s.conn.err)
}

func (s *source) Traits() bridge.SourceTraits {
	// ActiveMQ leaves the counting of deliveries to its Java client.
	traits := bridge.SourceTraits{
		BrokerID: s.brokerID, HidesGroups: s.conn.dialect == activeMQ,
		LimitsDeliveries: s.conn.dialect != activeMQ && (s.conn.dialect != rabbitMQ || s.spec.Address.Kind <= message.Queue),
	}
	if s.spec.Address.IsTemporary() {
		traits.ReplyAddress = s.spec.Address
	}
	return traits
}
