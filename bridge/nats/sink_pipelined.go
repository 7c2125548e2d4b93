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
	// refs has the sends that await an answer, by ticket.
	refs map[uint64]uint64
}

func newPipelinedSink(p *publisher) (bridge.Sink, error) {
	s := &pipelinedSink{publisher: p, refs: map[uint64]uint64{}}
	if _, err := p.core.Subscribe(p.inbox+"*", s.onReply); err != nil {
		return nil, err
	}
	p.reportBreak()
	return s, nil
}

func (s *pipelinedSink) Traits() bridge.SinkTraits { return bridge.SinkTraits{} }

func (s *pipelinedSink) Send(ctx context.Context, batch []bridge.Envelope) error {
	// Nothing else interrupts a write to a server that has stopped reading.
	defer context.AfterFunc(ctx, func() { s.fail(ctx.Err()) })()

	first := s.lastTicket + 1
	s.mu.Lock()
	for _, envelope := range batch {
		s.lastTicket++
		s.refs[s.lastTicket] = envelope.Ref
	}
	s.mu.Unlock()

	for i, envelope := range batch {
		ticket := first + uint64(i)
		refusal, err := s.publish(envelope, ticket)
		if err != nil {
			return err
		}
		if refusal != nil {
			s.settle(answer{ticket, bridge.Refused, refusal})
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
	ref, awaited := s.refs[answer.ticket]
	delete(s.refs, answer.ticket)
	s.mu.Unlock()
	if awaited {
		s.report(ref, answer.outcome, answer.reason)
	}
}
