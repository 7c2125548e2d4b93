package router

import (
	"fmt"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

const doubtReason = "a send was cut off, and the broker cannot tell whether it arrived; look at the destination, then retry or skip the message"

// intercept finishes, fails or delays a job that must not be sent now, and reports whether it did.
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
	case max(j.entry.Reliability, Assured) < d.to.MaxReliability:
		d.condemn(j, fmt.Sprintf("the message's reliability is %v, and the destination's max_reliability is %v", j.entry.Reliability, d.to.MaxReliability))
	case !m.Expired(now):
		return d.misaddressed(j) || d.early(j, now)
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

// misaddressed gives a job its address, and ends it if it has none or has been there.
func (d *dispatcher) misaddressed(j *job) bool {
	address := d.to.Address
	if d.to.AddressOf != nil {
		var err error
		if address, err = d.to.AddressOf(j.entry.Message); err != nil {
			d.condemn(j, reasonText(err))
			return true
		}
		j.address = address
	}
	if (site{name: d.to.BrokerName, id: d.main.session.traits.BrokerID}).hasSeen(j.entry.Message, address) {
		d.counts.Looped++
		d.finish(j)
		return true
	}
	return false
}

// clockSlack is how early a message may seem, and still only wait on a direct
// route. One that its source has delayed is due by that broker's clock.
const clockSlack = 5 * time.Second

// early keeps back a job whose delivery time has not come, unless the broker will.
func (d *dispatcher) early(j *job, now message.Time) bool {
	due := j.entry.Message.DeliveryTime
	switch {
	case due <= now || d.main.session.traits.Delays:
		return false
	case d.stored == nil && due.Std().Sub(d.now) > clockSlack:
		d.condemn(j, "the message is not due until "+due.Std().Format(time.RFC3339)+", but the broker cannot delay it, and the route has no store to do it")
		return true
	case !d.to.DelaysAll: // where all wait as long, none could pass it anyway
		d.isolate(j)
	}
	j.notBefore = due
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
