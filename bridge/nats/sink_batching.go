package nats

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wire"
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
	*publisher
	queued  chan []bridge.Envelope
	answers chan answer

	worker     sync.WaitGroup
	lastTicket uint64
}

func newBatchingSink(p *publisher) (bridge.Sink, error) {
	s := &batchingSink{publisher: p, queued: make(chan []bridge.Envelope, maxAtomic), answers: make(chan answer)}
	if _, err := p.core.Subscribe(p.inbox+"*", s.onReply); err != nil {
		return nil, err
	}
	p.reportBreak()
	s.worker.Go(func() { s.fail(s.run()) })
	return s, nil
}

func (s *batchingSink) Traits() bridge.SinkTraits { return bridge.SinkTraits{OrderedBatch: maxAtomic} }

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
	id := wire.Header{Name: batchIDHeader, Value: bridge.IDPrefix + rand.Text()}
	place := func(i int) wire.Header { return wire.Header{Name: batchSequenceHeader, Value: strconv.Itoa(i + 1)} }
	last := len(all) - 1
	for i, envelope := range all[:last] {
		// The server abandons a batch that is never finished.
		if refusal, err := s.publish(envelope, noTicket, id, place(i)); refusal != nil || err != nil {
			return false, err
		}
	}
	answer, err := s.exchange(all[last], id, place(last), wire.Header{Name: batchCommitHeader, Value: "1"})
	if answer.outcome != bridge.Accepted {
		return false, err
	}
	// The answer names the last of their places, which follow one another.
	answer.sequence -= uint64(len(all))
	for _, envelope := range all {
		answer.sequence++
		s.report(envelope, answer)
	}
	return true, nil
}

func (s *batchingSink) sendOneByOne(batch []bridge.Envelope) error {
	for i, envelope := range batch {
		got, err := s.exchange(envelope)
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

// exchange publishes one message and waits for the stream's answer.
func (s *batchingSink) exchange(envelope bridge.Envelope, control ...wire.Header) (answer, error) {
	s.lastTicket++
	if refusal, err := s.publish(envelope, s.lastTicket, control...); refusal != nil || err != nil {
		return answer{outcome: bridge.Refused, reason: refusal}, err
	}
	for {
		select {
		case answer := <-s.answers:
			if answer.ticket == s.lastTicket {
				return answer, nil
			}
		case <-s.life.Done():
			return answer{}, context.Cause(s.life)
		}
	}
}

func (s *batchingSink) onReply(msg *nats.Msg) {
	if answer, fromStream := s.readAnswer(msg); fromStream {
		select {
		case s.answers <- answer:
		case <-s.life.Done():
		}
	}
}
