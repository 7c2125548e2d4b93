package stomp

import (
	"context"
	"errors"
	"sync"
	"time"
)

// A transaction that alone exceeds an ActiveMQ queue's memory limit waits for room that can
// never come, so it must be given up for smaller ones. The broker does not say that it waits:
// it only stops reading. A slow link, a cut one and a slow disk must not be taken for that.
//
//   - Over a link that may be slow, a receipt is asked at each milestone of a transaction.
//   - Time counts only while the broker's heart-beats arrive, and no earlier commit is unanswered.

const (
	milestoneBytes = 32 << 10
	// nearby is the longest round trip of a link that is taken to be fast, until a transaction stalls.
	nearby = 10 * time.Millisecond
	// stallPeriod is longer than the time between heart-beats. Two in a row make a stall.
	stallPeriod = 1500 * time.Millisecond

	shortestCaution, longestCaution = 2 * time.Second, 10 * time.Minute
)

var errStalled = errors.New("the broker has stopped reading, as it does when a queue is full or too small for a batch: going on with smaller ones")

// markProgress adds a milestone to the open transaction, if one is due.
func (s *sink) markProgress() {
	if s.open.bytes-s.open.markedAt >= milestoneBytes && (s.conn.roundTrip > nearby || s.lessons.pace.hasStalled()) {
		s.open.milestones, s.open.markedAt = append(s.open.milestones, s.conn.request(barrier()...)), s.open.bytes
	}
}

// awaitRead waits until the broker has read the open transaction, which end says.
func (s *sink) awaitRead(ctx context.Context, end <-chan struct{}) error {
	if len(s.open.refs) > 1 {
		for _, milestone := range s.open.milestones {
			if err := s.awaitUnlessStalled(ctx, milestone); err != nil {
				return err
			}
			s.conn.nudge()
		}
		return s.awaitUnlessStalled(ctx, end)
	}
	return s.conn.await(ctx, end)
}

func (s *sink) awaitUnlessStalled(ctx context.Context, receipt <-chan struct{}) error {
	period := stallPeriod*time.Duration(1+s.open.largest/milestoneBytes) + s.conn.roundTrip
	for idle := 0; idle < 2; {
		reads := s.conn.reads.Load()
		waiting, cancel := context.WithTimeoutCause(ctx, period, errStalled)
		err := s.conn.await(waiting, receipt)
		if cancel(); !errors.Is(err, errStalled) {
			return err
		}
		if idle++; s.conn.silenceLimit > 0 && s.conn.reads.Load() == reads || s.inFlight() > 0 {
			idle = 0
		}
	}
	return errStalled
}

// pace is how many messages a transaction may have. A stall quarters that. After a time of
// caution each full transaction doubles it, and if that leads to a stall, the next time is longer.
type pace struct {
	mu sync.Mutex
	// reduced is zero until there has been a stall.
	reduced   int
	stalledAt time.Time
	caution   time.Duration
	hasGrown  bool
}

func (p *pace) limit() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reduced == 0 {
		return orderedBatch
	}
	return p.reduced
}

func (p *pace) hasStalled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reduced > 0
}

// stalled notes that a transaction of so many messages did not get through.
func (p *pace) stalled(count int, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.stalledAt) > 2*longestCaution {
		p.caution = shortestCaution
	} else if p.hasGrown {
		p.caution = min(2*p.caution, longestCaution)
	}
	p.reduced, p.stalledAt, p.hasGrown = max(count/4, 1), now, false
}

// passed notes that one did.
func (p *pace) passed(count int, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reduced > 0 && count >= p.reduced && now.Sub(p.stalledAt) >= p.caution {
		p.reduced, p.hasGrown = min(2*p.reduced, orderedBatch), true
	}
}
