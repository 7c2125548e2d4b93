package router

import "time"

const (
	// refillSize is how many parked entries a moving lane loads at a time.
	refillSize = 256
	// spillAfter is how long a lane may wait before it must give up its share of
	// a full window.
	spillAfter = 2 * time.Second
)

// park moves an entry from the log to the lot, and returns it as it is there.
func (d *dispatcher) park(entry *Entry, unit string) *Entry {
	parked := *entry
	parked.Unit, parked.Parked = unit, true
	d.change.Parked = append(d.change.Parked, &parked)
	d.change.Finished = append(d.change.Finished, entry)
	return &parked
}

// spill parks a lane's unit, and keeps in memory only the head and what is out.
func (d *dispatcher) spill(l *lane) {
	for j := l.head; j != nil; j = j.next {
		if !j.entry.Parked && !j.forgotten {
			j.entry = d.park(j.entry, l.unit)
		}
	}
	for l.tail != l.head && !l.tail.out {
		d.discard(l.tail)
	}
	if l.parked = true; l.tail != nil {
		l.loaded = l.tail.entry.Position
	}
}

// spillStalled makes room in a full window by parking the units that are stuck,
// and reports whether there is room now. An outage needs no parking, since no
// other unit could use the room.
func (d *dispatcher) spillStalled() bool {
	if d.now.Before(d.nextSpill) {
		return false
	}
	d.nextSpill = d.now.Add(spillAfter / 4)
	for _, l := range d.lanes {
		if l.unit == "" || l.head == nil {
			continue
		}
		stuck := l.setbacks > 1 && !l.stalledSince.IsZero() && d.now.Sub(l.stalledSince) >= spillAfter
		delayed := !d.to.DelaysAll && l.head.notBefore.Std().Sub(d.now) > spillAfter
		switch {
		case d.dead != nil && l.head.failure != "" && l.out == 0 && (stuck || d.dead.session == nil):
			d.hold(l, Hold{Reason: l.head.failure + "; and the dead-letter queue cannot take it now"})
		case d.stored != nil && l.out == 0 && (delayed || stuck && d.mayTakeOthers(l)):
			d.evict(l, unheldRetry)
		case stuck && l.head != l.tail:
			d.spill(l)
		}
	}
	return d.hasRoom()
}

// mayTakeOthers reports whether another unit could fare better than a stuck one.
// At one address that accepts nothing, it would only take this one's place.
func (d *dispatcher) mayTakeOthers(stuck *lane) bool {
	return d.to.AddressOf != nil || d.to.HasMembers || d.lastAccepted.After(stuck.stalledSince)
}

// load brings up to count of a parked unit's next entries into its lane. Once
// there are none, the unit is no longer parked.
func (d *dispatcher) load(l *lane, count int) {
	d.applyChange()
	if !d.hasRoom() {
		count = 1
	}
	entries, err := d.queue.ReadParked(l.unit, l.loaded, make([]*Entry, 0, count), batchBytes)
	if !d.check(err) {
		return
	}
	l.parked = len(entries) > 0
	for _, entry := range entries {
		d.enqueue(l, entry)
		l.loaded = entry.Position
	}
}

// hold takes a lane whose head has failed out of memory, until the sweep or an
// operator tries it again. A barrier stays, since nothing can pass it anyway.
func (d *dispatcher) hold(l *lane, hold Hold) {
	if hold.Since = l.hold.Since; !l.hold.IsSet() {
		hold.Since = d.now
		d.warnings.held.warn(d.logger, "a message failed and is held with its unit",
			"message_id", l.head.entry.Message.ID, "unit", l.unit, "holds_route", l == d.barrier, "reason", hold.Reason)
	}
	l.hold = hold
	if l == d.barrier {
		d.giveOneMoreTry(l.head)
		d.putToSleep(l, d.now.Add(d.route.HeldRetry))
		return
	}
	d.evict(l, d.route.HeldRetry)
	d.change.Holds = append(d.change.Holds, ParkedUnit{Unit: l.unit, Hold: hold})
}

// evict parks a lane that has nothing out, and leaves it to the sweep.
func (d *dispatcher) evict(l *lane, sweepIn time.Duration) {
	d.sweep.oldestNow = earlier(d.sweep.oldestNow, l.head.entry.TakenAt)
	d.spill(l)
	d.discard(l.head)
	d.retire(l)
	d.sweep.schedule(d.now.Add(sweepIn))
}

func (d *dispatcher) giveOneMoreTry(j *job) {
	j.failure, j.tries, j.deadTries = "", d.to.Tries-1, d.to.Tries-1
}

// release ends a lane's hold, now that its head has gone on.
func (d *dispatcher) release(l *lane) {
	d.sweep.resolved(l, d.now, true)
	if l.hold.IsSet() {
		l.hold = Hold{}
		d.change.Holds = append(d.change.Holds, ParkedUnit{Unit: l.unit})
	}
}

// revive gives a parked unit a lane again.
func (d *dispatcher) revive(unit ParkedUnit) *lane {
	l := d.newLane(unit.Unit)
	l.hold = unit.Hold
	d.load(l, 1)
	if l.head != nil && l.hold.IsSet() {
		d.giveOneMoreTry(l.head)
	}
	d.touch(l)
	return l
}
