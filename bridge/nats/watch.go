package nats

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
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
	apart := s.endpoint.SilenceLimit() / 4
	interval := apart
	if isReplicated(s.info.Cluster) {
		interval = min(apart, leaderCheck)
	}
	previous, changed := ledger{}, time.Now()
	for {
		if err := wake.After(s.life, interval); err != nil {
			return err
		}
		before := s.lastDelivery()
		state, err := s.state(s.life)
		if errors.Is(err, errUnanswered) && s.lastDelivery() != before {
			continue // the answer is behind deliveries, on a slow link between servers
		}
		if err != nil {
			return err
		}
		switch current := s.ledger(state); {
		case current != previous:
			previous, changed = current, time.Now()
		case current.problem() != "" && time.Since(changed) >= apart:
			return fmt.Errorf("%s %s", s.consumer, current.problem())
		}
	}
}

func (s *source) lastDelivery() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.puller.lastDelivery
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

// watchedSink breaks when its stream loses its leader, who takes the sends in flight with it.
type watchedSink struct {
	bridge.Sink
	hasSent atomic.Bool
	watcher sync.WaitGroup
}

func watchLeader(q *queue, sink bridge.Sink) bridge.Sink {
	s := &watchedSink{Sink: sink}
	s.watcher.Go(func() { q.fail(s.watch(q)) })
	return s
}

func (s *watchedSink) Send(ctx context.Context, batch []bridge.Envelope) error {
	s.hasSent.Store(true)
	return s.Sink.Send(ctx, batch)
}

func (s *watchedSink) Close() error {
	defer s.watcher.Wait()
	return s.Sink.Close()
}

// watch leaves the server alone while the sink is idle.
func (s *watchedSink) watch(q *queue) error {
	var sent time.Time
	for opened := termOf(q.info.Cluster); ; {
		if err := wake.After(q.life, leaderCheck); err != nil {
			return err
		}
		if s.hasSent.Swap(false) {
			sent = time.Now()
		}
		// By then a leader that was cut off at the last send shows it.
		if time.Since(sent) > 2*leaderPatience {
			continue
		}
		info, err := q.current(q.life)
		if err != nil {
			return err
		}
		if err := opened.check(info.Cluster); err != nil {
			return fmt.Errorf("stream %q %w", info.Config.Name, err)
		}
	}
}
