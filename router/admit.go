package router

// This file has the ways in which jobs enter and leave a dispatcher's window.

func (d *dispatcher) hasRoom() bool { return d.jobs < d.route.From.Window && d.bytes < d.maxBytes }

// admit moves entries from the log to their lanes, and reports whether it moved any.
func (d *dispatcher) admit() bool {
	if d.barrier != nil || d.fault != nil || !d.hasRoom() && !d.spillStalled() {
		return false
	}
	if len(d.unread) == 0 {
		var err error
		d.unread, err = d.queue.Read(d.readBuffer, min(batchBytes, d.maxBytes-d.bytes))
		if !d.check(err) || len(d.unread) == 0 {
			return false
		}
	}
	d.applyChange() // so that the queue knows which units are parked
	for len(d.unread) > 0 && d.barrier == nil && d.fault == nil {
		d.place(d.unread[0])
		d.unread = dropFront(d.unread, 1)
	}
	// Behind a held unit there may be millions to park. The others come first.
	if len(d.change.Parked) > 0 {
		d.settle()
		d.work.Raise()
		return false
	}
	return true
}

// place puts an entry from the log behind the others of its unit.
func (d *dispatcher) place(entry *Entry) {
	unit := entry.Unit
	if entry.UnitUnknown || unit == "" && entry.Failure != "" {
		unit = loneUnit(entry)
	}
	l := d.lanes[unit]
	parked := l != nil && l.parked
	if l == nil && unit != "" {
		var err error
		parked, err = d.queue.IsParked(unit)
		d.check(err)
	}
	if parked {
		d.park(entry, unit)
		return
	}
	if l == nil {
		l = d.newLane(unit)
	}
	if entry.UnitUnknown && !d.isPartitioned() {
		d.barrier = l
	}
	// One that failed under an earlier config goes through the filters again before it is held.
	if j := d.enqueue(l, entry); d.dead != nil || entry.TakenAt >= d.began {
		j.failure = entry.Failure
	}
}

func (d *dispatcher) newLane(unit string) *lane {
	l := &lane{unit: unit}
	d.lanes[unit] = l
	return l
}

func (d *dispatcher) enqueue(l *lane, entry *Entry) *job {
	j := &job{entry: entry, size: entry.Size()}
	d.jobs++
	d.bytes += j.size
	if l.unsent == nil {
		d.touch(l)
	}
	l.push(j)
	return j
}

// discard takes a job out of memory. Its entry stays wherever it is.
func (d *dispatcher) discard(j *job) {
	j.lane.remove(j)
	d.jobs--
	d.bytes -= j.size
	d.touch(j.lane)
}

// finish takes a job's entry out of the queue for good.
func (d *dispatcher) finish(j *job) {
	d.change.Finished = append(d.change.Finished, j.entry)
	d.discard(j)
	d.release(j.lane)
	d.main.ledger.forget(j.entry)
	if isSharedFailure(j.entry) {
		d.check(d.shared.finished(j.entry, d.to.Name))
	}
}

func (d *dispatcher) retire(l *lane) {
	l.retired = true
	delete(d.lanes, l.unit)
	d.sweep.resolved(l, d.now, false)
	if d.barrier == l {
		d.barrier = nil
	}
}

// forget drops every job, because the source is going to deliver them again.
// One that is out keeps its place until it is back, so that its copy follows it.
func (d *dispatcher) forget() {
	d.applyChange()
	clear(d.unread)
	d.unread, d.barrier, d.sweep, d.waitReason = nil, nil, sweep{}, ""
	for _, l := range d.lanes {
		l.parked, l.hold, l.swept, l.queuedAt = false, Hold{}, false, nil
		for j := l.head; j != nil; {
			next := j.next
			if j.forgotten = true; !j.out {
				d.discard(j)
			}
			j = next
		}
	}
	d.work.Raise()
}
