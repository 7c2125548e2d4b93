package local

import (
	"context"
	"fmt"
	"math/bits"
	"slices"

	"github.com/wasmrouter/wasmrouter/router"
)

// finishing is entries of one share that a change finishes.
type finishing struct {
	share *share
	mask  uint64
}

func (q *queue) Apply(change *router.Change) error {
	s := q.log.store
	if err := q.log.usable(); err != nil {
		return err
	}
	if err := s.awaitEditRoom(); err != nil {
		return err
	}
	finished, err := q.groupFinished(change.Finished)
	if err != nil {
		return err
	}
	e := edit{s.db.NewBatch()}
	defer e.Close()
	lot, err := q.changeLot(e, change)
	if err != nil {
		return err
	}
	if change.Checkpoint != nil {
		e.set(q.id.key(kindCheckpoint), change.Checkpoint)
	}

	if !change.Sync {
		return q.commit(e, finished, lot, nil)
	}
	result := make(chan error, 1)
	if err := q.commit(e, finished, lot, func(err error) { result <- err }); err != nil {
		return err
	}
	return <-result
}

// awaitEditRoom holds up only those who change the store faster than the disk takes it.
func (s *Store) awaitEditRoom() error { return s.journal.awaitRoom(context.Background(), maxUnflushed) }

// groupFinished sorts the entries that leave the log by share, and changes nothing.
func (q *queue) groupFinished(entries []*router.Entry) ([]finishing, error) {
	seqs := make([]uint64, 0, len(entries))
	for _, entry := range entries {
		if !entry.Parked {
			seqs = append(seqs, entry.Position.Seq)
		}
	}
	slices.Sort(seqs)
	var groups []finishing
	for _, seq := range seqs {
		batch, bit := seq/batchEntries, uint64(1)<<(seq%batchEntries)
		if len(groups) == 0 || groups[len(groups)-1].share.batch != batch {
			groups = append(groups, finishing{share: q.open[batch]})
		}
		group := &groups[len(groups)-1]
		if group.share == nil || group.share.pending&^group.mask&bit == 0 {
			return nil, fmt.Errorf("entry %d of route %q cannot be finished: it was not read, or is finished already", seq, q.log.route.name)
		}
		group.mask |= bit
	}
	return groups, nil
}

func (q *queue) commit(e edit, finished []finishing, lot *lotChange, onSync func(error)) error {
	l, s := q.log, q.log.store
	l.mu.Lock()
	defer l.mu.Unlock()
	depth, bytes := q.stored, l.head.bytes
	var dropped garbageSpan
	for _, group := range finished {
		if err := q.finish(e, group, &dropped); err != nil {
			return s.check(err)
		}
	}
	q.stored.Entries += lot.entries
	q.stored.Parked += lot.entries
	q.stored.HeldUnits += lot.heldUnits
	l.head.bytes += lot.bytes
	if l.used() < l.maxSize {
		l.freed.Wake()
	}

	if q.stored != depth {
		putDepth(e, q.id, q.stored)
	}
	if l.head.bytes != bytes {
		l.head.put(e, q.id.log)
	}
	if e.Empty() && onSync == nil {
		return nil
	}
	_, err := s.journal.commit(e, synced, onSync)
	s.garbage.add(dropped.lower, dropped.upper, dropped.bytes)
	s.garbage.add(lot.dropped.lower, lot.dropped.upper, lot.dropped.bytes)
	return err
}

// finish clears entries from a share. A batch goes with its last share.
func (q *queue) finish(e edit, group finishing, dropped *garbageSpan) error {
	l, mine := q.log, group.share
	if mine.pending &^= group.mask; mine.pending == 0 {
		delete(q.open, mine.batch)
	}
	if kept := mine.memory; kept != nil {
		q.unwrittenEntries -= bits.OnesCount64(group.mask)
		if !slices.ContainsFunc(kept.shares, func(other *share) bool { return other.pending != 0 }) {
			delete(l.unwritten, mine.batch)
			l.unwrittenBytes -= kept.size
			l.store.inMemory.Add(-kept.size)
		}
		return nil
	}

	q.stored.Entries -= bits.OnesCount64(group.mask)
	if mine.pending != 0 {
		mine.put(e)
		return nil
	}
	e.delete(q.id.pendingKey(mine.batch))
	for _, other := range l.queues {
		if other != nil && other != q && other.stored.Entries > other.stored.Parked {
			if theirs, err := get(l.store.db, other.id.pendingKey(mine.batch)); theirs != nil || err != nil {
				return err
			}
		}
	}
	key := q.id.log.batchKey(mine.batch)
	e.delete(key)
	l.head.bytes -= mine.size
	dropped.cover(key, append(key, 0), mine.size)
	return nil
}
