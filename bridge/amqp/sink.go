package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// maxUnconfirmed is how many sends may await their outcome before Send waits.
const maxUnconfirmed = 4096

type sink struct {
	conn     *sharedConnection
	session  *amqp.Session
	traits   bridge.SinkTraits
	sender   *amqp.Sender
	encoder  *encoder
	reporter bridge.Reporter

	// unconfirmed holds pointers, so that an idle sink is small.
	unconfirmed chan *pendingSend
	// confirmer reports outcomes, in the order of the sends, until the link ends.
	confirmer sync.WaitGroup
	ended     chan struct{}
	stop      context.CancelFunc
}

// pendingSend is a send that awaits its outcome.
type pendingSend struct {
	ref     uint64
	size    int
	receipt amqp.SendReceipt
	// err is set, and receipt is not, if the link ended during the send.
	err error
}

func (b *broker) OpenSink(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	ctx, cancel := b.opening(ctx)
	defer cancel()
	c, err := b.joinConnection(ctx, &b.sinks)
	if err != nil {
		return nil, err
	}
	s := &sink{conn: c, reporter: reporter, ended: make(chan struct{})}
	if err := s.attach(ctx, b, spec); err != nil {
		c.leave(s.session)
		return nil, err
	}
	s.unconfirmed = make(chan *pendingSend, maxUnconfirmed)
	var running context.Context
	running, s.stop = context.WithCancel(context.Background())
	s.confirmer.Go(func() {
		err := s.confirm(running)
		close(s.ended)
		s.reporter.Broken(s.brokenBy(err))
	})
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
	if s.session, err = c.NewSession(ctx, nil); err == nil {
		s.sender, err = s.session.NewSender(ctx, c.spell(address), &amqp.SenderOptions{TargetCapabilities: capabilities(address)})
	}
	if condition(err) == amqp.ErrCondUnauthorizedAccess { // the login has worked, so it is this address alone
		return fmt.Errorf("%v %w for this user: %w", address, bridge.ErrBadAddress, explain(err))
	}
	if err != nil {
		return fmt.Errorf("attaching to %v: %w", address, explain(err))
	}
	return nil
}

func (s *sink) Traits() bridge.SinkTraits { return s.traits }

func (s *sink) brokenBy(err error) error {
	return fmt.Errorf("sending to %v: %w", s.encoder.to, explain(err))
}

func (s *sink) Send(ctx context.Context, batch []bridge.Envelope) error {
	for _, envelope := range batch {
		sent := &pendingSend{ref: envelope.Ref, size: envelope.Message.Size()}
		encoded, err := s.encoder.encode(envelope.Message, envelope.Key)
		if err == nil {
			// Sender.Send would take "released" for success, and wait for each outcome.
			sent.receipt, err = s.sender.SendWithReceipt(ctx, encoded, nil)
		}
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return ctx.Err()
		case endsLink(err):
			sent.err = err
		default:
			// Nothing was sent: the message is over the link's size limit, or has no encoding.
			s.reporter.Report(bridge.Result{Ref: sent.ref, Outcome: bridge.Refused, Reason: explain(err)})
			continue
		}
		select {
		case s.unconfirmed <- sent:
		case <-s.ended:
			return s.brokenBy(cmp.Or(sent.err, errors.New("the link has ended")))
		case <-ctx.Done():
			return ctx.Err()
		}
		if sent.err != nil {
			return s.brokenBy(sent.err)
		}
	}
	return nil
}

func endsLink(err error) bool {
	return errors.As(err, new(*amqp.LinkError)) || errors.As(err, new(*amqp.SessionError)) || errors.As(err, new(*amqp.ConnError))
}

func (s *sink) confirm(ctx context.Context) error {
	for {
		select {
		case sent := <-s.unconfirmed:
			var state amqp.DeliveryState
			err := sent.err
			if err == nil {
				state, err = sent.receipt.Wait(ctx)
			}
			if err != nil {
				s.blame(sent, err)
				return err
			}
			outcome, reason := s.outcomeOf(state)
			if reason != nil {
				reason = fmt.Errorf("%v: %w", s.encoder.to, reason)
			}
			s.reporter.Report(bridge.Result{Ref: sent.ref, Outcome: outcome, Reason: reason})
		case <-ctx.Done():
			return net.ErrClosed
		case <-s.conn.Done():
			return cmp.Or(s.conn.Err(), errors.New("the connection is closed"))
		}
	}
}

// blame refuses the message that made the broker end the link, if that can be
// told. Otherwise it would be sent again and again.
func (s *sink) blame(oldest *pendingSend, err error) {
	suspects := []*pendingSend{oldest}
	for len(s.unconfirmed) > 0 {
		suspects = append(suspects, <-s.unconfirmed)
	}
	if cause := condition(err); cause == amqp.ErrCondMessageSizeExceeded || faultOfMessage(cause) && len(suspects) == 1 {
		largest := slices.MaxFunc(suspects, func(a, b *pendingSend) int { return a.size - b.size })
		s.reporter.Report(bridge.Result{Ref: largest.ref, Outcome: bridge.Refused, Reason: explain(err)})
	}
}

func faultOfMessage(cause amqp.ErrCond) bool {
	return cause == amqp.ErrCondMessageSizeExceeded || cause == amqp.ErrCondDecodeError || cause == amqp.ErrCondInvalidField
}

func (s *sink) outcomeOf(state amqp.DeliveryState) (bridge.Outcome, error) {
	// RabbitMQ releases a message only if it has no queue to put it on.
	if _, released := state.(*amqp.StateReleased); released && s.conn.rabbit {
		switch to := s.encoder.to; {
		case to.Kind == message.Topic:
			return bridge.Accepted, nil
		case to.IsTemporary():
			return bridge.TryLater, fmt.Errorf("it %w any more", bridge.ErrMissing)
		}
	}
	switch state := state.(type) {
	case *amqp.StateAccepted:
		return bridge.Accepted, nil
	case *amqp.StateReleased, *amqp.StateModified:
		return bridge.TryLater, errors.New("the broker handed the message back, as it does when no queue is there to take it")
	case *amqp.StateRejected:
		switch {
		case state.Error == nil && s.conn.rabbit:
			return bridge.TryLater, errors.New("the queue is full or unavailable")
		case state.Error == nil:
			return bridge.Refused, errors.New("the broker rejected the message and gave no reason")
		case faultOfMessage(state.Error.Condition):
			return bridge.Refused, explain(state.Error)
		default:
			return bridge.TryLater, explain(state.Error)
		}
	default:
		return bridge.Unknown, errors.New("the broker settled the message with no outcome")
	}
}

func (s *sink) Close() error {
	s.stop()
	s.confirmer.Wait()
	s.conn.leave(s.session)
	return nil
}
