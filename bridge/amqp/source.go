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

type source struct {
	conn     *lease
	session  *amqp.Session
	receiver *amqp.Receiver
	address  message.Address
	// wildcard says that the address is a pattern of topics.
	wildcard bool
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
	// partial is the bytes read since a message last arrived, if the source is alone.
	partial int
	// inTransit is the bytes read and not yet in the window, if it shares.
	inTransit int
	// excess is how far the source is over its share of a shared connection.
	excess int
	// flushing says that an answer is awaited, so reading must go on, and no credit be given.
	flushing bool
	// gone says that the source has left its connection.
	gone bool
	err  error
}

func (s *source) Traits() bridge.SourceTraits { return s.traits }

// update changes the window, and acts on what follows from that.
func (s *source) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.countExcess()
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

// admit bounds what the socket of a source that is alone reads: while the window overflows, and in one message.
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

// admitShared is admit where neighbours must not wait. Only credit holds the broker
// back, so a run of messages far larger than the last ones can end the connection.
func (s *source) admitShared(bytes int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inTransit += bytes
	if s.countExcess(); s.excess == 0 || s.conn.shared.excess.Load() <= oversizeAllowance {
		return nil
	}
	s.conn.banish()
	return fmt.Errorf("%v sent far more bytes than its window over a shared connection, and will get one of its own", s.address)
}

// countExcess counts what is beyond one message and the most that sorting may hold.
func (s *source) countExcess() {
	const windows = 4
	if s.conn.shared == nil {
		return
	}
	var excess int
	if over := s.window.Held().Bytes + s.inTransit - s.maxSize; over/windows > s.window.Limit().Bytes && !s.gone {
		excess = over - windows*s.window.Limit().Bytes
	}
	if excess != s.excess {
		s.conn.shared.excess.Add(int64(excess - s.excess))
		s.excess = excess
	}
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
				s.inTransit = max(s.inTransit-next.Size, 0)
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
	if a.Message, a.Failures, a.Unreadable = s.conn.decode(encoded); a.Message != nil {
		a.Message.Destination = s.destinationOf(a.Message)
	}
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
