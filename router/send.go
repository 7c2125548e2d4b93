package router

import (
	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// send hands the outlet's link as many batches as its ready lanes make.
func (d *dispatcher) send(o *outlet) {
	if len(o.passedOver) > 0 {
		o.ready, o.passedOver = append(o.passedOver, o.ready...), nil
	}
	for limit := o.batchLimit(d.now); limit > 0 && len(o.ready) > 0 && d.fault == nil; limit = o.batchLimit(d.now) {
		batch := &sentBatch{sentAt: d.now}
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
		o.pace.spend(d.now, len(envelopes))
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
	first, runs := len(envelopes), !pipelined && !d.main.isOrdered()
	switch {
	case runs && l.unit != "" && d.main.session.traits.TakesRuns: // the lane with no unit may be pipelined before a run is back
		limit = min(limit, first+l.nextRun())
	case runs:
		limit = first + 1
	}
	for l.unsent.mayGo(now) {
		if d.intercept(l.unsent, now) {
			continue
		}
		j := l.takeUnsent()
		j.implicated = j.implicated || j.suspicions > 0 && d.lastAcceptedSend.After(j.suspectedAt)
		envelope := d.main.launch(j, batch, d.now)
		envelope.Message, envelope.Address, envelope.Unit = j.entry.Message, j.address, j.entry.Unit
		envelope.Follows = runs && len(envelopes) > first
		if d.route.Tracer != nil {
			envelope.Message, j.endSpan = d.route.Tracer.Sending(d.route.Name, d.to.Name, j.entry)
		}
		envelopes = append(envelopes, envelope)
		if len(envelopes) == limit || batch.bytes >= batchBytes {
			break
		}
	}
	if l.out == 0 {
		d.touch(l)
	} else if pipelined && l.unsent.mayGo(now) {
		d.makeReady(l, d.main)
	}
	return envelopes
}
