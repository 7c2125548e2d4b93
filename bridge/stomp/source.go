package stomp

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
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
	// ready has room for a whole window.
	ready chan bridge.Delivery
	// acked tells the reader to look again whether there is room, and closing to give up.
	acked, closing chan struct{}

	mu           sync.Mutex
	unacked      map[bridge.Tag]unacked
	unackedBytes int
	lastTag      bridge.Tag
	// sinceAck counts deliveries since the broker last had cause to look at its backlog.
	sinceAck int
	flushing bool
}

type unacked struct {
	id   string
	size int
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
		ready: make(chan bridge.Delivery, spec.Window), unacked: map[bridge.Tag]unacked{},
		acked: make(chan struct{}, 1), closing: make(chan struct{}),
	}
	if err := s.subscribe(ctx, b.lessonsFor(spec.Address).prefetchFor(spec.Window)); err != nil {
		close(s.closing)
		c.close()
		return nil, fmt.Errorf("subscribing to %s: %w", spec.Address, err)
	}
	return s, nil
}

const activeMQPrefetch = "activemq.prefetchSize"

func (s *source) subscribe(ctx context.Context, prefetch int) error {
	subscribe := frame.New(frame.SUBSCRIBE, frame.Id, "source", frame.Destination, s.destination, frame.Ack, "client-individual")
	switch s.conn.dialect {
	case activeMQ:
		subscribe.Header.Add(activeMQPrefetch, strconv.Itoa(prefetch))
	case rabbitMQ:
		subscribe.Header.Add("prefetch-count", strconv.Itoa(prefetch))
	case artemis:
		subscribe.Header.Add("consumer-window-size", strconv.Itoa(min(s.spec.WindowBytes, math.MaxInt32)))
		if s.destination != s.spec.Address.Name {
			subscribe.Header.Add("subscription-type", "ANYCAST")
		}
	}
	// Messages may come first and fill the window, and the receipt would then never be read.
	ctx, subscribed := context.WithCancel(ctx)
	defer subscribed()
	s.conn.setReceiver(func(f *inbound) error {
		s.conn.setReceiver(s.deliver)
		err := s.deliver(f)
		subscribed()
		return err
	})
	if err := s.conn.call(ctx, subscribe); err != nil && len(s.ready) == 0 {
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

	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastTag++
	delivery.Tag = s.lastTag
	s.unacked[delivery.Tag] = unacked{id: cmp.Or(f.header(frame.Ack), f.header(frame.MessageId)), size: f.size}
	s.unackedBytes += f.size
	s.ready <- delivery

	if s.sinceAck++; s.conn.dialect == activeMQ && s.sinceAck == activeMQPage && len(s.unacked) < s.spec.Window {
		s.sinceAck = 0
		s.askForNextPage()
	}
	return nil
}

func (s *source) isFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.unacked) >= s.spec.Window || s.unackedBytes >= s.spec.WindowBytes && !s.flushing
}

// activeMQPage is how many messages ActiveMQ takes from a backlog at a time, by default.
const activeMQPage = 200

// askForNextPage fills the window while no acks are sent. ActiveMQ looks at its
// backlog only when something happens to the queue, and a consumer that comes
// and goes, and can take nothing, is such a thing.
func (s *source) askForNextPage() {
	s.conn.queue(
		frame.New(frame.SUBSCRIBE, frame.Id, "page", frame.Destination, s.destination,
			frame.Ack, "client-individual", activeMQPrefetch, "0", "selector", "1=0"),
		frame.New(frame.UNSUBSCRIBE, frame.Id, "page"))
	s.conn.flush()
}

func (s *source) Receive(ctx context.Context, batch []bridge.Delivery) ([]bridge.Delivery, error) {
	// What a broken connection has prefetched could not be acknowledged.
	if err := s.conn.broken(); err != nil {
		return batch, err
	}
	select {
	case delivery := <-s.ready:
		batch = append(batch, delivery)
	case <-s.conn.done:
		return batch, s.conn.err
	case <-ctx.Done():
		return batch, ctx.Err()
	}
	for len(batch) < cap(batch) && len(s.ready) > 0 {
		batch = append(batch, <-s.ready)
	}
	return batch, nil
}

func (s *source) Ack(tags []bridge.Tag) error {
	if err := s.conn.broken(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.conn.flush()
	defer signal(s.acked)
	ack := frame.New(frame.ACK, frame.Id, "")
	for _, tag := range tags {
		delivered, found := s.unacked[tag]
		if !found {
			return fmt.Errorf("delivery %d is not waiting for an ack", tag)
		}
		delete(s.unacked, tag)
		s.unackedBytes -= delivered.size
		s.sinceAck, s.unflushed = 0, true
		ack.Header.Set(frame.Id, delivered.id)
		s.conn.queue(ack)
	}
	return nil
}

func (s *source) Flush(ctx context.Context) error {
	if !s.unflushed {
		return nil
	}
	s.setFlushing(true)
	defer s.setFlushing(false)
	if err := s.followAcks(ctx); err != nil {
		s.conn.socket.Close()
		return fmt.Errorf("the broker may not have the last acks: %w", err)
	}
	s.unflushed = false
	return nil
}

func (s *source) setFlushing(flushing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushing = flushing
	signal(s.acked)
}

// landingTime is how long RabbitMQ gets to pass acks on to a quorum queue. It holds
// them back while the queue is busy, drops them on closing, and confirms none.
const landingTime = 250 * time.Millisecond

func (s *source) followAcks(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout+landingTime)
	defer cancel()
	err := s.conn.call(ctx, frame.New(frame.BEGIN, frame.Transaction, "flush"), frame.New(frame.ABORT, frame.Transaction, "flush"))
	if err != nil || !s.mayBeQuorum() {
		return err
	}
	landed, cancel := context.WithTimeout(context.Background(), landingTime)
	defer cancel()
	return s.conn.await(ctx, landed.Done())
}

func (s *source) mayBeQuorum() bool {
	return s.conn.dialect == rabbitMQ && strings.HasPrefix(s.destination, "/amq/queue/")
}

func (s *source) Close(ctx context.Context) error {
	close(s.closing)
	if err := s.Flush(ctx); err != nil {
		s.conn.close()
		return err
	}
	// No UNSUBSCRIBE: after one, a quorum queue gives the next reader newer messages first.
	return s.conn.disconnect(ctx)
}

func (s *source) Traits() bridge.SourceTraits {
	// ActiveMQ leaves the counting of deliveries to its Java client.
	return bridge.SourceTraits{HidesGroups: s.conn.dialect == activeMQ, LimitsDeliveries: s.conn.dialect != activeMQ}
}
