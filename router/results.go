package router

import (
	"errors"
	"fmt"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// cautiousPeriod is how long messages with no unit go one by one after a broker
// has put one off.
const cautiousPeriod = 2 * time.Second

var errConnectionEnded = errors.New("the connection ended before the broker answered")

// longestRetryAfter keeps a mistaken answer from stopping a destination for days.
const longestRetryAfter = 10 * time.Minute

// collect acts on what the outlet's link has reported.
func (d *dispatcher) collect(o *outlet) {
	o.spent = o.events.take(o.spent)
	for _, event := range o.spent {
		switch {
		case event.opened != nil:
			o.session = event.opened
			o.ledger.newSession()
		case event.round != nil:
			o.ledger.learn(event.round)
		case event.closed:
			o.session = nil
			for len(o.flight) > 0 {
				d.conclude(o, bridge.Result{Ref: o.firstRef, Reason: errConnectionEnded})
			}
		default:
			d.conclude(o, event.result)
		}
	}
}

// conclude acts on the result of one send.
func (d *dispatcher) conclude(o *outlet, result bridge.Result) {
	j, sentAt := o.land(result.Ref, d.now)
	if j == nil {
		return
	}
	if j.endSpan != nil {
		j.endSpan(result)
		j.endSpan = nil
	}
	if o == d.dead && isSharedFailure(j.entry) {
		d.check(d.shared.sent(j.entry, d.to.Name, result.Outcome == bridge.Accepted && !j.forgotten))
	}
	if !d.takeBack(j) {
		return
	}
	if result.Outcome != bridge.Unknown {
		o.ledger.answered(j.entry.Key)
	}
	if result.Outcome == bridge.TryLater && result.Suspect && d.suspect(j) {
		result.Outcome = bridge.Refused
	}
	l := j.lane
	if result.Outcome != bridge.Accepted {
		l.stride = 1
	}
	switch result.Outcome {
	case bridge.Accepted:
		if o == d.main && sentAt.After(d.lastAcceptedSend) {
			d.lastAcceptedSend = sentAt
			d.retrySuspects()
		}
		d.countAccepted(o, j)
		l.setbacks, l.stalledSince = 0, time.Time{}
		d.finish(j)
	case bridge.Refused:
		if o == d.main {
			d.waitReason = ""
		}
		d.isolate(j)
		d.countRefusal(o, j, reasonText(result.Reason))
	case bridge.TryLater:
		d.waitReason = reasonText(result.Reason)
		d.warnings.putOff.warn(o.state.logger, "the broker cannot take messages now; trying again", "reason", d.waitReason)
		o.pace.holdOff(d.now.Add(min(result.RetryAfter, longestRetryAfter)))
		l.cautiousUntil = d.now.Add(cautiousPeriod + resendBackoff.longest)
		d.setBack(l)
	case bridge.Unknown:
		// The copy must not go on this connection, behind later messages or ahead
		// of the first one.
		o.abandon(fmt.Errorf("the outcome of a send is unknown: %s", reasonText(result.Reason)))
		if o == d.main && d.route.Guarantee == AtMostOnce {
			d.abandon(j)
		} else {
			d.setBack(l)
		}
	case bridge.Skipped:
		l.passedOver = l.passedOver || j == l.head && o.isOrdered()
	}
}

// takeBack ends a job's time out of the dispatcher, and reports whether it still counts.
func (d *dispatcher) takeBack(j *job) bool {
	j.out = false
	if j.lane.out--; j.lane.out == 0 {
		d.touch(j.lane)
	}
	if j.forgotten {
		d.discard(j)
	}
	return !j.forgotten
}

func (d *dispatcher) setBack(l *lane) {
	l.setBack, l.queuedAt = true, nil
	if l.stalledSince.IsZero() {
		l.stalledSince = d.now
	}
	d.sweep.resolved(l, d.now, false)
}

func (d *dispatcher) countAccepted(o *outlet, j *job) {
	if o == d.main {
		d.counts.Sent++
		if j.entry.TakenAt != 0 {
			d.latency.observe(message.TimeOf(d.now) - j.entry.TakenAt)
		}
		d.waitReason, d.lastAccepted = "", d.now
		return
	}
	logger := d.logger
	if j.forAll && isSharedFailure(j.entry) {
		d.pipeline.deadLetteredForAll.Add(1)
		logger = d.pipeline.logger
	} else {
		d.counts.DeadLettered++
	}
	d.warnings.deadLettered.warn(logger, "a message failed and is dead-lettered", "message_id", j.entry.Message.ID, "reason", j.failure)
}

// countRefusal uses up one of a job's tries.
func (d *dispatcher) countRefusal(o *outlet, j *job, reason string) {
	tries := &j.tries
	if o == d.dead {
		tries = &j.deadTries
	}
	switch *tries++; {
	case *tries < d.to.Tries:
		j.lane.setBack = true
	case o == d.dead:
		j.failure += "; and the dead-letter queue refused it: " + reason
	default:
		j.failure = reason
	}
}
