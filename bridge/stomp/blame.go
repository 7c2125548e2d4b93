package stomp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// errRefusal ends a sink that knows which message was to blame.
var errRefusal = errors.New("the broker ended the connection over one message")

// sendAlone calls transmit with nothing else in flight, and waits for the
// outcome. If the message itself ends the connection, it is reported as refused,
// and those that were to follow it in an ordered batch as skipped.
func (s *sink) sendAlone(ctx context.Context, out outbound, following []bridge.Envelope, transmit func() error) error {
	if err := s.drain(ctx); err != nil {
		return err
	}
	err := transmit()
	if err == nil {
		err = s.drain(ctx)
	}
	reason, forSize := err, blamesSize(err)
	switch {
	case err == nil:
		s.lessons.accepted(out.size)
		return nil
	case blamesMessage(err):
	case errors.Is(err, errClosedByBroker) && s.lessons.hungUp(out.size) && s.hangsUpOn(ctx, out):
		forSize = out.size.total > smallFrame
		reason = fmt.Errorf("the broker closes the connection on reading a message of %d bytes, "+
			"which is likely over its limit on frame size (on RabbitMQ, stomp.max_frame_size)", out.size.total)
	default:
		return err
	}
	s.lessons.refused(out.size, reason, forSize)
	s.reporter.Report(bridge.Result{Ref: out.ref, Outcome: bridge.Refused, Reason: reason})
	s.skip(following)
	return fmt.Errorf("%w: %s", errRefusal, reason.Error())
}

// hangsUpOn tells a message that the broker will not read from an outage or a
// full queue, which also close the connection without a word. On a new
// connection it sends an empty message and then this one, each in a transaction
// that it aborts, so that no queue has a say.
func (s *sink) hangsUpOn(ctx context.Context, out outbound) bool {
	trial, err := s.broker.dial(ctx)
	if err != nil {
		return false
	}
	defer trial.close()
	if trial.call(ctx, aborted(frame.New(frame.SEND, frame.Destination, s.encoder.destination))...) != nil {
		return false
	}
	err = trial.call(ctx, aborted(out.frame)...)
	return errors.Is(err, errClosedByBroker) || blamesMessage(err)
}

// learnFromBreak has the messages that were in flight sent alone next time, if one
// of them may be to blame. After a bare hang-up that followed progress,
// pipelining gets another chance. A bad link also hangs up, so transactions first only get shorter.
func (s *sink) learnFromBreak() {
	_, saidSo := errors.AsType[*brokerError](s.err)
	const few = 4
	switch doubtful, hungUp := s.inFlight()+len(s.open.refs), errors.Is(s.err, errClosedByBroker) && !s.progressed; {
	case errors.Is(s.err, errStalled):
		s.lessons.suspect(1) // a lone message may wait for room as long as it takes
	case hungUp && s.transacts() && doubtful > few:
		s.lessons.pace.stalled(min(doubtful, s.lessons.pace.limit()), time.Now())
	case hungUp, saidSo && !isShutdown(s.err):
		s.lessons.suspect(doubtful)
	}
}
