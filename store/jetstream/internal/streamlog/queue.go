package streamlog

import (
	"bytes"
	"errors"
	"math/bits"
	"slices"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// A destination reads this far ahead over all partitions, and at least so far in each.
const readAheadBytes, minReadAhead = 16 << 20, 2 << 20

// queue is a destination's [router.Queue] in one partition. The log's mu guards it.
type queue struct {
	log           *Log
	name          string
	ready, hungry wake.Signal
	*queueState

	// next is the first ordinal that is neither finished nor in a portion, and
	// scanFrom a stream sequence that is not after its block.
	next, scanFrom uint64
	// portions are those with entries to finish, in order. Read has given all of the first few.
	portions []*portion
	given    int
	// aheadBytes is the size of the entries that Read has yet to give.
	aheadBytes int
}

// portion is the queue's share of a block.
type portion struct {
	block *block
	share share
	// entries has the block's, while any are unread. The masks are of those.
	entries            []*router.Entry
	unread, unfinished uint64
}

func newQueue(l *Log, name string) *queue {
	q := &queue{log: l, name: name, ready: wake.NewSignal(), hungry: wake.NewSignal(), queueState: l.state.queue(name)}
	q.next, q.scanFrom = q.finished.nextGap(0), q.from
	q.hungry.Raise()
	return q
}

func (q *queue) appended() uint64 { return q.log.head.appended(q.log.hold.Partition, q.name) }

func (q *queue) isBehind() bool { return q.next < q.appended() }

func (q *queue) aheadLimit() int { return max(readAheadBytes/q.log.head.Partitions, minReadAhead) }

func (q *queue) hasRoom() bool { return q.aheadBytes < q.aheadLimit() }

func (q *queue) wants(s share) bool { return s.first <= q.next && q.next < s.ordinals().end() }

func (l *Log) wakeQueues() {
	for _, q := range l.queues {
		q.feed()
	}
	l.changed.Wake()
}

func (q *queue) isHungry() bool { return q.aheadBytes < q.aheadLimit()/2 && q.isBehind() }

func (q *queue) feed() {
	if q.isHungry() {
		q.hungry.Raise()
	}
}

// accept takes a share that the queue wants.
func (q *queue) accept(b *block, s share, entries []*router.Entry) {
	p, ordinal := &portion{block: b, share: s, entries: entries}, s.first
	for rest := s.mask; rest != 0; rest, ordinal = rest&(rest-1), ordinal+1 {
		if index := bits.TrailingZeros64(rest); !q.finished.has(span{ordinal, 1}) {
			p.unread |= 1 << index
			q.aheadBytes += entries[index].Size()
		}
	}
	p.unfinished, q.portions = p.unread, append(q.portions, p)
	q.next, q.scanFrom = q.finished.nextGap(ordinal), max(q.scanFrom, b.at.end())
	q.ready.Raise()
}

// readAhead fetches the blocks that did not come straight from the appender.
func (q *queue) readAhead() {
	defer q.ready.Raise() // so that Read reports the fault
	for l := q.log; l.alive.Err() == nil; {
		select {
		case <-q.hungry:
			_ = l.check(q.fetch())
		case <-l.alive.Done():
		}
	}
}

func (q *queue) fetch() error {
	l := q.log
	l.mu.Lock()
	h, from, isHungry := l.head, q.scanFrom, q.isHungry()
	l.mu.Unlock()
	if !isHungry {
		return nil
	}
	goal := h.appended(l.hold.Partition, q.name)
	err := l.stream.scan(l.alive, l.stream.blocks(l.hold.Partition), from, h.end, func(found stored) error { return q.consider(h, goal, found) })

	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed.Wake()
	switch q.feed(); {
	case errors.Is(err, errEnough):
		return nil
	case err == nil && q.next < goal:
		return q.missing(goal)
	}
	return err
}

func (q *queue) missing(upTo uint64) error {
	return damaged("up to %d messages for %q are missing from partition %d, after message %d of the stream", upTo-q.next, q.name, q.log.hold.Partition, q.scanFrom)
}

// consider takes what the queue wants of a block, and ends the scan at the goal or when the queue is full.
func (q *queue) consider(h *head, goal uint64, found stored) error {
	b, encoded, err := readBlock(found)
	if err != nil {
		return malformed(found.at.first)
	}
	var mine share
	if index := slices.IndexFunc(b.shares, func(s share) bool { return h.names.nameOf(s.destination) == q.name }); index >= 0 {
		mine = b.shares[index]
	}
	q.log.mu.Lock()
	defer q.log.mu.Unlock()
	if mine.first > q.next {
		return q.missing(mine.first)
	}
	if q.wants(mine) {
		q.log.mu.Unlock()
		entries, err := record.ReadBlock(encoded, func(index int) bool { return mine.mask>>index&1 != 0 }, h.names.nameOf)
		q.log.mu.Lock()
		if err != nil || len(entries) != len(b.seqs) || len(entries) < bits.Len64(mine.mask) {
			return malformed(found.at.first)
		}
		for index, entry := range entries {
			if entry != nil {
				entry.Position.Seq = b.seqs[index]
			}
		}
		if q.wants(mine) { // unless the appender has been quicker
			q.accept(b, mine, entries)
		}
	}
	if q.scanFrom = max(q.scanFrom, found.at.end()); q.next >= goal || !q.hasRoom() {
		return errEnough
	}
	return nil
}

func (q *queue) Ready() <-chan struct{} { return q.ready }

func (q *queue) Read(batch []*router.Entry, maxBytes int) ([]*router.Entry, error) {
	if err := q.log.fault(); err != nil {
		return batch, err
	}
	q.log.mu.Lock()
	defer q.log.mu.Unlock()
	for len(batch) < cap(batch) && maxBytes > 0 && q.given < len(q.portions) {
		p := q.portions[q.given]
		entry := p.entries[bits.TrailingZeros64(p.unread)]
		size := entry.Size()
		batch, maxBytes, q.aheadBytes = append(batch, entry), maxBytes-size, q.aheadBytes-size
		if p.unread &= p.unread - 1; p.unread == 0 {
			p.entries = nil
			q.given++
		}
	}
	q.feed()
	return batch, nil
}

// readWaiting is like Read, but gives nothing only at the end of all that the log has heard of.
func (q *queue) readWaiting(batch []*router.Entry, maxBytes int) ([]*router.Entry, error) {
	q.log.mu.Lock()
	err := q.log.await(q.log.alive, func() bool { return q.given < len(q.portions) || !q.isBehind() })
	q.log.mu.Unlock()
	if err != nil {
		return batch, err
	}
	return q.Read(batch, maxBytes)
}

func (q *queue) Checkpoint() ([]byte, error) {
	q.log.mu.Lock()
	defer q.log.mu.Unlock()
	return bytes.Clone(q.checkpoint), q.log.fault()
}

func (q *queue) Depth() router.Depth {
	q.log.mu.Lock()
	defer q.log.mu.Unlock()
	return router.Depth{Entries: int(q.appended()-q.finished.count) + q.parked, Parked: q.parked, HeldUnits: q.held}
}
