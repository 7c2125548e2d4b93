package router

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/wake"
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
	pipeline   *Pipeline
	route      *Route
	to         *Destination
	queue      Queue
	stored     StoredLog // nil on a direct route
	logger     *slog.Logger
	main, dead *outlet // dead is nil without a dead-letter queue
	refilterer *refilterer
	shared     *sharedFailures
	work       wake.Signal
	began      message.Time
	// partitions counts the queues that the destination has. maxBytes and the pace are a share among sharedBy.
	partitions         func() int
	sharedBy, maxBytes int
	// rested is raised whenever a round ends while draining.
	rested wake.Signal

	// applyingSince and lastStatus let a status be given while the queue keeps a round waiting.
	applyingSince atomic.Int64
	lastStatus    atomic.Pointer[DestinationStatus]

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

	// While draining it finishes what it can. While winding down, only what is out.
	draining, windingDown bool
	// paused and routePaused stop the sending.
	paused, routePaused bool
	counts              DestinationCounts
	// waitReason is why the broker last put a message off, until it takes one.
	waitReason string
	// lastAccepted is when it last took one, and lastAcceptedSend when the latest that it took was sent.
	lastAccepted, lastAcceptedSend time.Time
	// aside has the lanes of suspects with no unit.
	aside      []*lane
	latency    Histogram
	bytesSaved atomic.Int64
	warnings   struct{ putOff, held, deadLettered, expired, abandoned throttle }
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
		case <-d.work:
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
	d.takeShare()
	for _, o := range d.outlets() {
		d.collect(o)
		o.enforceDeadline(d.now)
	}
	d.collectRefiltered()
	d.wakeSleepers()
	d.continueSweep()
	d.settle()
	d.sendReady() // so that the broker has work while the store is read
	for d.admit() {
		d.settle()
	}
	d.sendReady()
	d.applyChange()
	if len(d.touched) > 0 {
		d.work.Raise()
	}
	if d.draining {
		d.rested.Raise()
	}
}

// takeShare follows a change in the number of partitions.
func (d *dispatcher) takeShare() {
	if count := d.partitions(); count != d.sharedBy {
		d.sharedBy, d.maxBytes, d.main.pace = count, max(windowBytes/count, leastWindowBytes), newPacer(d.to, count)
	}
}

// isPartitioned says that no barrier here could stop the whole route.
func (d *dispatcher) isPartitioned() bool { return d.partitions() > 1 }

func (d *dispatcher) sendReady() {
	if d.maySend() {
		for _, o := range d.outlets() {
			d.send(o)
		}
	}
}

func (d *dispatcher) maySend() bool { return !d.paused && !d.routePaused && !d.windingDown }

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
		d.applyingSince.Store(d.now.UnixNano())
		d.check(d.queue.Apply(&d.change))
		d.applyingSince.Store(0)
	}
	d.change.reset()
}
