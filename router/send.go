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

// send hands the outlet's link as many batches as its ready lanes make.
func (d *dispatcher) send(o *outlet) {
	for limit := o.batchLimit(); limit > 0 && len(o.ready) > 0 && d.fault == nil; limit = o.batchLimit() {
		batch := &sentBatch{}
		envelopes := make([]bridge.Envelope, 0, min(limit, len(o.ready)))
		for len(o.ready) > 0 && len(envelopes) < limit && batch.bytes < batchBytes {
			l := o.ready[0]
			o.ready = dropFront(o.ready, 1)
			if l.queuedAt != o || l.retired {
				continue
			}
			l.queuedAt = nil
			if o == d.dead {
				envelopes = append(envelopes, d.launchDeadLetter(l.takeUnsent(), batch))
			} else {
				envelopes = d.launchRun(l, batch, envelopes, limit)
			}
		}
		if len(envelopes) > 0 {
			o.session.batches.put(envelopes)
		}
	}
}

// launchRun adds as many of a lane's jobs to the batch as may go together.
func (d *dispatcher) launchRun(l *lane, batch *sentBatch, envelopes []bridge.Envelope, limit int) []bridge.Envelope {
	now := message.TimeOf(d.now)
	pipelined := d.isPipelined(l)
	if l.out > 0 && !pipelined {
		return envelopes
	}
	for l.unsent != nil && l.unsent.failure == "" && l.unsent.entry.Failure == "" {
		if l.unsent.entry.Message.Expired(now) {
			d.expire(l.unsent)
			continue
		}
		j := l.takeUnsent()
		envelope := d.main.launch(j, batch, d.now)
		envelope.Message = j.entry.Message
		envelopes = append(envelopes, envelope)
		if len(envelopes) == limit || batch.bytes >= batchBytes || !pipelined && !d.main.isOrdered() {
			break
		}
	}
	if l.out == 0 {
		d.touch(l)
	} else if pipelined && l.unsent != nil {
		d.makeReady(l, d.main)
	}
	return envelopes
}

func (d *dispatcher) expire(j *job) {
	m := j.entry.Message
	d.counts.Expired++
	if d.dead != nil {
		d.isolate(j)
		j.failure = "the message expired at " + m.Expiration.Std().Format(time.RFC3339Nano)
		return
	}
	d.warnings.expired.warn(d.logger, "an expired message is dropped", "message_id", m.ID, "expired_at", m.Expiration.Std())
	d.finish(j)
}

// isolate gives a job with no unit a lane of its own, so that others can pass it.
func (d *dispatcher) isolate(j *job) {
	if shared := j.lane; shared.unit == "" {
		shared.remove(j)
		d.newLane(loneUnit(j.entry)).push(j)
		d.touch(shared)
		d.touch(j.lane)
	}
}

var errConnectionEnded = errors.New("the connection ended before the broker answered")

// collect acts on what the outlet's link has reported.
func (d *dispatcher) collect(o *outlet) {
	o.spent = o.events.take(o.spent)
	for _, event := range o.spent {
		switch {
		case event.opened != nil:
			o.session = event.opened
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
	j := o.land(result.Ref, d.now)
	if j == nil {
		return
	}
	if o == d.dead && isSharedFailure(j.entry) {
		d.check(d.shared.sent(j.entry, d.to.Name, result.Outcome == bridge.Accepted && !j.forgotten))
	}
	if !d.takeBack(j) {
		return
	}
	l := j.lane
	switch result.Outcome {
	case bridge.Accepted:
		d.countAccepted(o, j)
		l.setbacks, l.stalledSince = 0, time.Time{}
		d.finish(j)
	case bridge.Refused:
		d.isolate(j)
		d.countRefusal(o, j, reasonText(result.Reason))
	case bridge.TryLater:
		d.waitReason = reasonText(result.Reason)
		d.warnings.putOff.warn(o.state.logger, "the broker cannot take messages now; trying again", "reason", d.waitReason)
		l.cautiousUntil = d.now.Add(cautiousPeriod + resendBackoff.longest)
		d.setBack(l)
	case bridge.Unknown:
		// The copy must not go on this connection, behind later messages or ahead
		// of the first one.
		o.abandon(fmt.Errorf("the outcome of a send is unknown: %s", reasonText(result.Reason)))
		d.setBack(l)
	case bridge.Skipped:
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
		d.waitReason = ""
		return
	}
	d.counts.DeadLettered++
	d.warnings.deadLettered.warn(d.logger, "a message failed and is dead-lettered", "message_id", j.entry.Message.ID, "reason", j.failure)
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
