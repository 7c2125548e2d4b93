package router

import (
	"cmp"
	"container/heap"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

func (d *dispatcher) touch(l *lane) { d.touched = append(d.touched, l) }

// settle works out the next step of each lane that has changed.
func (d *dispatcher) settle() {
	for i := 0; i < len(d.touched) && d.fault == nil; i++ { // a step may touch more
		d.advance(d.touched[i])
	}
	clear(d.touched)
	d.touched = d.touched[:0]
}

// advance puts a lane where it belongs: in a ready list, in backoff, in a hold,
// or out of memory.
func (d *dispatcher) advance(l *lane) {
	if l.retired || !l.wakeAt.IsZero() {
		return
	}
	if l.out > 0 {
		if l.unsent != nil && d.isPipelined(l) {
			d.makeReady(l, d.main)
		}
		return
	}
	l.unsent = l.head
	if l.setBack {
		l.setBack = false
		l.setbacks++
		d.putToSleep(l, d.now.Add(cmp.Or(d.to.RetryDelay, resendBackoff.after(l.setbacks))))
		return
	}
	if l.head == nil && l.parked {
		d.load(l, refillSize)
	}
	switch head := l.head; {
	case head == nil:
		d.retire(l)
	case head.failure != "":
		d.giveUpOn(head)
	case head.entry.UnitUnknown && d.isPartitioned():
		// Other partitions have passed it, so it can only be a dead letter.
		head.failure = head.entry.Failure
		d.giveUpOn(head)
	case head.entry.Failure != "":
		d.refilterer.submit(l.takeUnsent())
	case head.notBefore > message.TimeOf(d.now):
		d.sweep.resolved(l, d.now, false)
		d.putToSleep(l, head.notBefore.Std())
	default:
		d.makeReady(l, d.main)
	}
}

func (d *dispatcher) isPipelined(l *lane) bool {
	return l.unit == "" && !l.setBack && !d.main.isOrdered() && !d.now.Before(l.cautiousUntil)
}

func (d *dispatcher) makeReady(l *lane, o *outlet) {
	switch {
	case l.queuedAt == o:
	case l.passedOver:
		o.passedOver = append(o.passedOver, l)
	default:
		o.ready = append(o.ready, l)
	}
	l.queuedAt, l.passedOver = o, false
}

func (d *dispatcher) putToSleep(l *lane, wakeAt time.Time) {
	l.wakeAt, l.queuedAt = wakeAt, nil
	if l.head != nil {
		l.sleptAs = l.head.entry.Position.Seq
	}
	heap.Push(&d.sleepers, l)
}

func (d *dispatcher) wakeEarly(l *lane) {
	if !l.wakeAt.IsZero() {
		l.wakeAt = d.now
		heap.Init(&d.sleepers)
	}
}

func (d *dispatcher) wakeSleepers() {
	for len(d.sleepers) > 0 && !d.now.Before(d.sleepers[0].wakeAt) {
		l := heap.Pop(&d.sleepers).(*lane)
		l.wakeAt = time.Time{}
		d.touch(l)
	}
}
