package amqp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

type source struct {
	conn     *lease
	session  *amqp.Session
	receiver *amqp.Receiver
	link     link
	address  message.Address
	// wildcard says that the address is a pattern of topics.
	wildcard bool
	maxSize  int
	quorum   bool
	traits   bridge.SourceTraits
	// unflushed says that there have been acks since the last flush.
	unflushed bool

	// incoming is the socket's reader's.
	incoming incoming
	// workers wait for the link to end, or for the broker to answer.
	workers sync.WaitGroup
	// wake tells Receive to look again, and drained tells the socket's reader.
	wake    wake.Signal
	drained sync.Cond

	mu     sync.Mutex
	window window
	// partial is the bytes read of the incoming message.
	partial int
	// quietSince is when messages last came, during a sort.
	quietSince time.Time
	// excess is how far the source is over its share of a shared connection.
	excess int
	// flushing says that an answer is awaited, so reading must go on, and no credit be given.
	flushing bool
	// marking says that an answer about the mark of worn messages is awaited, so reading must go on.
	marking bool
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
	if s.window.grant() > 0 {
		s.link.mu.Lock()
		defer s.link.mu.Unlock()
		s.link.credit = int64(s.window.credit)
		_ = s.link.writeFlow() // watch learns why it fails
	}
}

func (s *source) notify() {
	s.drained.Signal()
	s.wake.Raise()
}

func (s *source) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = fmt.Errorf("reading %v: %w", s.address, explain(err))
	}
	s.notify()
}

// watch returns why the link has ended. Meanwhile it ends a sort for which nothing more
// comes: the messages that were counted have expired, or gone to another consumer.
func (s *source) watch(patience time.Duration) error {
	for {
		ctx, cancel := context.Background(), func() {}
		s.update(func() {
			if time.Since(s.quietSince) >= patience {
				s.window.Sort()
			}
			if s.window.IsSorting() {
				ctx, cancel = context.WithDeadline(ctx, s.quietSince.Add(patience))
			}
		})
		_, err := s.receiver.Receive(ctx, nil) // go-amqp is given no message
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

func (s *source) Receive(ctx context.Context, batch []bridge.Delivery) ([]bridge.Delivery, error) {
	for {
		s.mu.Lock()
		err, filled, markIsWrong := s.err, batch, s.window.Wear.MarkIsWrong()
		if err == nil && !markIsWrong {
			filled = s.window.Deliver(batch)
		}
		s.mu.Unlock()
		if err != nil || len(filled) > len(batch) {
			return filled, err
		}
		if markIsWrong {
			if err := s.correctMark(ctx); err != nil && ctx.Err() == nil {
				s.fail(err)
			}
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return batch, ctx.Err()
		}
	}
}
