package nats

import (
	"context"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// pipelinedSink publishes each message on its own, and waits for none.
type pipelinedSink struct {
	*publisher
	lastTicket uint64

	mu sync.Mutex
	// awaited has the sends that have no answer yet, by ticket and without their messages.
	awaited map[uint64]bridge.Envelope
}

func newPipelinedSink(p *publisher) (bridge.Sink, error) {
	s := &pipelinedSink{publisher: p, awaited: map[uint64]bridge.Envelope{}}
	if err := p.subscribe(p.inbox+"*", s.onReply); err != nil {
		return nil, err
	}
	p.reportBreak()
	return s, nil
}

func (s *pipelinedSink) Send(ctx context.Context, batch []bridge.Envelope) error {
	if err := context.Cause(s.life); err != nil {
		return err
	}
	defer s.abortWith(ctx)()

	first := s.lastTicket + 1
	s.mu.Lock()
	for _, envelope := range batch {
		s.lastTicket++
		s.awaited[s.lastTicket] = bridge.Envelope{Ref: envelope.Ref, Key: envelope.Key}
	}
	s.mu.Unlock()

	for i, envelope := range batch {
		ticket := first + uint64(i)
		refusal, err := s.publish(envelope, s.subject, s.replySubject(ticket))
		if err != nil {
			return err
		}
		if refusal != nil {
			s.settle(answer{ticket: ticket, outcome: bridge.Refused, reason: refusal})
		}
	}
	return nil
}

func (s *pipelinedSink) onReply(msg *nats.Msg) {
	if answer, fromStream := s.readAnswer(msg); fromStream {
		s.settle(answer)
	}
}

func (s *pipelinedSink) settle(answer answer) {
	s.mu.Lock()
	sent, awaited := s.awaited[answer.ticket]
	delete(s.awaited, answer.ticket)
	s.mu.Unlock()
	if awaited {
		s.report(sent, answer)
	}
}
