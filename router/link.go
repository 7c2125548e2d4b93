package router

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// link keeps a sink open for a dispatcher, and does for it all that may block:
// connecting, compressing and writing. It tells the dispatcher what happens in
// events: a session opens, its sends end, it closes, and so on in that order.
type link struct {
	place Place
	// sender is set if the sink must be able to settle doubts.
	sender      bridge.Key
	state       *connection
	reconnector reconnector
	// unordered and mayRepeat are as in the sink's spec.
	unordered, mayRepeat bool
	events               *mailbox[linkEvent]
	// encode, if set, makes the message that is sent.
	encode func(*message.Message) (*message.Message, error)
	// replies, if set, relays the replies to what is sent.
	replies *replyRelays
	// needsDelays refuses a sink that cannot delay messages.
	needsDelays bool
	// opened is raised after state says that the link is up.
	opened wake.Signal
	// lease, if set, must be valid for anything to be sent.
	lease Lease
}

// linkEvent is the result of a send, unless it is an opening, a closing or a prepared round.
type linkEvent struct {
	result bridge.Result
	opened *session
	closed bool
	round  *preparation
}

// session is one open sink.
type session struct {
	traits  bridge.SinkTraits
	batches *mailbox[[]bridge.Envelope]
	// preparations share the signal of batches.
	preparations *mailbox[*preparation]
	events       *mailbox[linkEvent]
	// giveUp ends the session. What is still in flight then counts as unknown.
	giveUp             context.CancelCauseFunc
	answered, recalled atomic.Bool
}

func (s *session) Report(result bridge.Result) {
	if result.Outcome != bridge.Unknown && !s.answered.Load() {
		s.answered.Store(true)
	}
	s.events.put(linkEvent{result: result})
}

func (s *session) Broken(reason error) { s.giveUp(reason) }

func (l *link) run(ctx context.Context) {
	for ctx.Err() == nil {
		started := time.Now()
		wasOpen, answered, err := l.runSession(ctx)
		if ctx.Err() == nil {
			l.state.down(err)
			l.reconnector.wait(ctx, answered || wasOpen && time.Since(started) > reconnectBackoff.longest)
		}
	}
}

func (l *link) runSession(ctx context.Context) (wasOpen, answered bool, reason error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	work := wake.NewSignal()
	s := &session{batches: newMailbox[[]bridge.Envelope](work), preparations: newMailbox[*preparation](work), events: l.events, giveUp: giveUp}
	sink, err := open(ctx, l.place, func(ctx context.Context) (bridge.Sink, error) {
		return l.place.Broker.OpenSink(ctx, bridge.SinkSpec{Address: l.place.Address, Sender: l.sender, Unordered: l.unordered, MayRepeat: l.mayRepeat}, s)
	})
	if errors.Is(err, bridge.ErrCannotSettle) {
		err = fmt.Errorf(`exactly_once is refused: %w. Set guarantee = "at_least_once" on this to`, err)
	}
	if err != nil {
		return false, false, err
	}
	if s.traits = sink.Traits(); l.needsDelays && !s.traits.Delays {
		_ = sink.Close() // nothing was sent
		return false, false, errors.New("delay is refused: this broker cannot delay messages, and the route has no store to do it")
	}
	l.events.put(linkEvent{opened: s})
	l.state.up()
	l.opened.Raise()

	giveUp(l.write(ctx, s, sink))
	_ = sink.Close() // the reason why the session ended says more
	l.events.put(linkEvent{closed: true})
	return true, s.answered.Load(), context.Cause(ctx)
}

func (l *link) write(ctx context.Context, s *session, sink bridge.Sink) error {
	var settler bridge.Settler
	if !l.sender.IsZero() {
		settler = sink.(bridge.Settler)
	}
	var batches [][]bridge.Envelope
	for {
		select {
		case <-s.batches.arrived:
		case <-ctx.Done():
			return ctx.Err()
		}
		recalled := s.recalled.Load() // first, so that every batch from before it is among these
		batches = s.batches.take(batches)
		for i, batch := range batches {
			if err := l.send(ctx, s, sink, batch); err != nil {
				return err
			}
			batches[i] = nil
		}
		if recaller, can := sink.(bridge.Recaller); can && recalled {
			recaller.Recall()
		}
		for _, round := range s.preparations.take(nil) {
			if err := round.run(ctx, settler); err != nil {
				return err
			}
			l.events.put(linkEvent{round: round})
		}
	}
}

func (l *link) send(ctx context.Context, s *session, sink bridge.Sink, batch []bridge.Envelope) error {
	if err := l.replies.redirect(ctx, batch); err != nil {
		return err
	}
	if l.encode == nil {
		for i := range batch {
			batch[i].Message = sealTrail(batch[i].Message)
		}
		return l.transmit(ctx, sink, batch)
	}
	for len(batch) > 0 {
		var ready []bridge.Envelope
		ready, batch = l.encodeSome(s, batch)
		if len(ready) > 0 {
			if err := l.transmit(ctx, sink, ready); err != nil {
				return err
			}
		}
	}
	return nil
}

// transmit looks at the lease last of all, so that a router which was frozen seldom
// repeats what its successor has sent.
func (l *link) transmit(ctx context.Context, sink bridge.Sink, batch []bridge.Envelope) error {
	if l.lease != nil && !l.lease.IsValid() {
		return errLeaseLost
	}
	return sink.Send(ctx, batch)
}

// encodeSome encodes as much of the batch as may be in memory at once, and
// reports the messages that are not going to be sent.
func (l *link) encodeSome(s *session, batch []bridge.Envelope) (ready, rest []bridge.Envelope) {
	ready = make([]bridge.Envelope, len(batch))
	failures := make([]error, len(batch))
	done := spread(len(batch), batchBytes, func(i int) int {
		ready[i] = batch[i]
		if ready[i].Message, failures[i] = l.encode(batch[i].Message); failures[i] != nil {
			return 0
		}
		ready[i].Message = sealTrail(ready[i].Message)
		return len(ready[i].Message.Body)
	})

	// broken says that the message before is not in this Send.
	ordered, kept, broken := s.traits.OrderedBatch > 0, 0, true
	for i, failure := range failures[:done] {
		if broken && batch[i].Follows {
			s.Report(bridge.Result{Ref: batch[i].Ref, Outcome: bridge.Skipped})
			continue
		}
		if broken = failure != nil; !broken {
			ready[kept] = ready[i]
			kept++
			continue
		}
		s.Report(bridge.Result{Ref: batch[i].Ref, Outcome: bridge.Refused, Reason: failure})
		if ordered {
			done = i + 1
			break
		}
	}
	if !ordered {
		return ready[:kept], batch[done:]
	}
	// An ordered batch cannot go on in a second Send, which might succeed alone.
	for _, envelope := range batch[done:] {
		s.Report(bridge.Result{Ref: envelope.Ref, Outcome: bridge.Skipped})
	}
	return ready[:kept], nil
}
