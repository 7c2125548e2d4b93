package router

import (
	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// The properties that a dead letter gains.
const (
	ErrorProperty    = "router_error"
	RouteProperty    = "router_route"
	FailedAtProperty = "router_failed_at"
	// ToProperty names the destination that failed. It is empty if the message
	// failed before it reached any.
	ToProperty = "router_to"
	// ExpirationProperty has the message's expiry, in epoch milliseconds, if it had one.
	ExpirationProperty = "router_expiration"
	// FromProperty is the queue or topic on which the message was received.
	FromProperty = "router_from"
	// LetterProperty is the same for every copy of one dead letter.
	LetterProperty = "router_letter"
	// FilteredProperty marks a letter that is not the unfiltered message: one part of
	// a split, or a message that was stored before the route had a dead-letter queue.
	FilteredProperty = "router_filtered"
	// UnitProperty has the unit of such a letter.
	UnitProperty = "router_unit"
)

// failedAtFormat is RFC 3339 with a fixed width, so that a selector can match it with LIKE.
const failedAtFormat = "2006-01-02T15:04:05.000Z07:00"

// giveUpOn sends a failed job at the head of its lane to the dead-letter queue,
// or else holds it.
func (d *dispatcher) giveUpOn(j *job) {
	if d.dead == nil || j.deadTries >= d.to.Tries {
		d.hold(j.lane, Hold{Reason: j.failure})
		return
	}
	if isSharedFailure(j.entry) {
		turn, err := d.shared.claim(j.entry, d.to.Name)
		switch {
		case !d.check(err):
			return
		case turn == alreadySent:
			d.finish(j)
			return
		case turn == beingSent:
			d.setBack(j.lane)
			d.touch(j.lane)
			return
		}
		j.forAll = turn == sendForAll
	} else {
		j.forAll = j.entry.Failure != "" && !j.entry.Routed
	}
	d.sweep.resolved(j.lane, d.now, d.dead.session != nil) // the other held units must not wait for this link
	d.makeReady(j.lane, d.dead)
}

func (d *dispatcher) launchDeadLetter(j *job, batch *sentBatch) bridge.Envelope {
	original := j.entry.Original
	if original == nil {
		original = j.entry.Message
	}
	to := d.to.Name
	if j.forAll {
		to = ""
	}

	letter := sealTrail(original).Clone()
	letter.NonPersistent, letter.Expiration, letter.DeliveryTime = false, 0, 0
	letter.Properties.Set(ErrorProperty, message.StringValue(j.failure))
	letter.Properties.Set(RouteProperty, message.StringValue(d.route.Name))
	letter.Properties.Set(ToProperty, message.StringValue(to))
	letter.Properties.Set(FailedAtProperty, message.StringValue(d.now.UTC().Format(failedAtFormat)))
	if original.Expiration != 0 {
		letter.Properties.Set(ExpirationProperty, message.LongValue(int64(original.Expiration)))
	}
	if from := j.entry.Message.Destination; from.Name != "" {
		letter.Properties.Set(FromProperty, message.StringValue(from.String()))
	}
	if j.entry.Filtered && j.entry.Original == nil {
		letter.Properties.Set(FilteredProperty, message.BoolValue(true))
		// Its unit may have come from what the filters removed, or only have marked.
		letter.Properties.Set(UnitProperty, message.StringValue(j.entry.Unit))
	}

	envelope := d.dead.launch(j, batch, d.now)
	letter.Properties.Set(LetterProperty, message.StringValue(envelope.Key.String()))
	envelope.Message = letter
	return envelope
}
