package router

import (
	"cmp"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// job is an entry in a dispatcher's memory.
type job struct {
	entry      *Entry
	size       int
	lane       *lane
	prev, next *job

	// tries counts the attempts that failed through the message's own fault.
	tries int
	// failure is set once the message has failed for good. It is then on its way
	// to the dead-letter queue, or into a hold.
	failure string
	// deadTries counts the refusals by the dead-letter queue.
	deadTries int
	// forAll says that its dead letter stands for every destination.
	forAll bool

	// address is where it goes, if the destination has many.
	address message.Address
	// notBefore is its delivery time, if the router must keep it until then.
	notBefore message.Time

	// suspectedAt is when a broker first put it off for what may be its own fault, and suspicions how often.
	suspectedAt time.Time
	suspicions  int
	implicated  bool
	endSpan     func(bridge.Result)

	// batch is set while a sink has the job.
	batch *sentBatch
	// out says that a sink or the filters have the job.
	out bool
	// forgotten marks a job that was out when its source was lost. Whatever
	// happens to it, it only leaves.
	forgotten bool
}

// mayGo reports whether there is a job, and nothing known keeps it from its destination.
func (j *job) mayGo(now message.Time) bool {
	return j != nil && j.failure == "" && j.entry.Failure == "" && j.notBefore <= now
}

// lane is the jobs of one unit, in order. Jobs with no unit share one lane.
//
// The jobs that are out are always at the front. A lane sends again only when
// all of them are back, so a message can never pass one that may yet need to
// be repeated. Only the lane with no unit is pipelined instead.
type lane struct {
	unit       string
	head, tail *job
	// unsent is the first job that has not gone out since the lane was last at rest.
	unsent *job
	// length counts the jobs, and out those of them that are out.
	length, out int
	// stride is the longest that the next run may be. It is zero before the first.
	stride int
	// queuedAt is the outlet that has the lane in its ready list, if any.
	queuedAt *outlet
	// passedOver says that another unit's failure ended the batch before this one's
	// turn. It then keeps its place, or failing units could starve it.
	passedOver bool

	// setbacks counts the rounds in a row in which a job came back unsent.
	setbacks int
	// setBack says that this round has had one. The lane sends no more in it.
	setBack      bool
	stalledSince time.Time
	// wakeAt is when the lane's backoff ends, or zero if it is not in one.
	wakeAt time.Time
	// sleptAs keeps the lanes that wake at one moment in order.
	sleptAs uint64
	// cautiousUntil stops the pipelining for a while after a broker was full,
	// since such a broker may refuse one message and take the next.
	cautiousUntil time.Time

	// parked says that the unit's entries are in the lot, and that the lane has
	// only the first few. loaded is the last of those.
	parked bool
	loaded Position
	// hold is why the head failed before, until it passes.
	hold Hold
	// swept marks a lane that the sweep is waiting for.
	swept bool
	// retired marks a lane that has left memory, for the lists that still point to it.
	retired bool
}

func (l *lane) push(j *job) {
	j.lane, j.prev, j.next = l, l.tail, nil
	if l.tail == nil {
		l.head = j
	} else {
		l.tail.next = j
	}
	l.tail = j
	l.length++
	if l.unsent == nil {
		l.unsent = j
	}
}

func (l *lane) remove(j *job) {
	if l.unsent == j {
		l.unsent = j.next
	}
	if j.prev == nil {
		l.head = j.next
	} else {
		j.prev.next = j.next
	}
	if j.next == nil {
		l.tail = j.prev
	} else {
		j.next.prev = j.prev
	}
	j.prev, j.next = nil, nil
	l.length--
}

const (
	// leastRun is the backlog from which a unit goes in runs. They cost the broker more
	// than single messages, so units that take turns well enough do without.
	leastRun    = 8
	firstStride = 64
)

// nextRun is how many jobs may go as one run. It doubles while all are accepted.
func (l *lane) nextRun() int {
	if l.length < leastRun {
		return 1
	}
	stride := cmp.Or(l.stride, firstStride)
	l.stride = min(2*stride, bridge.MaxRun)
	return stride
}

// takeUnsent marks the next job as out.
func (l *lane) takeUnsent() *job {
	j := l.unsent
	j.out, l.unsent = true, j.next
	l.out++
	return j
}

// sleepers is a heap of the lanes in backoff, the first to wake on top.
type sleepers []*lane

func (s sleepers) Len() int { return len(s) }
func (s sleepers) Less(i, j int) bool {
	return cmp.Or(s[i].wakeAt.Compare(s[j].wakeAt), cmp.Compare(s[i].sleptAs, s[j].sleptAs)) < 0
}
func (s sleepers) Swap(i, j int)  { s[i], s[j] = s[j], s[i] }
func (s *sleepers) Push(item any) { *s = append(*s, item.(*lane)) }
func (s *sleepers) Pop() any {
	last := len(*s) - 1
	item := (*s)[last]
	(*s)[last], *s = nil, (*s)[:last]
	return item
}
