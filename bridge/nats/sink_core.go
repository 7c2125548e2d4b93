package nats

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	// coverInterval is how long a busy sink goes on trusting that no stream covers its topic.
	coverInterval = time.Second
	// maxUnflushed bounds the sends to a temporary address that await their flush.
	maxUnflushed = 512
)

// coreSink publishes to a subject that no stream stores. A send is accepted once
// a flush shows that the server has read it. One flush is in flight at a time, and
// covers all that was sent before it.
type coreSink struct {
	*publisher
	flusher sync.WaitGroup
	stirred wake.Signal

	// For a temporary address, unheard gets the server's word on each send that had no
	// subscriber. It never overflows, since each send takes one of the slots.
	unheard chan *nats.Msg
	slots   chan struct{}
	missing map[uint64]bool

	// Only Send uses these. stored takes over once a stream covers the topic.
	lastTicket uint64
	lookedAt   time.Time
	stored     bridge.Sink

	mu        sync.Mutex
	unflushed []coreSend
}

type coreSend struct{ ref, ticket uint64 }

func openCoreSink(c *connection, reporter bridge.Reporter) (bridge.Sink, error) {
	s := &coreSink{publisher: newPublisher(c, reporter, nil), stirred: wake.NewSignal(), lookedAt: time.Now()}
	if !c.isTopic() {
		s.unheard, s.slots, s.missing = make(chan *nats.Msg, 2*maxUnflushed), make(chan struct{}, maxUnflushed), map[uint64]bool{}
		if _, err := c.subscribeChan(s.inbox+"*", s.unheard); err != nil {
			return nil, err
		}
	}
	s.reportBreak()
	s.flusher.Go(func() { s.fail(s.confirm()) })
	return s, nil
}

func (s *coreSink) Send(ctx context.Context, batch []bridge.Envelope) error {
	defer s.abortWith(ctx)()
	if err := s.explain(s.lookForStream()); err != nil {
		return err
	}
	if s.stored != nil {
		return s.stored.Send(ctx, batch)
	}
	for _, envelope := range batch {
		if err := s.send(envelope); err != nil {
			return err
		}
	}
	s.stirred.Raise()
	return nil
}

// lookForStream comes before a send, so that changing over repeats no message.
func (s *coreSink) lookForStream() error {
	if !s.isTopic() || s.stored != nil || time.Since(s.lookedAt) < coverInterval {
		return nil
	}
	stream, err := s.streamToSend(s.life)
	if s.lookedAt = time.Now(); stream != nil {
		s.storeIn(stream.CachedInfo().Config)
		s.stored, err = newPipelinedSink(s.publisher, stream.CachedInfo(), false)
	}
	return err
}

func (s *coreSink) send(envelope bridge.Envelope) error {
	s.lastTicket++
	var reply string
	if to := envelope.Message.ReplyTo.Name; to != "" && checkAddress(message.Address{Kind: message.TemporaryQueue, Name: to}, false) == nil &&
		len(to)+len(s.subject) <= maxSubject {
		reply = to
	} else if !s.isTopic() {
		reply = s.replySubject(s.lastTicket)
	}
	refusal, err := s.publish(envelope, s.subject, reply)
	if refusal != nil {
		s.report(envelope, answer{outcome: bridge.Refused, reason: refusal})
	}
	if refusal != nil || err != nil {
		return err
	}
	if s.slots != nil {
		s.stirred.Raise()
		select {
		case s.slots <- struct{}{}:
		case <-s.life.Done():
			return context.Cause(s.life)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unflushed = append(s.unflushed, coreSend{envelope.Ref, s.lastTicket})
	return nil
}

// confirm flushes and reports, until the connection ends.
func (s *coreSink) confirm() error {
	var flushing []coreSend
	for {
		select {
		case <-s.stirred:
		case <-s.life.Done():
			return context.Cause(s.life)
		}
		s.mu.Lock()
		flushing, s.unflushed = s.unflushed, flushing[:0]
		s.mu.Unlock()
		if len(flushing) == 0 {
			continue
		}
		if err := s.flush(s.life); err != nil {
			return err
		}
		for _, sent := range flushing {
			s.report(bridge.Envelope{Ref: sent.ref}, s.answerTo(sent.ticket))
		}
	}
}

func (s *coreSink) answerTo(ticket uint64) answer {
	if s.isTopic() {
		return answer{outcome: bridge.Accepted}
	}
	defer func() { delete(s.missing, ticket); <-s.slots }()
	for len(s.unheard) > 0 {
		msg := <-s.unheard
		code, _ := statusOf(msg)
		if of, err := s.ticketOf(msg); err == nil && code == statusNoResponders && of >= ticket && of-ticket <= 2*maxUnflushed {
			s.missing[of] = true
		}
	}
	if s.missing[ticket] {
		return answer{outcome: bridge.Refused, reason: fmt.Errorf("the temporary address %q %w: its owner has gone", s.subject, bridge.ErrMissing)}
	}
	return answer{outcome: bridge.Accepted}
}

func (s *coreSink) Close() error {
	defer s.flusher.Wait()
	return s.publisher.Close()
}
