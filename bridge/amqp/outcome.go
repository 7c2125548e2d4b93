package amqp

import (
	"errors"
	"fmt"
	"slices"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// pendingSend is a send that awaits its outcome, unless it is done and an older one does.
type pendingSend struct {
	ref  uint64
	size int
	done bool
}

// disposition reports the outcome of a range of sends.
func (s *sink) disposition(f *fields) {
	first, last, settled, state := f.number(1), f.number(1), f[3].Bool(), descriptorNumber(field(f[4], 0))
	if f.has(2) {
		last = f.number(2)
	}
	if !f[0].Bool() || !settled && (state < stateAccepted || state > stateModified) {
		return
	}
	outcome, reason := s.outcomeOf(state, field(f[4], 1))
	if reason != nil {
		reason = fmt.Errorf("%v: %w", s.address, reason)
	}

	l := &s.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return
	}
	if !settled {
		_ = l.writeSettled(first, last) // if the connection has failed, the reader is about to say so
		l.socket.flush()
	}
	// IDs wrap around, so it is their differences that have a sign.
	for i := max(int(int32(first-s.oldest)), 0); i <= int(int32(last-s.oldest)) && i < len(s.pending); i++ {
		if sent := &s.pending[i]; !sent.done {
			sent.done = true
			s.reporter.Report(bridge.Result{Ref: sent.ref, Outcome: outcome, Reason: reason})
		}
	}
	for len(s.pending) > 0 && s.pending[0].done {
		s.pending = s.pending[1:]
		s.oldest++
	}
	l.flowed.Raise()
}

// blame refuses the message that made the broker end the link, if that can be
// told. Otherwise it would be sent again and again.
func (s *sink) blame(err error) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	suspects := slices.DeleteFunc(slices.Clone(s.pending), func(sent pendingSend) bool { return sent.done })
	if cause := condition(err); cause == amqp.ErrCondMessageSizeExceeded && len(suspects) > 0 || faultOfMessage(cause) && len(suspects) == 1 {
		largest := slices.MaxFunc(suspects, func(a, b pendingSend) int { return a.size - b.size })
		s.reporter.Report(bridge.Result{Ref: largest.ref, Outcome: bridge.Refused, Reason: explain(err)})
	}
}

func faultOfMessage(cause amqp.ErrCond) bool {
	return cause == amqp.ErrCondMessageSizeExceeded || cause == amqp.ErrCondDecodeError || cause == amqp.ErrCondInvalidField
}

func (s *sink) outcomeOf(state uint64, details message.Value) (bridge.Outcome, error) {
	// RabbitMQ releases a message only if it has no queue to put it on.
	if state == stateReleased && s.conn.rabbit {
		switch {
		case s.address.Kind == message.Topic:
			return bridge.Accepted, nil
		case s.address.IsTemporary():
			return bridge.TryLater, fmt.Errorf("it %w any more", bridge.ErrMissing)
		}
	}
	switch state {
	case stateAccepted:
		return bridge.Accepted, nil
	case stateReleased, stateModified:
		return bridge.TryLater, errors.New("the broker handed the message back, as it does when no queue is there to take it")
	case stateRejected:
		switch cause := remoteError(field(details, 0)); {
		case cause == nil && s.conn.rabbit:
			return bridge.TryLater, errors.New("the queue is full or unavailable")
		case cause == nil:
			return bridge.Refused, errors.New("the broker rejected the message and gave no reason")
		case faultOfMessage(cause.Condition):
			return bridge.Refused, explain(cause)
		default:
			return bridge.TryLater, explain(cause)
		}
	default:
		return bridge.Unknown, errors.New("the broker settled the message with no outcome")
	}
}
