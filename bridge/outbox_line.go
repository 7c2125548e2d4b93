package bridge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// slowestUpload, in bytes a second, gives a large message more time for its confirm.
const slowestUpload = 64 << 10

// outboxLine is one sink of an outbox, from its opening until it breaks.
type outboxLine struct {
	sink    Sink
	traits  SinkTraits
	life    context.Context
	end     context.CancelCauseFunc
	results chan Result
}

func (l *outboxLine) Report(result Result) { l.results <- result }
func (l *outboxLine) Broken(err error)     { l.end(err) }

// connect gives the outbox a new line, which has ended if there is an error.
func (o *outbox) connect(ctx context.Context) error {
	line := &outboxLine{results: make(chan Result, roundMessages)}
	line.life, line.end = context.WithCancelCause(o.life)
	o.line = line
	sink, err := o.broker.OpenSink(ctx, SinkSpec{Address: o.address}, line)
	if err != nil {
		line.end(err)
		return err
	}
	line.sink, line.traits = sink, sink.Traits()
	return nil
}

// reconnect is for a broker whose way to put a message off costs the connection.
func (o *outbox) reconnect() {
	o.line.closeSink()
	ctx, cancel := context.WithTimeout(o.life, DefaultTimeout)
	defer cancel()
	if o.connect(ctx) != nil {
		o.putOffSince = time.Time{} // so what waits fails, with the line's error
	}
}

func (l *outboxLine) closeSink() {
	if l.sink != nil {
		_ = l.sink.Close() // each send's result says what matters
		l.sink = nil
	}
}

// exchange sends a round and returns its results. One that is unknown ends the connection.
func (l *outboxLine) exchange(round []posting) []Result {
	envelopes, allowed := make([]Envelope, len(round)), DefaultTimeout
	for i, p := range round {
		envelopes[i] = Envelope{Ref: uint64(i), Message: p.message, Unit: p.message.GroupID}
		allowed = max(allowed, max(DefaultTimeout, p.patience)+time.Duration(p.size/slowestUpload)*time.Second)
	}
	overdue := time.AfterFunc(allowed, func() { l.end(fmt.Errorf("the broker has not confirmed a message in %v", allowed)) })
	defer overdue.Stop()

	results, answered := make([]Result, len(round)), 0
	record := func(result Result) {
		results[result.Ref] = result
		if answered++; result.Outcome == Unknown {
			l.end(result.Reason)
		}
	}
	for batch := range slices.Chunk(envelopes, batchLimit(l.sink)) {
		if err := l.sink.Send(l.life, batch); err != nil {
			l.end(err)
			break
		}
		overdue.Reset(allowed)
	}
	for answered < len(round) && l.life.Err() == nil {
		select {
		case result := <-l.results:
			record(result)
			overdue.Reset(allowed)
		case <-l.life.Done():
		}
	}
	if l.life.Err() != nil {
		for l.closeSink(); len(l.results) > 0; {
			record(<-l.results)
		}
		stopped := false
		for i := range results {
			results[i].Reason = cmp.Or(results[i].Reason, context.Cause(l.life))
			if stopped && results[i].Outcome == Unknown {
				results[i].Outcome = Skipped
			}
			// A round is one ordered batch at most, of which only a prefix is taken.
			stopped = stopped || l.traits.OrderedBatch > 0 && results[i].Outcome == TryLater
		}
	}
	return results
}
