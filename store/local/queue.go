package local

import (
	"fmt"
	"math/bits"

	"github.com/cockroachdb/pebble/v2"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// lookAhead is how many shares are found with one seek.
const lookAhead = 64

// queue is a destination's [router.Queue]. It reads its shares in the order of
// their batches, whether they are written or only in memory.
type queue struct {
	log   *log
	id    queueID
	ready wake.Signal

	// Guarded by the log's mu.
	stored           router.Depth
	writtenEnd       uint64   // above every written batch with a share
	unwritten        []*share // not yet read
	unwrittenEntries int

	// Only the queue's user touches the rest.
	scanFrom uint64
	upcoming []*share
	// decoded has some of the upcoming, and decoding, unless nil, will bring the next.
	decoded  decodedBatches
	decoding <-chan decodedBatches
	// open are the shares that were read and are not finished.
	open map[uint64]*share
	// reading is the newest of them, and unread the mask of what Read has yet to give.
	reading []*router.Entry
	unread  uint64
	units   unitFilter
}

func openQueue(l *log, id queueID) (q *queue, err error) {
	q = &queue{log: l, id: id, ready: wake.NewSignal(), open: map[uint64]*share{}}
	q.stored, err = readDepth(l.store.db, id)
	if q.stored.Entries > q.stored.Parked {
		q.writtenEnd = l.head.nextBatch
		q.ready.Raise()
	} else {
		q.scanFrom = l.head.nextBatch
	}
	return q, err
}

func (q *queue) Ready() <-chan struct{} { return q.ready }

func (q *queue) Read(batch []*router.Entry, maxBytes int) ([]*router.Entry, error) {
	if err := q.log.usable(); err != nil {
		return batch, err
	}
	for len(batch) < cap(batch) && maxBytes > 0 {
		if q.unread == 0 {
			if err := q.advance(); err != nil || q.unread == 0 {
				return batch, q.log.store.check(err)
			}
		}
		entry := q.reading[bits.TrailingZeros64(q.unread)]
		batch, maxBytes = append(batch, entry), maxBytes-entry.Size()
		if q.unread &= q.unread - 1; q.unread == 0 {
			q.reading = nil
		}
	}
	return batch, nil
}

// advance opens the next share, if there is one.
func (q *queue) advance() error {
	next, err := q.nextShare()
	if next == nil {
		q.decoded, q.decoding = nil, nil // those were taken from the tail
		return err
	}
	l := q.log
	if next.memory != nil {
		q.reading = next.memory.entries
	} else if q.reading = l.store.tail.take(batchID{q.id.log, next.batch}); q.reading == nil {
		q.reading = q.takeAhead(next.batch)
	}
	if q.reading == nil {
		if q.reading, err = readEntries(l.store.db, q.id.log.batchKey(next.batch), next.pending, l.route); err != nil {
			return fmt.Errorf("a batch of route %q: %w", l.route.name, err)
		}
	}
	q.open[next.batch], q.unread = next, next.pending
	return nil
}

func (q *queue) nextShare() (next *share, err error) {
	l := q.log
	l.mu.Lock()
	end := l.readableEnd()
	scanEnd := min(end, q.writtenEnd)
	l.mu.Unlock()
	if (len(q.upcoming) == 0 || q.decoding != nil && len(q.upcoming) < lookAhead/2) && q.scanFrom < scanEnd {
		if err := q.findShares(scanEnd); err != nil {
			return nil, err
		}
	}
	from := &q.upcoming
	if len(q.upcoming) > 0 {
		end = q.upcoming[0].batch
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if len(q.unwritten) > 0 && q.unwritten[0].batch < end {
		from = &q.unwritten
	}
	if len(*from) > 0 {
		next, (*from)[0], *from = (*from)[0], nil, (*from)[1:]
	}
	return next, nil
}

func (q *queue) findShares(end uint64) error {
	lower, upper := q.id.pendingKey(q.scanFrom), q.id.pendingKey(end)
	q.scanFrom = end
	return scan(q.log.store.db, lower, upper, func(it *pebble.Iterator) error {
		found, err := parseShare(it)
		found.queue, q.upcoming = q, append(q.upcoming, found)
		if err == nil && len(q.upcoming) == lookAhead {
			q.scanFrom = found.batch + 1
			return errEnough
		}
		return err
	})
}

func parseShare(it *pebble.Iterator) (*share, error) {
	r := record.NewReader(it.Value())
	found := &share{batch: batchOf(it.Key()), pending: r.Number(), size: int64(r.Number())}
	if found.pending == 0 {
		return found, record.ErrMalformed
	}
	return found, r.End()
}

// readEntries decodes the entries in a mask from the batch or parked entry at key.
func readEntries(from pebble.Reader, key []byte, mask uint64, route *routeRecord) (entries []*router.Entry, err error) {
	found, err := view(from, key, func(value []byte) (err error) {
		entries, err = parseEntries(value, mask, route)
		return err
	})
	if err == nil && (!found || len(entries) < bits.Len64(mask)) {
		err = errMissing
	}
	return entries, err
}

// parseEntries leaves nil in the places that are not in the mask.
func parseEntries(value []byte, mask uint64, route *routeRecord) ([]*router.Entry, error) {
	found, err := readFrame(value, valueMagic)
	if err != nil || !holdsEntries(found.key) {
		return nil, record.ErrMalformed
	}
	entries, err := record.ReadBlock(found.content, func(index int) bool { return mask>>index&1 != 0 }, route.nameOf)
	for index, entry := range entries {
		switch {
		case entry == nil:
		case found.key[0] == kindLot:
			entry.Position, entry.Parked = positionOf(found.key), true
		default:
			entry.Position.Seq = batchOf(found.key)*batchEntries + uint64(index)
		}
	}
	return entries, err
}

func (q *queue) Checkpoint() ([]byte, error) { return q.log.get(q.id.key(kindCheckpoint)) }

func (q *queue) Depth() router.Depth {
	q.log.mu.Lock()
	defer q.log.mu.Unlock()
	depth := q.stored
	depth.Entries += q.unwrittenEntries
	return depth
}
