package amqp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// maxUnconfirmed is how many sends may await their outcome before Send waits.
const maxUnconfirmed = 4096

type sink struct {
	conn    *sharedConnection
	session *amqp.Session
	link    link
	address message.Address
	traits  bridge.SinkTraits
	// maxSize is the broker's limit on an encoded message, or zero.
	maxSize  uint64
	encoder  *encoder
	reporter bridge.Reporter
	// watcher waits for the link to end, and reports that.
	watcher sync.WaitGroup

	// pending has the sends from the delivery ID oldest on. The link's mutex guards both.
	pending []pendingSend
	oldest  uint32
}

func (b *broker) OpenSink(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	ctx, cancel := b.opening(ctx)
	defer cancel()
	c, err := b.joinConnection(ctx, &b.sinks)
	if err != nil {
		return nil, err
	}
	s := &sink{conn: c, reporter: reporter}
	if err := s.attach(ctx, b, spec); err != nil {
		s.link.end(err)
		c.leave(s.session)
		return nil, err
	}
	s.watcher.Go(s.watch)
	if !spec.Sender.IsZero() {
		return settler{s, b.endpoint.DuplicateWindow}, nil
	}
	return s, nil
}

func (s *sink) attach(ctx context.Context, b *broker, spec bridge.SinkSpec) error {
	c := s.conn.connection
	keyPlace, err := b.keyPlace(c.dialect)
	if err != nil && !spec.Sender.IsZero() {
		return err
	}
	address, err := locate(ctx, c, spec.Address, b.endpoint.Create)
	if err != nil {
		return err
	}
	if address.Kind == message.Topic {
		if err := c.checkTopic(address.Name, false); err != nil {
			return fmt.Errorf("%v: %w: %w", address, bridge.ErrBadAddress, err)
		}
		if s.traits.BrokerID, err = b.identify(ctx, c); err != nil {
			return err
		}
	}
	s.traits.Delays = c.offers(delayedDelivery)
	s.encoder = newEncoder(c.dialect, address)
	s.encoder.keyPlace = keyPlace
	s.address, s.link.sender = address, s
	options := &amqp.SenderOptions{Name: rand.Text(), TargetCapabilities: capabilities(address)}
	defer s.link.expect(c.socket, options.Name)()
	var sender *amqp.Sender
	if s.session, err = c.NewSession(ctx, nil); err == nil {
		sender, err = s.session.NewSender(ctx, c.spell(address), options)
	}
	if condition(err) == amqp.ErrCondUnauthorizedAccess { // the login has worked, so it is this address alone
		return fmt.Errorf("%v %w for this user: %w", address, bridge.ErrBadAddress, explain(err))
	}
	if err != nil {
		return fmt.Errorf("attaching to %v: %w", address, explain(err))
	}
	s.maxSize = sender.MaxMessageSize()
	return nil
}

func (s *sink) Traits() bridge.SinkTraits { return s.traits }

func (s *sink) brokenBy(err error) error {
	return fmt.Errorf("sending to %v: %w", s.address, explain(err))
}

func (s *sink) watch() {
	select {
	case <-s.link.ended:
	case <-s.conn.Done():
		s.link.end(cmp.Or(s.conn.Err(), errors.New("the connection is closed")))
	}
	s.blame(s.link.err)
	s.reporter.Broken(s.brokenBy(s.link.err))
}

func (s *sink) Send(ctx context.Context, batch []bridge.Envelope) error {
	defer s.conn.socket.flush()
	s.link.setSending(true)
	defer s.link.setSending(false)
	for _, envelope := range batch {
		encoded, err := s.encoder.marshal(envelope.Message, envelope.Key)
		size := sizeOf(encoded[:])
		if err == nil && s.maxSize != 0 && uint64(size) > s.maxSize {
			err = fmt.Errorf("the message takes %d bytes, and the broker's limit on size is %d", size, s.maxSize)
		}
		if err != nil {
			s.reporter.Report(bridge.Result{Ref: envelope.Ref, Outcome: bridge.Refused, Reason: err})
		} else if err := s.transmit(ctx, pendingSend{ref: envelope.Ref, size: size}, encoded); err != nil {
			return cmp.Or(ctx.Err(), s.brokenBy(err))
		}
	}
	return nil
}

// transmit queues a message's frames, as the socket and the broker have room.
func (s *sink) transmit(ctx context.Context, send pendingSend, rest payload) error {
	l := &s.link
	for started, more := false, true; more; started = true {
		if err := s.lockWithRoom(ctx, !started); err != nil {
			return err
		}
		if !started {
			// A broker may count a delivery from its first frame, and its count must never be ahead.
			s.pending = append(s.pending, send)
			l.deliveries++
			l.credit--
		}
		part := rest.cut(s.conn.maxFrameSize - transferOverhead)
		more = sizeOf(rest[:]) > 0
		// On a session with one link, a delivery's ID is the count of those before it.
		err := l.writeTransfer(s.oldest+uint32(len(s.pending))-1, more, part[:]...)
		if !more {
			l.returnCredit()
		}
		l.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// lockWithRoom takes the link's mutex once a frame may go, unless it fails.
func (s *sink) lockWithRoom(ctx context.Context, startsMessage bool) error {
	l := &s.link
	l.socket.awaitRoom()
	for {
		l.mu.Lock()
		if l.err == nil && l.window > 0 && (!startsMessage || l.credit > 0 && len(s.pending) < maxUnconfirmed) {
			return nil
		}
		l.mu.Unlock()
		l.socket.flush()
		select {
		case <-l.flowed:
		case <-l.ended:
			return l.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *sink) Close() error {
	s.link.end(net.ErrClosed)
	s.watcher.Wait()
	s.conn.leave(s.session)
	return nil
}
