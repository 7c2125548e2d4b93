package nats

import (
	"context"
	"slices"
	"sync"

	"github.com/wasmrouter/wasmrouter/bridge"
)

const (
	// maxAtomic is the most that a server takes in one atomic batch.
	maxAtomic = 1000
	// An atomic batch costs several syncs and is written twice, so it pays only
	// for enough messages that are small enough.
	minAtomic        = 12
	maxAtomicAverage = 64 << 10
)

// batchingSink serves a server that syncs every write. Such a server syncs once
// for each message however deep the pipeline, but only a few times for an atomic
// batch. So whatever was sent during one commit goes into the next.
//
// One commit is in flight at a time. A failed one stores nothing, and says nothing
// of which message was the cause: a single duplicate ID is enough. Its messages
// then go one by one, and each batch stops at its first failure.
type batchingSink struct {
	*exchanger
	queued chan []bridge.Envelope
	worker sync.WaitGroup
}

func newBatchingSink(p *publisher) (bridge.Sink, error) {
	exchanger, err := newExchanger(p)
	if err != nil {
		return nil, err
	}
	s := &batchingSink{exchanger: exchanger, queued: make(chan []bridge.Envelope, maxAtomic)}
	p.reportBreak()
	s.worker.Go(func() { s.fail(s.run()) })
	return s, nil
}

func (s *batchingSink) Traits() bridge.SinkTraits {
	return bridge.SinkTraits{BrokerID: s.brokerID, OrderedBatch: maxAtomic}
}

func (s *batchingSink) Send(ctx context.Context, batch []bridge.Envelope) error {
	select {
	case s.queued <- slices.Clone(batch):
		return context.Cause(s.life)
	case <-s.life.Done():
		return context.Cause(s.life)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *batchingSink) Close() error {
	defer s.worker.Wait()
	return s.publisher.Close()
}

// run gathers the queued batches into groups, and sends each, until one cannot be.
func (s *batchingSink) run() error {
	var next []bridge.Envelope
	for {
		if len(next) == 0 {
			select {
			case next = <-s.queued:
			case <-s.life.Done():
				return context.Cause(s.life)
			}
		}
		group, count := [][]bridge.Envelope{next}, len(next)
		for next = nil; len(s.queued) > 0; next = nil {
			if next = <-s.queued; count+len(next) > maxAtomic {
				break
			}
			group, count = append(group, next), count+len(next)
		}
		if err := s.sendGroup(group); err != nil {
			return err
		}
	}
}

func (s *batchingSink) sendGroup(group [][]bridge.Envelope) error {
	if all := slices.Concat(group...); worthCommitting(all) {
		if committed, err := s.commit(all); committed || err != nil {
			return err
		}
	}
	for _, batch := range group {
		if err := s.sendOneByOne(batch); err != nil {
			return err
		}
	}
	return nil
}

func worthCommitting(all []bridge.Envelope) bool {
	size := 0
	for _, envelope := range all {
		size += len(envelope.Message.Body)
	}
	return len(all) >= minAtomic && size/len(all) <= maxAtomicAverage
}

// commit stores and reports all of the messages, or none.
func (s *batchingSink) commit(all []bridge.Envelope) (committed bool, err error) {
	answer, err := s.exchangeAll(all, func(bridge.Envelope) string { return s.subject })
	if answer.outcome != bridge.Accepted {
		return false, err
	}
	for i, envelope := range all {
		s.report(envelope, answer.forPart(i, len(all)))
	}
	return true, nil
}

func (s *batchingSink) sendOneByOne(batch []bridge.Envelope) error {
	for i, envelope := range batch {
		got, err := s.exchange(envelope, s.subject)
		if err != nil {
			return err
		}
		s.report(envelope, got)
		if got.outcome != bridge.Accepted {
			for _, skipped := range batch[i+1:] {
				s.report(skipped, answer{outcome: bridge.Skipped})
			}
			break
		}
	}
	return nil
}
