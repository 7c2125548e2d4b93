package router

import (
	"crypto/subtle"
	"fmt"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// slowestLink is the rate, in bytes a second, down to which a large batch gets
// the extra time that it needs to be confirmed.
const slowestLink = 64 << 10

// orderedBatchesOut is how many ordered batches may await their confirms. Each
// costs the broker a commit, so it pays to let the next one grow meanwhile.
const orderedBatchesOut = 2

// outlet is a dispatcher's side of a link: the lanes that wait to use it, and
// the jobs that it has.
type outlet struct {
	*link
	// salt makes the keys of this outlet differ from those of every other.
	salt bridge.Key

	pace pacer
	// ledger is set where a send must not be repeated blindly.
	ledger *ledger

	session *session // nil while the link is down
	// passedOver joins ready at its front.
	ready, passedOver []*lane
	spent             []linkEvent

	// flight has the job of each ref from firstRef on, or nil once it is back.
	flight              []*job
	firstRef            uint64
	jobsOut, batchesOut int
	// frontSince is when the oldest send became the oldest.
	frontSince time.Time
}

// sentBatch is what the jobs of one Send have in common.
type sentBatch struct {
	out    int
	bytes  int
	sentAt time.Time
}

// batchLimit is how many jobs the next batch may have, which may be none.
func (o *outlet) batchLimit(now time.Time) int {
	return min(o.sinkLimit(), o.pace.allowance(now, o.jobsOut))
}

func (o *outlet) sinkLimit() int {
	switch {
	case o.session == nil:
		return 0
	case o.ledger != nil && (o.batchesOut > 0 || !o.ledger.prepared):
		return 0
	case o.ledger != nil && !o.isOrdered():
		return roundSize
	case !o.isOrdered():
		return batchSize
	case o.batchesOut < orderedBatchesOut:
		return o.session.traits.OrderedBatch
	default:
		return 0
	}
}

func (o *outlet) isOrdered() bool { return o.session != nil && o.session.traits.OrderedBatch > 0 }

// launch records that j is part of batch, and returns its envelope without the message.
func (o *outlet) launch(j *job, batch *sentBatch, now time.Time) bridge.Envelope {
	if len(o.flight) == 0 {
		o.frontSince = now
	}
	if batch.out++; batch.out == 1 {
		o.batchesOut++
	}
	batch.bytes += j.size
	o.jobsOut++
	j.batch = batch
	o.flight = append(o.flight, j)
	return bridge.Envelope{Ref: o.firstRef + uint64(len(o.flight)-1), Key: salted(j.entry.Key, o.salt)}
}

func salted(key, salt bridge.Key) bridge.Key {
	subtle.XORBytes(key[:], key[:], salt[:])
	return key
}

// land returns the job that was sent as ref, or nil if it is back already.
func (o *outlet) land(ref uint64, now time.Time) (_ *job, sentAt time.Time) {
	index := ref - o.firstRef
	if index >= uint64(len(o.flight)) || o.flight[index] == nil {
		return nil, sentAt
	}
	j := o.flight[index]
	o.flight[index] = nil
	o.jobsOut--
	if j.batch.out--; j.batch.out == 0 {
		o.batchesOut--
	}
	sentAt, j.batch = j.batch.sentAt, nil
	for len(o.flight) > 0 && o.flight[0] == nil {
		o.flight, o.frontSince = o.flight[1:], now
		o.firstRef++
	}
	return j, sentAt
}

// deadline is when the oldest send is overdue, or zero if nothing is awaited.
func (o *outlet) deadline() time.Time {
	if len(o.flight) == 0 || o.session == nil || o.session.traits.Unhurried {
		return time.Time{}
	}
	return o.frontSince.Add(o.place.timeout() + time.Duration(o.flight[0].batch.bytes/slowestLink)*time.Second)
}

// enforceDeadline gives up a session whose broker has stopped confirming.
func (o *outlet) enforceDeadline(now time.Time) {
	if deadline := o.deadline(); !deadline.IsZero() && !now.Before(deadline) {
		o.abandon(fmt.Errorf("the broker has not confirmed a message in %v", now.Sub(o.frontSince).Round(time.Second)))
	}
}

// abandon ends the session. Its jobs stay out until the link says that it has closed.
func (o *outlet) abandon(reason error) {
	if o.session != nil {
		o.session.giveUp(reason)
		o.session = nil
	}
}
