package http

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	webhookWorkers = 32
	// maxSuspects bounds what is remembered of messages that never came again.
	maxSuspects = 4096
)

// webhookSink posts over a pool of workers. A line is the messages that must go
// one by one: those of a unit, or those with none. One worker at most has a line.
//
// When a message is put off, those behind it are skipped. The engine pipelines
// messages with no unit, so more of them may be on their way here: these are
// skipped too, until one comes back and shows that the engine has started over.
type webhookSink struct {
	caller    *caller
	unordered bool
	reporter  bridge.Reporter
	life      context.Context
	stop      context.CancelFunc
	workers   sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	started int
	idle    int
	lines   map[string]*line
	ready   []*line
	// returned has the messages with no unit that were put off or skipped.
	returned map[bridge.Key]bridge.Outcome
	// suspects have had a 500. The engine may let others pass them.
	suspects map[bridge.Key]bool
	// quietUntil is the end of the last Retry-After.
	quietUntil time.Time
}

type line struct {
	unit    string
	waiting []bridge.Envelope
}

func newWebhookSink(c *caller, spec bridge.SinkSpec, reporter bridge.Reporter) *webhookSink {
	s := &webhookSink{
		caller: c, unordered: spec.Unordered, reporter: reporter,
		lines: map[string]*line{}, returned: map[bridge.Key]bridge.Outcome{}, suspects: map[bridge.Key]bool{},
	}
	s.changed.L = &s.mu
	s.life, s.stop = context.WithCancel(context.Background())
	return s
}

func (*webhookSink) Traits() bridge.SinkTraits { return bridge.SinkTraits{} }

func (s *webhookSink) Send(_ context.Context, batch []bridge.Envelope) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, envelope := range batch {
		switch l := s.lines[envelope.Unit]; {
		case s.isInCommonLine(envelope) && s.wouldPass(envelope.Key):
			s.skip(envelope)
		case l != nil:
			l.waiting = append(l.waiting, envelope)
		default:
			l = &line{unit: envelope.Unit, waiting: []bridge.Envelope{envelope}}
			if envelope.Unit != "" || !s.unordered {
				s.lines[envelope.Unit] = l
			}
			s.ready = append(s.ready, l)
			if s.changed.Signal(); len(s.ready) > s.idle && s.started < webhookWorkers {
				s.started++
				s.workers.Go(s.work)
			}
		}
	}
	return nil
}

func (s *webhookSink) Recall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range slices.AppendSeq(s.ready, maps.Values(s.lines)) {
		for _, envelope := range l.waiting {
			s.skip(envelope)
		}
		l.waiting = nil
	}
	s.ready = nil
	clear(s.lines)
}

// isInCommonLine leaves out a sender that has no keys, and so waits for all results itself.
func (s *webhookSink) isInCommonLine(envelope bridge.Envelope) bool {
	return envelope.Unit == "" && !s.unordered && !envelope.Key.IsZero()
}

func (s *webhookSink) wouldPass(key bridge.Key) bool {
	switch s.returned[key] {
	case bridge.Skipped:
		clear(s.returned)
	case bridge.TryLater:
		delete(s.returned, key)
	default:
		return len(s.returned) > 0 && !s.suspects[key]
	}
	return false
}

func (s *webhookSink) skip(envelope bridge.Envelope) {
	if s.isInCommonLine(envelope) {
		s.returned[envelope.Key] = bridge.Skipped
	}
	s.reporter.Report(bridge.Result{Ref: envelope.Ref, Outcome: bridge.Skipped})
}

func (s *webhookSink) work() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.life.Err() == nil {
		if len(s.ready) == 0 {
			s.idle++
			s.changed.Wait()
			s.idle--
			continue
		}
		l := s.ready[0]
		envelope := l.waiting[0]
		s.ready[0], l.waiting[0] = nil, bridge.Envelope{}
		s.ready, l.waiting = s.ready[1:], l.waiting[1:]
		s.conclude(l, envelope, s.attempt(envelope))
		if len(l.waiting) > 0 {
			s.ready = append(s.ready, l)
		} else {
			delete(s.lines, l.unit)
		}
	}
}

var errAskedToWait = errors.New("the webhook has asked for a pause, with Retry-After")

// attempt gives up the lock while it posts.
func (s *webhookSink) attempt(envelope bridge.Envelope) bridge.Result {
	if pause := time.Until(s.quietUntil); pause > 0 {
		return bridge.Result{Outcome: bridge.TryLater, Reason: errAskedToWait, RetryAfter: pause}
	}
	if envelope.Message.Expired(message.Now()) && !envelope.Key.IsZero() {
		return bridge.Result{Outcome: bridge.Skipped}
	}
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.caller.call(s.life, envelope)
}

func (s *webhookSink) conclude(l *line, envelope bridge.Envelope, result bridge.Result) {
	if s.life.Err() != nil && result.Outcome != bridge.Accepted {
		return
	}
	result.Ref = envelope.Ref
	s.reporter.Report(result)
	switch _, isDown := errors.AsType[unreachable](result.Reason); {
	case isDown, result.Outcome == bridge.Unknown:
		// Nothing more may start, or it could pass this message.
		s.reporter.Broken(result.Reason)
		s.stop()
	case result.Outcome == bridge.TryLater:
		s.putOff(l, envelope, result)
	case result.Outcome == bridge.Refused && !s.isInCommonLine(envelope):
		s.skipRest(l)
	default:
		delete(s.suspects, envelope.Key)
	}
}

func (s *webhookSink) putOff(l *line, envelope bridge.Envelope, result bridge.Result) {
	// The bound is the engine's too, so that a mistaken answer stops nothing for days.
	if pause := min(result.RetryAfter, 10*time.Minute); pause > 0 && !errors.Is(result.Reason, errAskedToWait) {
		s.quietUntil = time.Now().Add(pause)
	}
	if s.isInCommonLine(envelope) {
		if result.Suspect && s.suspects[envelope.Key] {
			return
		}
		if len(s.suspects) >= maxSuspects {
			clear(s.suspects)
		}
		if s.returned[envelope.Key] = bridge.TryLater; result.Suspect {
			s.suspects[envelope.Key] = true
		}
	}
	s.skipRest(l)
}

func (s *webhookSink) skipRest(l *line) {
	for _, behind := range l.waiting {
		s.skip(behind)
	}
	l.waiting = nil
}

func (s *webhookSink) Close() error {
	s.mu.Lock()
	s.stop()
	s.changed.Broadcast()
	s.mu.Unlock()
	s.workers.Wait()
	s.caller.transport.CloseIdleConnections()
	return nil
}
