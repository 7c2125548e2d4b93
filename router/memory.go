package router

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// memoryLog is the log of a direct route. The source is what keeps its entries
// safe: each one that it holds keeps its delivery from being acknowledged.
type memoryLog struct {
	queues map[string]*memoryQueue
	// maxEntries bounds each queue, where the source's window does not.
	maxEntries int

	mu      sync.Mutex // guards the queues too
	lastSeq uint64
	notes   map[string][]byte
	// freed is woken when entries leave.
	freed wake.Broadcast
}

func newMemoryLog(destinations []string, maxEntries int) *memoryLog {
	log := &memoryLog{queues: map[string]*memoryQueue{}, maxEntries: maxEntries, notes: map[string][]byte{}}
	for _, name := range destinations {
		log.queues[name] = &memoryQueue{log: log, ready: wake.NewSignal(), lot: map[string]*memoryUnit{}}
	}
	return log
}

func (l *memoryLog) Queue(destination string) Queue { return l.queues[destination] }

// Append waits for room even though the source has a window of its own, because
// filters can make much more of a message than the source delivered.
func (l *memoryLog) Append(ctx context.Context, entries []*Entry, done func(error)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.lacksRoom() && !AreMended(entries) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		freed := l.freed.Next()
		l.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
	for _, entry := range entries {
		l.lastSeq++
		entry.Position.Seq = l.lastSeq
		for _, name := range entry.To {
			queue := l.queues[name]
			queue.unread = append(queue.unread, entry)
			queue.add(entry)
		}
	}
	for _, queue := range l.queues {
		queue.ready.Raise()
	}
	done(nil)
	return nil
}

func (l *memoryLog) isFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lacksRoom()
}

func (l *memoryLog) lacksRoom() bool {
	for _, queue := range l.queues {
		// Twice the source's window, so that messages held there do not fill it alone.
		if queue.bytes >= 2*windowBytes || queue.depth.Entries >= l.maxEntries {
			return true
		}
	}
	return false
}

func (l *memoryLog) Note(name string) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.notes[name], nil
}

func (l *memoryLog) SetNote(name string, content []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if content == nil {
		delete(l.notes, name)
	} else {
		l.notes[name] = content
	}
	return nil
}

// empty drops every entry, for a source that is going to deliver them again.
func (l *memoryLog) empty() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.notes)
	for _, queue := range l.queues {
		queue.unread, queue.depth, queue.bytes = nil, Depth{}, 0
		clear(queue.lot)
	}
	l.freed.Wake()
}

type memoryQueue struct {
	log    *memoryLog
	ready  wake.Signal
	unread []*Entry
	lot    map[string]*memoryUnit
	// sortedUnits serves the pages of a listing. It may have units that have left, and is nil once one has come.
	sortedUnits []string
	depth       Depth
	bytes       int
}

type memoryUnit struct {
	hold    Hold
	entries []*Entry // in order
}

func (u *memoryUnit) find(position Position) (index int, found bool) {
	return slices.BinarySearchFunc(u.entries, position, func(entry *Entry, position Position) int {
		return entry.Position.Compare(position)
	})
}

func (q *memoryQueue) add(entry *Entry) {
	entry.receipt.keep()
	q.depth.Entries++
	q.bytes += entry.Size()
}

func (q *memoryQueue) Ready() <-chan struct{} { return q.ready }

func (q *memoryQueue) Read(batch []*Entry, maxBytes int) ([]*Entry, error) {
	q.log.mu.Lock()
	defer q.log.mu.Unlock()
	had := len(batch)
	batch = fill(batch, q.unread, maxBytes)
	q.unread = dropFront(q.unread, len(batch)-had)
	return batch, nil
}

func fill(batch, from []*Entry, maxBytes int) []*Entry {
	for _, entry := range from {
		if len(batch) == cap(batch) || maxBytes <= 0 {
			break
		}
		batch = append(batch, entry)
		maxBytes -= entry.Size()
	}
	return batch
}

// dropFront removes the first n items and lets the collector have them.
func dropFront[T any](items []T, n int) []T {
	clear(items[:n])
	return items[n:]
}

func (q *memoryQueue) IsParked(unit string) (bool, error) {
	return q.lot[unit] != nil, nil // only the dispatcher changes the lot, so no lock
}

func (q *memoryQueue) ReadParked(unit string, after Position, batch []*Entry, maxBytes int) ([]*Entry, error) {
	parked := q.lot[unit]
	if parked == nil {
		return batch, nil
	}
	start, found := parked.find(after)
	if found {
		start++
	}
	return fill(batch, parked.entries[start:], maxBytes), nil
}

func (q *memoryQueue) ParkedUnits(from string, limit int) ([]ParkedUnit, error) {
	if q.sortedUnits == nil || len(q.sortedUnits) > 2*len(q.lot) {
		q.sortedUnits = slices.Sorted(maps.Keys(q.lot))
	}
	var units []ParkedUnit
	next, _ := slices.BinarySearch(q.sortedUnits, from)
	for ; next < len(q.sortedUnits) && len(units) < limit; next++ {
		if parked := q.lot[q.sortedUnits[next]]; parked != nil {
			units = append(units, ParkedUnit{Unit: q.sortedUnits[next], Hold: parked.hold, Entries: len(parked.entries)})
		}
	}
	return units, nil
}

func (q *memoryQueue) Apply(change *Change) error {
	q.log.mu.Lock()
	defer q.log.mu.Unlock()
	for _, entry := range change.Parked {
		unit := q.lot[entry.Unit]
		if unit == nil {
			unit = &memoryUnit{}
			q.lot[entry.Unit], q.sortedUnits = unit, nil
		}
		index, _ := unit.find(entry.Position)
		unit.entries = slices.Insert(unit.entries, index, entry)
		q.depth.Parked++
		q.add(entry)
	}
	for _, held := range change.Holds {
		if unit := q.lot[held.Unit]; unit != nil {
			q.setHold(unit, held.Hold)
		}
	}
	for _, entry := range change.Finished {
		if entry.Parked {
			q.unpark(entry)
		}
		q.depth.Entries--
		q.bytes -= entry.Size()
		entry.receipt.release()
	}
	q.log.freed.Wake()
	return nil
}

func (q *memoryQueue) unpark(entry *Entry) {
	unit := q.lot[entry.Unit]
	if index, _ := unit.find(entry.Position); index == 0 {
		unit.entries = dropFront(unit.entries, 1)
	} else {
		unit.entries = slices.Delete(unit.entries, index, index+1)
	}
	q.depth.Parked--
	if len(unit.entries) == 0 {
		q.setHold(unit, Hold{})
		delete(q.lot, entry.Unit)
	}
}

func (q *memoryQueue) setHold(unit *memoryUnit, hold Hold) {
	if unit.hold.IsSet() {
		q.depth.HeldUnits--
	}
	if unit.hold = hold; hold.IsSet() {
		q.depth.HeldUnits++
	}
}

// Checkpoint is always nil: no doubt outlives the process that has the messages.
func (q *memoryQueue) Checkpoint() ([]byte, error) { return nil, nil }

func (q *memoryQueue) Depth() Depth {
	q.log.mu.Lock()
	defer q.log.mu.Unlock()
	return q.depth
}
