package stomp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/internal/prefetch"
)

// A source acknowledges each message by itself, and never sends NACK, which on
// ActiveMQ dead-letters. STOMP has no prefetch limit in bytes, so the source
// stops reading the socket while its window is full.
type source struct {
	conn        *conn
	destination string
	spec        bridge.SourceSpec
	timeout     time.Duration
	// unflushed says that there have been acks since the last flush.
	unflushed bool
	// prefetch is how many messages the broker was asked to send ahead.
	prefetch int
	// arrived tells Receive to look again. acked tells the reader to, and closing to give up.
	arrived, acked, closing chan struct{}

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

func (b *broker) OpenSource(ctx context.Context, spec bridge.SourceSpec) (bridge.Source, error) {
	spec.Window = min(cmp.Or(spec.Window, defaultWindow), maxWindow)
	spec.MaxMessageSize = cmp.Or(spec.MaxMessageSize, defaultMaxMessageSize)
	spec.WindowBytes = cmp.Or(spec.WindowBytes, defaultMaxMessageSize)
	c, destination, err := b.attachFenced(ctx, spec)
	if err != nil {
		return nil, err
	}
	s := &source{
		conn: c, destination: destination, spec: spec, timeout: b.endpoint.SilenceLimit(),
		prefetch: b.lessonsFor(spec.Address).prefetchFor(spec.Window),
		window:   prefetch.NewWindow[string](prefetch.Load{Count: spec.Window, Bytes: spec.WindowBytes}),
		arrived:  make(chan struct{}, 1), acked: make(chan struct{}, 1), closing: make(chan struct{}),
	}
	if err := s.subscribe(ctx); err != nil {
		close(s.closing)
		c.close()
		return nil, fmt.Errorf("subscribing to %s: %w", spec.Address, err)
	}
	return s, nil
}

const activeMQPrefetch = "activemq.prefetchSize"

func (s *source) subscribe(ctx context.Context) error {
	if s.spec.Selector != "" && s.conn.dialect != activeMQ && s.conn.dialect != artemis {
		return bridge.ErrNoSelectors
	}
	if s.mayBeQuorum() {
		s.window.SortFirst(uint64(s.prefetch))
		// The lock can be free a moment before the queue has its holder's messages back.
		if err := s.outwaitQuorumQueue(ctx); err != nil {
			return err
		}
	}
	subscribe := frame.New(frame.SUBSCRIBE, frame.Id, "source", frame.Destination, s.destination, frame.Ack, "client-individual")
	if s.spec.Selector != "" {
		subscribe.Header.Add("selector", s.spec.Selector)
	}
	switch s.conn.dialect {
	case activeMQ:
		subscribe.Header.Add(activeMQPrefetch, strconv.Itoa(s.prefetch))
	case rabbitMQ:
		subscribe.Header.Add("prefetch-count", strconv.Itoa(s.prefetch))
	case artemis:
		subscribe.Header.Add("consumer-window-size", strconv.Itoa(min(s.spec.WindowBytes, math.MaxInt32)))
		if s.destination != s.spec.Address.Name {
			subscribe.Header.Add("subscription-type", "ANYCAST")
		}
	}
	// Messages may come first and fill the window, and the receipt would then never be read.
	errDelivering := errors.New("the broker delivers")
	ctx, subscribed := context.WithCancelCause(ctx)
	defer subscribed(nil)
	s.conn.setReceiver(func(f *inbound) error {
		s.conn.setReceiver(s.deliver)
		err := s.deliver(f)
		subscribed(errDelivering)
		return err
	})
	if err := s.conn.call(ctx, subscribe); !errors.Is(err, errDelivering) {
		return err
	}
	return nil
}

// deliver runs on the connection's reader.
func (s *source) deliver(f *inbound) error {
	if f.command != frame.MESSAGE {
		return nil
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
	failures, _ := f.number(deliveryCountHeader, 32)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.window.Arrive(prefetch.Arrival[string]{Delivery: delivery, Handle: f.ackID(), Size: f.size, Failures: uint32(failures)})
	signal(s.arrived)
	if s.sinceAck++; s.conn.dialect == activeMQ && s.sinceAck == activeMQPage && s.window.Held().Count < s.spec.Window {
		s.sinceAck = 0
		askForNextPage(s.conn, s.destination)
	}
	return nil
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
	return batch, s.conn.err
}

func (s *source) Traits() bridge.SourceTraits {
	// ActiveMQ leaves the counting of deliveries to its Java client.
	return bridge.SourceTraits{HidesGroups: s.conn.dialect == activeMQ, LimitsDeliveries: s.conn.dialect != activeMQ}
}
