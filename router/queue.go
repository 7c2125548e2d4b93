package router

import (
	"cmp"
	"context"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// Entry is a message on its way to one or more destinations. It is shared by
// their dispatchers, and read-only once it is in a [Log].
type Entry struct {
	Position Position
	// Unit is empty for a message that has none.
	Unit string
	// Key is the same for every copy of this entry, and differs for every other.
	Key bridge.Key
	// Identity, if not zero, is what makes two messages one under exactly-once.
	Identity bridge.Key
	// To names the destinations that get the entry.
	To          []string
	Reliability Reliability

	// TakenAt is when the route took the message from its source.
	TakenAt message.Time

	Message *message.Message
	// Filtered says that Message is not the one that was taken.
	Filtered bool
	// Original is the one that was taken, if Filtered and it may be needed as a dead
	// letter. The parts of a split have none: each would keep a copy of the whole.
	Original *message.Message
	// Replayed says that the message came back from the dead-letter queue.
	Replayed bool
	// Mended marks an entry that is appended in the place of a failed one, which
	// cannot be finished before. It is not stored.
	Mended bool

	// Failure says why the message could not be filtered. Message is then the
	// unfiltered one.
	Failure string
	// Routed marks a failure that concerns only the destination in To, and not whichever the route has.
	Routed bool
	// UnitUnknown marks a failure that came before the unit could be known.
	// Nothing may pass such an entry.
	UnitUnknown bool

	// Parked marks an entry that is in a queue's lot, and no longer in the log.
	Parked bool

	receipt *receipt
}

// entryOverhead stands for the memory that an entry takes whatever its message holds.
const entryOverhead = 512

// Size is roughly the memory that the entry keeps in use.
func (e *Entry) Size() int {
	size := entryOverhead + e.Message.Size()
	if e.Original != nil {
		size += e.Original.Size()
	}
	return size
}

// AreMended reports whether the entries of one append are Mended. All are, or none.
func AreMended(entries []*Entry) bool { return len(entries) > 0 && entries[0].Mended }

// Position orders a route's entries.
type Position struct {
	// Seq is given by the log. It is never zero and never reused.
	Seq uint64
	// Part is zero in the log. It numbers the entries that replace a failed one
	// when it passes the filters at last.
	Part uint32
}

// Compare returns -1, 0 or +1 as p is before, at or after other.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Seq, other.Seq), cmp.Compare(p.Part, other.Part))
}

// Log is a route's entries in source order, with a queue for each destination.
type Log interface {
	// Append numbers the entries and adds them, and does not keep the slice. It
	// waits while the log is full, and is safe for concurrent use. Entries that
	// are Mended wait for nothing that only finishing entries would bring about.
	//
	// Unless it fails, it calls done once, when the source need no longer keep the
	// entries for the log's sake: later, from another goroutine, or before it
	// returns. done does not block. An error there means that the log is broken.
	Append(ctx context.Context, entries []*Entry, done func(error)) error
	// Queue is the view of the named destination.
	Queue(destination string) Queue

	// Note returns what SetNote last set under that name, or nil.
	Note(name string) ([]byte, error)
	// SetNote keeps a few bytes for as long as the entries. Nil removes them.
	SetNote(name string, content []byte) error
}

// Queue is the entries that one destination has yet to finish. One goroutine
// uses it at a time.
//
// It has two parts. The log is read once, front to back. The lot is where the
// entries of a unit that cannot move are parked, so that they take no room in
// the dispatcher and the reading can go on. It is read unit by unit.
type Queue interface {
	// Ready receives a signal when Read may have more.
	Ready() <-chan struct{}
	// Read appends the next entries of the log to batch, without waiting. It
	// stops at the batch's capacity, or once their sizes reach maxBytes.
	Read(batch []*Entry, maxBytes int) ([]*Entry, error)

	// IsParked reports whether the lot has entries of the unit. It is asked for
	// every entry, so it must be cheap.
	IsParked(unit string) (bool, error)
	// ReadParked is like Read for the unit's parked entries past a position.
	ReadParked(unit string, after Position, batch []*Entry, maxBytes int) ([]*Entry, error)
	// ParkedUnits lists up to limit of the lot's units in byte order, starting at from.
	ParkedUnits(from string, limit int) ([]ParkedUnit, error)

	// Apply makes a change, all of it or none. It does not keep the slices.
	// It never waits for room, since finishing entries is what makes room.
	Apply(change *Change) error
	// Checkpoint is that of the last change that had one, or nil.
	Checkpoint() ([]byte, error)
	Depth() Depth
}

// Change is what a dispatcher has decided. Its parts apply in the order written.
type Change struct {
	// Parked enter the lot, each under its Unit and Position. They may come
	// before or between the entries that their unit has there.
	Parked []*Entry
	// Holds set or clear the holds of parked units.
	Holds []ParkedUnit
	// Finished leave the lot if they are parked, and the log if not. A unit and
	// its hold leave the lot with its last entry.
	Finished []*Entry

	// Checkpoint, if not nil, replaces the queue's. It is the dispatcher's record
	// of the sends that are in doubt.
	Checkpoint []byte
	// Sync makes Apply wait until this change and all before it are on disk.
	Sync bool
}

func (c *Change) isEmpty() bool {
	return len(c.Parked)+len(c.Holds)+len(c.Finished) == 0 && c.Checkpoint == nil && !c.Sync
}

func (c *Change) reset() {
	clear(c.Parked)
	clear(c.Finished)
	*c = Change{Parked: c.Parked[:0], Finished: c.Finished[:0]}
}

// ParkedUnit is a unit in the lot.
type ParkedUnit struct {
	Unit string
	Hold Hold
	// Entries is how many of the unit's entries are parked. A [Change] ignores it.
	Entries int
}

// Hold says why a unit's first message cannot go on. Its zero value is no hold.
type Hold struct {
	Reason string
	Since  time.Time
}

// IsSet reports whether there is a hold.
func (h Hold) IsSet() bool { return h.Reason != "" }

// Depth counts what a queue holds.
type Depth struct {
	// Entries is all that are not finished, in the log or the lot.
	Entries int
	// Parked is those of them in the lot.
	Parked int
	// HeldUnits is the parked units that have a hold.
	HeldUnits int
}
