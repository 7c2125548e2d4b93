package simulation

import (
	"context"
	"errors"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// sinkQueue is a destination or the dead-letter queue. It detects no duplicates,
// so only the router can prevent them. The world's lock guards it.
type sinkQueue struct {
	name   string
	isDead bool
	down   bool
	full   bool
	// forgetful makes it unable to settle doubts.
	forgetful bool

	keys   map[bridge.Key]bool
	copies map[string]int
	// excused has the parts that were dead-lettered or skipped in place of arriving.
	excused map[string]bool
	open    []*sink
}

// sink is one connection. Its sends and results move only when a step moves them.
type sink struct {
	world    *world
	queue    *sinkQueue
	reporter bridge.Reporter

	batches [][]bridge.Envelope
	results []bridge.Result
}

type sinkBroker struct {
	bridge.Broker
	process *process
	queue   *sinkQueue
}

func (b sinkBroker) OpenSink(_ context.Context, _ bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	w := b.process.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if b.process.dead || b.queue.down {
		return nil, errDown
	}
	s := &sink{world: w, queue: b.queue, reporter: reporter}
	b.queue.open = append(b.queue.open, s)
	return s, nil
}

func (q *sinkQueue) cut() {
	for _, s := range q.open {
		s.reporter.Broken(errCut)
	}
	q.open = nil
}

func (s *sink) Send(_ context.Context, batch []bridge.Envelope) error {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	if !slices.Contains(s.queue.open, s) {
		return errCut
	}
	if limit := s.world.orderedBatch; limit > 0 && len(batch) > limit {
		s.world.violate("an ordered batch has %d messages, and the sink takes %d", len(batch), limit)
	}
	if batch[0].Follows || !s.world.takesRuns && slices.ContainsFunc(batch, func(e bridge.Envelope) bool { return e.Follows }) {
		s.world.violate("a run has no beginning, or the sink takes none")
	}
	s.batches = append(s.batches, slices.Clone(batch))
	return nil
}

// take lets the broker answer the oldest batch, or without ordered batches its first few messages.
func (s *sink) take(count int) {
	if len(s.batches) == 0 {
		return
	}
	batch, ordered := s.batches[0], s.world.orderedBatch > 0
	for count < len(batch) && batch[count].Follows {
		count++
	}
	if !ordered && count < len(batch) {
		batch, s.batches[0] = batch[:count], batch[count:]
	} else {
		s.batches = s.batches[1:]
	}
	stopped := false
	for _, envelope := range batch {
		result := bridge.Result{Ref: envelope.Ref, Outcome: bridge.Skipped}
		// Another writer may cut a run short at any point.
		if stopped = stopped && (ordered || envelope.Follows) || envelope.Follows && s.world.random.IntN(16) == 0; !stopped {
			result.Outcome, result.Reason = s.answer(envelope)
			stopped = result.Outcome != bridge.Accepted
		}
		s.results = append(s.results, result)
	}
}

func (s *sink) answer(envelope bridge.Envelope) (bridge.Outcome, error) {
	fate := s.world.orderOf(envelope.Message).fate
	switch {
	case !s.world.mended.Load() && (fate == isRefusedEverywhere || fate == isRefused && !s.queue.isDead):
		return bridge.Refused, errors.New("too large")
	case s.queue.full && s.world.random.IntN(4) > 0: // a full queue may refuse one and take the next
		return bridge.TryLater, errors.New("full")
	}
	s.queue.keys[envelope.Key] = true
	s.world.arrive(s.queue, envelope.Message)
	return bridge.Accepted, nil
}

func (s *sink) Close() error {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	s.queue.open = slices.DeleteFunc(s.queue.open, func(other *sink) bool { return other == s })
	return nil
}

func (s *sink) Traits() bridge.SinkTraits {
	return bridge.SinkTraits{OrderedBatch: s.world.orderedBatch, TakesRuns: s.world.takesRuns}
}

func (s *sink) Mark() []byte { return []byte(s.queue.name) }

func (s *sink) Settle(_ context.Context, doubt bridge.Doubt) ([]bridge.Verdict, error) {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	if !slices.Contains(s.queue.open, s) {
		return nil, errCut
	}
	if string(doubt.Mark) != s.queue.name {
		s.world.violate("%s was asked about the mark %q", s.queue.name, doubt.Mark)
	}
	verdicts := make([]bridge.Verdict, len(doubt.Keys))
	for i, key := range doubt.Keys {
		switch {
		case s.queue.forgetful:
			verdicts[i] = bridge.Unsettled
		case s.queue.keys[key]:
			verdicts[i] = bridge.Arrived
		default:
			verdicts[i] = bridge.Absent
		}
	}
	return verdicts, nil
}
