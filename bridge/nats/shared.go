package nats

import (
	"context"
	"errors"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// The readers of a shared subscription pull from one consumer. None can tell what
// a dead one held, so the server redelivers on a timer, which the living keep resetting.
const (
	sharedAckWait = 30 * time.Second
	// sharedAckPending is for all readers together. Each keeps to its own window.
	sharedAckPending = 1 << 20

	stillWorking = "+WPI"
	giveToOthers = "-NAK"
)

func (s *source) keepAlive() error {
	for {
		if err := wake.After(s.life, sharedAckWait/4); err != nil {
			return err
		}
		if err := s.tellOfUnacked(stillWorking); err != nil {
			return err
		}
	}
}

func (s *source) tellOfUnacked(word string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, receipt := range s.unacked {
		if err := s.core.Publish(receipt.subject, []byte(word)); err != nil {
			return s.explain(err)
		}
	}
	return nil
}

// handBack gives the other readers what this one holds, without waiting for the timer.
func (s *source) handBack(ctx context.Context) error {
	defer s.abortWith(ctx)()
	// The pulls end first, or they would get it all again.
	if err := errors.Join(s.puller.pulls[0].subscription.Drain(), s.puller.pulls[1].subscription.Drain(), s.flush(s.life)); err != nil {
		return s.explain(err)
	}
	s.mu.Lock()
	for len(s.puller.arrivals) > 0 {
		if d, err := s.puller.accept(<-s.puller.arrivals); err == nil {
			s.admit(d)
		}
	}
	s.mu.Unlock()
	if err := s.tellOfUnacked(giveToOthers); err != nil {
		return err
	}
	return s.flush(s.life)
}
