package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

const (
	// memberBacklog is how many envelopes may wait for one member's sink.
	memberBacklog = 1 << 14
	// avoidTime is how long a full or slow member gets only its own units, unless it accepts one.
	avoidTime = 30 * time.Second

	shortestPause, longestPause = 50 * time.Millisecond, 2 * time.Second
)

var (
	errNoAnswer    = errors.New("it does not answer")
	errCannotDelay = errors.New("it cannot delay messages, unlike the other members")
)

// memberLink keeps a sink open to one member of a distributed sink, whose mutex guards it.
type memberLink struct {
	*memberHealth
	outer *distributedSink
	work  wake.Signal

	// tried says that the first attempt to open has ended.
	tried, open bool
	traits      SinkTraits
	// waiting is what the member's sink has not been given yet.
	waiting []Envelope
	// unanswered counts what it has been given, and heardAt is when that last moved on.
	unanswered int
	heardAt    time.Time
}

func (l *memberLink) hasRoom() bool { return l.open && len(l.waiting) < memberBacklog }

func (l *memberLink) isStalled(now time.Time) bool {
	return l.unanswered > 0 && now.Sub(l.heardAt) > stallTime
}

// obstacle is why the member can take nothing now, or nil.
func (l *memberLink) obstacle() error {
	switch {
	case l.hasRoom():
		return nil
	case l.open:
		return fmt.Errorf("member %q is %d messages behind", l.Name, len(l.waiting))
	default:
		return fmt.Errorf("member %q is down: %w", l.Name, cmp.Or(l.down, errNoAnswer))
	}
}

func (l *memberLink) run(ctx context.Context) {
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		started := time.Now()
		err := l.serve(ctx)
		if ctx.Err() != nil || !l.fail(err) {
			return
		}
		if time.Since(started) > longestPause {
			pause = shortestPause
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// serve opens the member's sink and feeds it until it breaks.
func (l *memberLink) serve(ctx context.Context) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	opening, cancel := context.WithTimeout(ctx, DefaultTimeout)
	sink, err := l.Broker.OpenSink(opening, l.outer.spec, memberReporter{l, giveUp})
	cancel()
	if err != nil {
		return err
	}
	defer sink.Close()
	for err = l.join(sink.Traits()); err == nil; {
		select {
		case <-l.work:
			err = sendInBatches(ctx, sink, l.takeWaiting())
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (l *memberLink) join(traits SinkTraits) error {
	l.outer.mu.Lock()
	defer l.outer.mu.Unlock()
	if l.outer.traits.Delays && !traits.Delays {
		return errCannotDelay
	}
	l.tried, l.open, l.down, l.traits = true, true, nil, traits
	l.outer.changed.Raise()
	return nil
}

func (l *memberLink) takeWaiting() (envelopes []Envelope) {
	l.outer.mu.Lock()
	defer l.outer.mu.Unlock()
	if l.unanswered == 0 {
		l.heardAt = time.Now()
	}
	envelopes, l.waiting = l.waiting, nil
	l.unanswered += len(envelopes)
	return envelopes
}

// fail notes that the member is down, and reports whether the outer sink can go on.
// It cannot if sends are in doubt, if no member is left, or if its traits were wrong.
func (l *memberLink) fail(err error) (goOn bool) {
	s := l.outer
	s.mu.Lock()
	l.tried, l.open, l.down = true, false, err
	unsent, reason := l.waiting, l.obstacle()
	l.waiting = nil
	goOn = l.unanswered == 0 && !errors.Is(err, errCannotDelay)
	if s.opened && !s.anyOpen() {
		goOn, reason = false, s.allDown()
	}
	s.mu.Unlock()

	s.changed.Raise()
	reportAll(s.reporter, unsent, TryLater, reason)
	if !goOn {
		s.reporter.Broken(reason)
	}
	return goOn
}

// memberReporter hears from one of the sinks that a link opens.
type memberReporter struct {
	link   *memberLink
	giveUp context.CancelCauseFunc
}

func (r memberReporter) Broken(err error) { r.giveUp(err) }

func (r memberReporter) Report(result Result) {
	l := r.link
	l.outer.mu.Lock()
	l.unanswered--
	l.heardAt = time.Now()
	switch result.Outcome {
	case Accepted:
		l.avoidUntil = time.Time{}
	case TryLater:
		l.avoidUntil = l.heardAt.Add(avoidTime)
	case Unknown:
		l.down = cmp.Or(result.Reason, errNoAnswer)
	case Refused, Skipped:
	}
	l.outer.mu.Unlock()
	if result.Reason != nil {
		result.Reason = fmt.Errorf("member %q: %w", l.Name, result.Reason)
	}
	l.outer.reporter.Report(result)
}
