package router

import (
	"fmt"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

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
		if len(envelopes) == 0 {
			continue
		}
		if o.ledger != nil {
			o.ledger.begin(o.flight, o.salt, d.now)
			d.change.Sync = true
			if d.applyChange(); d.fault != nil {
				return
			}
		}
		o.session.batches.put(envelopes)
	}
	if o.ledger != nil && o.session != nil && o.batchesOut == 0 && len(o.ready) > 0 {
		o.ledger.prepare(o.session)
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
		if d.intercept(l.unsent, now) {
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

const doubtReason = "a send was cut off, and the broker cannot tell whether it arrived; look at the destination, then retry or skip the message"

// intercept finishes or fails a job that must not be sent, and reports whether it did.
func (d *dispatcher) intercept(j *job, now message.Time) bool {
	m := j.entry.Message
	verdict, judged := d.main.ledger.verdict(j.entry)
	switch {
	case judged && verdict == bridge.Arrived:
		d.counts.Sent++
		d.finish(j)
	case judged && d.route.Guarantee == AtMostOnce:
		d.abandon(j)
	case judged:
		d.condemn(j, doubtReason)
		j.deadTries = d.to.Tries // it may have arrived, so it is no dead letter
	case j.entry.Reliability < d.to.MaxReliability:
		d.condemn(j, fmt.Sprintf("the message's reliability is %v, and the destination's max_reliability is %v", j.entry.Reliability, d.to.MaxReliability))
	case !m.Expired(now):
		return false
	case d.dead != nil:
		d.counts.Expired++
		d.condemn(j, "the message expired at "+m.Expiration.Std().Format(time.RFC3339Nano))
	default:
		d.counts.Expired++
		d.warnings.expired.warn(d.logger, "an expired message is dropped", "message_id", m.ID, "expired_at", m.Expiration.Std())
		d.finish(j)
	}
	return true
}

// condemn fails a job for a reason that more tries would not change.
func (d *dispatcher) condemn(j *job, reason string) {
	d.isolate(j)
	j.failure = reason
}

func (d *dispatcher) abandon(j *job) {
	d.counts.Abandoned++
	d.warnings.abandoned.warn(d.logger, "a message may not have arrived, and at_most_once forbids sending it again", "message_id", j.entry.Message.ID)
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
