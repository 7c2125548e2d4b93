package amqp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// oversizeAllowance is how far a message may exceed the size limit and still be
// delivered, so that it can be dead-lettered. A larger one breaks the source.
const oversizeAllowance = 64 << 20

// The filter by which Qpid JMS passes on a selector.
const (
	selectorFilter     = "jms-selector"
	selectorDescriptor = 0x0000468C00000004
)

type source struct {
	conn     *connection
	session  *amqp.Session
	receiver *amqp.Receiver
	address  message.Address
	maxSize  int
	quorum   bool
	traits   bridge.SourceTraits
	// unflushed says that there have been acks since the last flush.
	unflushed bool

	// pump moves messages from go-amqp's queue, which has no bound, into the window.
	pump sync.WaitGroup
	// wake tells Receive to look again, and drained tells the socket's reader.
	wake    chan struct{}
	drained sync.Cond

	mu     sync.Mutex
	window window
	// partial is the bytes read since a message last arrived.
	partial int
	// flushing says that an answer is awaited, so reading must go on, and no credit be given.
	flushing bool
	err      error
}

func (b *broker) OpenSource(ctx context.Context, spec bridge.SourceSpec) (bridge.Source, error) {
	return open(ctx, b, func(ctx context.Context, c *connection) (bridge.Source, error) {
		address, _, err := b.locate(ctx, c, spec.Address)
		if err != nil {
			return nil, err
		}
		s := &source{
			conn: c, address: address, maxSize: spec.MaxMessageSize, wake: make(chan struct{}, 1),
			window: newWindow(spec.Window, spec.WindowBytes),
		}
		s.drained.L = &s.mu
		if err = s.takeOver(ctx, b, spec); err == nil {
			err = s.attach(ctx, spec.Selector)
		}
		if err != nil {
			s.fail(err)
			return nil, s.err
		}
		s.pump.Go(func() { s.fail(s.receiveAll(b.endpoint.SilenceLimit())) })
		return s, nil
	})
}

func (s *source) takeOver(ctx context.Context, b *broker, spec bridge.SourceSpec) error {
	if !s.conn.rabbit {
		s.traits.LimitsDeliveries = true
		return b.outwait(s.conn, spec.LostAt)
	}
	if s.address.Kind != message.Queue {
		return errors.New("an exchange cannot be read: bind a queue to it, and read that")
	}
	state, err := b.takeOverRabbit(ctx, s.conn, s.address.Name, spec)
	switch state.Type {
	case "stream":
		return errors.New("it is a stream, which keeps no reader's place, so messages would be missed: use a classic or quorum queue")
	case "quorum":
		s.quorum = true
		s.traits.LimitsDeliveries = fmt.Sprint(state.Arguments["x-delivery-limit"]) != "-1"
		if state.Consumers == 0 {
			s.window.SortFirst(state.Ready)
		}
	}
	return err
}

func (s *source) attach(ctx context.Context, selector string) (err error) {
	s.conn.socket.frames.wrap.Store(true)
	s.conn.socket.admit.Store(new(s.admit))
	if s.session, err = s.conn.NewSession(ctx, nil); err != nil {
		return err
	}
	options := &amqp.ReceiverOptions{
		Credit:                    -1, // the window gives it
		SourceCapabilities:        capabilities(s.address),
		RequestedSenderSettleMode: amqp.SenderSettleModeUnsettled.Ptr(),
	}
	if selector != "" {
		options.Filters = []amqp.LinkFilter{amqp.NewLinkFilter(selectorFilter, selectorDescriptor, selector)}
	}
	if s.receiver, err = s.session.NewReceiver(ctx, s.conn.spell(s.address), options); err != nil {
		return err
	}
	// A broker repeats the filters that it applies. It has had no credit yet.
	if selector != "" && s.receiver.LinkSourceFilterValue(selectorFilter) == nil {
		return bridge.ErrNoSelectors
	}
	s.update(func() {})
	return nil
}

func (s *source) Traits() bridge.SourceTraits { return s.traits }

// update changes the window, and acts on what follows from that.
func (s *source) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.notify()
	if s.err != nil || s.flushing {
		return
	}
	if credit := s.window.grant(); credit > 0 {
		_ = s.receiver.IssueCredit(uint32(credit)) // fails only during a flush
	}
}

func (s *source) notify() {
	s.drained.Signal()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *source) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = fmt.Errorf("reading %v: %w", s.address, explain(err))
	}
	s.notify()
}

// admit bounds what the socket reads: while the window overflows, and in one message.
func (s *source) admit(bytes int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && !s.flushing && s.window.overflowing() {
		s.drained.Wait()
	}
	if s.partial += bytes; s.partial-oversizeAllowance > s.maxSize {
		return fmt.Errorf("the next message is far over the limit of %d bytes: raise max_message_size, or remove the message", s.maxSize)
	}
	return nil
}

func (s *source) receiveAll(patience time.Duration) error {
	for sorting := s.window.IsSorting(); ; {
		ctx, cancel := context.Background(), func() {}
		if sorting {
			ctx, cancel = context.WithTimeout(ctx, patience)
		}
		handle, err := s.receiver.Receive(ctx, nil)
		cancel()
		switch {
		case err == nil:
			next := s.decode(handle)
			s.update(func() {
				// Once the source is closing, all that still comes counts against one bound.
				if s.err == nil {
					s.partial = 0
					s.window.arrive(next)
				}
				sorting = s.window.IsSorting()
			})
		case errors.Is(err, context.DeadlineExceeded):
			// The messages that were counted have expired, or gone to another consumer.
			s.update(s.window.Sort)
			sorting = false
		default:
			return err
		}
	}
}

func (s *source) decode(handle *amqp.Message) arrival {
	encoded := handle.GetData()
	if len(handle.Data) > 1 {
		encoded = bytes.Join(handle.Data, nil)
	}
	handle.Data = nil

	a := arrival{Handle: handle, Size: len(encoded)}
	a.Message, a.Failures, a.Unreadable = s.conn.decode(encoded)
	return a
}

func (s *source) Receive(ctx context.Context, batch []bridge.Delivery) ([]bridge.Delivery, error) {
	for {
		s.mu.Lock()
		err, filled := s.err, batch
		if err == nil {
			filled = s.window.Deliver(batch)
		}
		s.mu.Unlock()
		if err != nil || len(filled) > len(batch) {
			return filled, err
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return batch, ctx.Err()
		}
	}
}
