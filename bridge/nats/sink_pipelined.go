package nats

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wire"
)

const (
	// maxShared is how many sends may share a ticket. A server looks each new reply
	// subject up afresh, which is a tenth of all that it spends on a message.
	maxShared = 32
	// leastDuplicateWindow is what a stream needs for tickets to be shared. A failure
	// does not say whose it is, so the messages that were stored are sent again too.
	leastDuplicateWindow = time.Minute
	// waryPeriod is how long each send has a ticket of its own after a failure.
	waryPeriod = time.Minute
)

// runStyle is how a stream is made to stop a run at its first failure.
type runStyle uint8

const (
	noRuns runStyle = iota
	// chained has each message expect the one before to be the stream's last.
	// A replicated stream cannot be asked that: it would refuse the next copy of a
	// message that failed the check, until its duplicate window has passed.
	chained
	// inAtomicBatch has the stream store all or none.
	inAtomicBatch
)

// pipelinedSink publishes messages one by one, and waits for none.
type pipelinedSink struct {
	*publisher
	runs       runStyle
	mayShare   bool
	lastTicket uint64

	mu        sync.Mutex
	awaited   map[uint64]*ticket
	waryUntil time.Time
}

// ticket is the sends that one reply subject stands for.
type ticket struct {
	sends []sent
	// answersDue is one for an atomic batch, and else one for each send.
	answersDue int
	isBatch    bool
	// failure is the first answer that was one.
	failure *answer
}

type sent struct {
	ref uint64
	key bridge.Key
}

func newPipelinedSink(p *publisher, stream *jetstream.StreamInfo, mayRepeat bool) (bridge.Sink, error) {
	s := &pipelinedSink{publisher: p, awaited: map[uint64]*ticket{}, mayShare: mayRepeat && stream.Config.Duplicates >= leastDuplicateWindow}
	if stream.Config.Replicas <= 1 {
		s.runs = chained
	} else if stream.Config.AllowAtomicPublish {
		s.runs = inAtomicBatch
	}
	if err := p.subscribe(p.inbox+"*", s.onReply); err != nil {
		return nil, err
	}
	p.reportBreak()
	return s, nil
}

func (s *pipelinedSink) Traits() bridge.SinkTraits {
	return bridge.SinkTraits{BrokerID: s.brokerID, TakesRuns: s.runs != noRuns}
}

func (s *pipelinedSink) Send(ctx context.Context, batch []bridge.Envelope) error {
	if err := context.Cause(s.life); err != nil {
		return err
	}
	defer s.abortWith(ctx)()

	s.mu.Lock()
	shares := s.mayShare && time.Now().After(s.waryUntil)
	s.mu.Unlock()
	for len(batch) > 0 {
		var err error
		count := runLength(batch)
		switch {
		case count > 1 && s.runs == chained:
			err = s.sendChain(batch[:count])
		case count > 1:
			err = s.sendAtomic(batch[:count])
		default:
			for shares && !batch[0].Key.IsZero() && count < min(len(batch), maxShared) && runLength(batch[count:]) == 1 && !batch[count].Key.IsZero() {
				count++
			}
			err = s.sendShared(batch[:count])
		}
		if err != nil {
			return err
		}
		batch = batch[count:]
	}
	return nil
}

// runLength counts the first envelope and those that follow it.
func runLength(batch []bridge.Envelope) int {
	count := 1
	for count < len(batch) && batch[count].Follows {
		count++
	}
	return count
}

func (s *pipelinedSink) await(envelopes []bridge.Envelope, isBatch bool) (number uint64, reply string) {
	t := &ticket{sends: make([]sent, len(envelopes)), answersDue: len(envelopes), isBatch: isBatch}
	if isBatch {
		t.answersDue = 1
	}
	for i, envelope := range envelopes {
		t.sends[i] = sent{envelope.Ref, envelope.Key}
	}
	s.lastTicket++
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaited[s.lastTicket] = t
	return s.lastTicket, s.replySubject(s.lastTicket)
}

// sendShared sends under one ticket.
func (s *pipelinedSink) sendShared(envelopes []bridge.Envelope, control ...wire.Header) error {
	number, reply := s.await(envelopes, false)
	for _, envelope := range envelopes {
		refusal, err := s.publish(envelope, s.subject, reply, control...)
		if err != nil {
			return err
		}
		if refusal != nil {
			s.settle(answer{ticket: number, outcome: bridge.Refused, reason: refusal})
		}
	}
	return nil
}

func (s *pipelinedSink) sendChain(run []bridge.Envelope) error {
	err := s.sendShared(run[:1])
	for i := 1; i < len(run) && err == nil; i++ {
		err = s.sendShared(run[i:i+1], wire.Header{Name: lastMsgIDHeader, Value: run[i-1].Key.ID()})
	}
	return err
}

func (s *pipelinedSink) sendAtomic(run []bridge.Envelope) error {
	number, reply := s.await(run, true)
	refusal, err := s.publishAtomic(run, func(i int) (subject, replyTo string) {
		if i < len(run)-1 {
			return s.subject, ""
		}
		return s.subject, reply
	})
	if refusal != nil {
		s.settle(answer{ticket: number, outcome: bridge.Refused, reason: refusal})
	}
	return err
}

func (s *pipelinedSink) onReply(msg *nats.Msg) {
	if answer, fromStream := s.readAnswer(msg); fromStream {
		s.settle(answer)
	}
}

func (s *pipelinedSink) settle(last answer) {
	t := s.count(last)
	if t == nil {
		return
	}
	result := last
	switch {
	case t.failure == nil, len(t.sends) == 1:
	case t.isBatch && !errors.Is(last.reason, errNoStream):
		result.outcome, result.reason = bridge.Skipped, nil // the first will go alone, and show what is wrong with it
	default:
		result.outcome, result.reason = bridge.TryLater, t.failure.reason
	}
	for i, send := range t.sends {
		s.report(bridge.Envelope{Ref: send.ref, Key: send.key}, result.forPart(i, len(t.sends)))
	}
}

// count returns the answer's ticket, if that now has all of its answers.
func (s *pipelinedSink) count(heard answer) *ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.awaited[heard.ticket]
	if t == nil {
		return nil
	}
	if heard.outcome != bridge.Accepted && t.failure == nil {
		t.failure, s.waryUntil = new(heard), time.Now().Add(waryPeriod)
	}
	if t.answersDue--; t.answersDue > 0 {
		return nil
	}
	delete(s.awaited, heard.ticket)
	return t
}
