package nats

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ledger is the source's count of deliveries and of missing acks, beside the server's.
type ledger struct {
	delivered, serverDelivered uint64
	unacked, serverUnacked     int
	lostPull                   bool
}

// watch finds what no delivery would show: a consumer that went while no pull was
// open, or a last delivery, an ack or a pull that was lost, as can happen within a
// cluster. Messages in flight also make the two sides differ, so a difference
// counts only if nothing has moved between two looks.
func (s *source) watch() error {
	ticker := time.NewTicker(s.endpoint.SilenceLimit() / 4)
	defer ticker.Stop()
	var previous ledger
	for {
		select {
		case <-ticker.C:
		case <-s.life.Done():
			return context.Cause(s.life)
		}
		state, err := s.state(s.life)
		if err != nil {
			return err
		}
		current := s.ledger(state)
		if problem := current.problem(); problem != "" && current == previous {
			return fmt.Errorf("%s %s", s.consumer, problem)
		}
		previous = current
	}
}

// ledger is blank while arrivals wait for Receive, since they are not counted yet.
func (s *source) ledger(state *jetstream.ConsumerInfo) ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.puller.arrivals) > 0 {
		return ledger{}
	}
	if s.sharedByReaders { // the server's counts are of all readers
		return ledger{lostPull: s.puller.hasLostPull()}
	}
	return ledger{
		delivered: s.puller.lastDelivery, serverDelivered: state.Delivered.Consumer,
		unacked: len(s.unacked), serverUnacked: state.NumAckPending, lostPull: s.puller.hasLostPull(),
	}
}

func (l ledger) problem() string {
	switch {
	case l.delivered != l.serverDelivered:
		return "was reset, or made deliveries that did not come here"
	case l.serverUnacked > l.unacked:
		return "did not get every ack"
	case l.lostPull:
		return "did not answer a pull"
	}
	return ""
}
