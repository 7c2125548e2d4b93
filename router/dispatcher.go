package router

import (
	"cmp"
	"container/heap"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// dispatcher sends one destination's queue, keeping each unit in order.
//
// It is a state machine that never waits for a broker or a filter: its links
// and its refilterer do that, and report back. Its invariants:
//
//   - A unit's jobs are in its lane in source order, and only the front goes out.
//   - If a unit has entries in the lot, then all its unfinished entries that have
//     been read from the log are there. The lane has only copies of the first few.
//   - Nothing is admitted while there is a barrier, a failed message of unknown unit.
//   - An entry leaves its queue only by finish, and that only once it is confirmed,
//     dead-lettered, expired, replaced by its parts or skipped.
type dispatcher struct {
	route      *Route
	to         *Destination
	queue      Queue
	stored     StoredLog // nil on a direct route
	logger     *slog.Logger
	main, dead *outlet // dead is nil without a dead-letter queue
	refilterer *refilterer
	shared     *sharedFailures
	wake       signal
	// rested is raised whenever a round ends while draining.
	rested signal

	// mu is held for each round, and by whoever looks or acts from outside.
	mu  sync.Mutex
	now time.Time
	// fault is the first error of the queue. It ends the dispatcher.
	fault error

	lanes    map[string]*lane
	sleepers sleepers
	barrier  *lane
	// jobs and bytes are the window: what the lanes hold.
	jobs, bytes int
	// unread is read from the log and not yet admitted. It is part of readBuffer.
	unread, readBuffer []*Entry
	// change gathers a round's decisions, and touched the lanes to look at after it.
	change  Change
	touched []*lane
	sweep   sweep
	// nextSpill keeps a full window from being searched in every round.
	nextSpill time.Time

	draining bool
	// paused and routePaused stop the sending.
	paused, routePaused bool
	counts              DestinationCounts
	// waitReason is why the broker last put a message off, until it takes one.
	waitReason   string
	lastAccepted time.Time
	latency      Histogram
	bytesSaved   atomic.Int64
	warnings     struct{ putOff, held, deadLettered, expired, abandoned throttle }
}

func (d *dispatcher) run(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var timerAt time.Time
	for {
		d.mu.Lock()
		d.round()
		next, fault := d.nextDeadline(), d.fault
		d.mu.Unlock()
		if fault != nil {
			return fault
		}
		// A timer that fires early costs one idle round, which is less than moving it each time.
		if !next.IsZero() && (timerAt.IsZero() || next.Before(timerAt)) {
			timerAt = next
			timer.Reset(time.Until(next))
		}
		select {
		case <-d.wake:
		case <-d.queue.Ready():
		case <-timer.C:
			timerAt = time.Time{}
		case <-ctx.Done():
			return nil
		}
	}
}

// round does all that can be done now.
func (d *dispatcher) round() {
	d.now = time.Now()
	for _, o := range d.outlets() {
		d.collect(o)
		o.enforceDeadline(d.now)
	}
	d.collectRefiltered()
	d.wakeSleepers()
	d.continueSweep()
	d.settle()
	for d.admit() {
		d.settle()
	}
	if d.maySend() {
		for _, o := range d.outlets() {
			d.send(o)
		}
	}
	d.applyChange()
	if len(d.touched) > 0 {
		d.wake.raise()
	}
	if d.draining {
		d.rested.raise()
	}
}

// maySend is false while a stored route drains, since what is not sent is safe where it is.
func (d *dispatcher) maySend() bool {
	return !d.paused && !d.routePaused && (!d.draining || d.stored == nil)
}

func (d *dispatcher) outlets() []*outlet {
	if d.dead == nil {
		return []*outlet{d.main}
	}
	return []*outlet{d.main, d.dead}
}

func (d *dispatcher) nextDeadline() time.Time {
	var next time.Time
	consider := func(deadline time.Time) {
		if !deadline.IsZero() && (next.IsZero() || deadline.Before(next)) {
			next = deadline
		}
	}
	for _, o := range d.outlets() {
		consider(o.deadline())
		if len(o.ready) > 0 && o.pace.resumeAt.After(d.now) {
			consider(o.pace.resumeAt)
		}
	}
	if len(d.sleepers) > 0 {
		consider(d.sleepers[0].wakeAt)
	}
	if !d.draining {
		consider(d.sweep.deadline())
	}
	if !d.hasRoom() && d.barrier == nil {
		consider(d.nextSpill)
	}
	return next
}

// check records an error of the queue, and reports whether all is still well.
func (d *dispatcher) check(err error) bool {
	if d.fault == nil {
		d.fault = err
	}
	return d.fault == nil
}

func (d *dispatcher) applyChange() {
	if d.main.ledger != nil && d.main.ledger.changed {
		d.change.Checkpoint = d.main.ledger.checkpoint()
	}
	if !d.change.isEmpty() && d.fault == nil {
		d.check(d.queue.Apply(&d.change))
	}
	d.change.reset()
}

func (d *dispatcher) hasRoom() bool { return d.jobs < d.route.From.Window && d.bytes < windowBytes }

// admit moves entries from the log to their lanes, and reports whether it moved any.
func (d *dispatcher) admit() bool {
	if d.barrier != nil || d.fault != nil || !d.hasRoom() && !d.spillStalled() {
		return false
	}
	if len(d.unread) == 0 {
		var err error
		d.unread, err = d.queue.Read(d.readBuffer, min(batchBytes, windowBytes-d.bytes))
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
		d.wake.raise()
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
	if entry.UnitUnknown {
		d.barrier = l
	}
	d.enqueue(l, entry).failure = entry.Failure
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
	if l.queuedAt != o {
		l.queuedAt = o
		o.ready = append(o.ready, l)
	}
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
	d.wake.raise()
}
