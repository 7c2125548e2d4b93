package local

import (
	"context"
	"fmt"
	"math/bits"
	"slices"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

const (
	// batchBytes ends a batch early, since it is read and reclaimed whole.
	batchBytes = 512 << 10
	// The memory for express and best-effort entries.
	maxUnwrittenPerLog, maxUnwritten = 32 << 20, 64 << 20
)

// share is one queue's part of a batch.
type share struct {
	queue *queue
	batch uint64
	// pending has a bit for each entry that the queue has yet to finish.
	pending uint64
	// size is the batch's as stored, and memory the batch itself if it is not stored.
	size   int64
	memory *memoryBatch
}

type memoryBatch struct {
	entries []*router.Entry
	shares  []*share
	size    int64
}

type writtenBatch struct {
	number  uint64
	entries []*router.Entry
	shares  []*share
	size    int64
}

// levelOf is the strongest level that any of the entries asks for. They all get
// it, so that a mix of levels does not break a batch up.
func levelOf(entries []*router.Entry) router.Reliability {
	level := router.BestEffort
	for _, entry := range entries {
		level = min(level, max(entry.Reliability, router.Assured))
		if !entry.Identity.IsZero() {
			level = min(level, router.Reliable) // it goes in one commit with its identity
		}
	}
	return level
}

func (l *log) Append(ctx context.Context, entries []*router.Entry, done func(error)) error {
	for _, entry := range entries {
		for _, name := range entry.To {
			if _, known := l.numbers[name]; !known {
				return fmt.Errorf("the log of route %q has no destination %q", l.route.name, name)
			}
		}
	}
	admitted, inMemory, err := l.admit(ctx, slices.Clone(entries))
	if err != nil {
		return err
	}
	l.discarded.Add(int64(len(entries) - len(admitted)))

	level := levelOf(admitted)
	var next uint64
	if inMemory {
		next = l.keep(admitted)
	} else if next, err = l.write(admitted, level, done); err != nil {
		return err
	}
	if level >= router.Express {
		done(nil)
	}
	_ = l.store.reserveAhead(next) // a fault shows in the next call
	return nil
}

// ownUnwritten is the memory that a log may use whatever the others do.
const ownUnwritten = 1 << 20

// admit waits for room, leaving out the best-effort entries rather than wait or
// write for them. It reports whether the rest can stay in memory.
func (l *log) admit(ctx context.Context, entries []*router.Entry) (_ []*router.Entry, inMemory bool, err error) {
	s, isMended := l.store, router.AreMended(entries)
	for {
		if err := l.usable(); err != nil {
			return nil, false, err
		}
		var blocked <-chan struct{}
		l.mu.Lock()
		if l.used() >= l.maxSize && !isMended {
			blocked = l.freed.Next()
		}
		// Routes that are stalled must not use up the share of one that keeps up.
		memoryFull := l.unwrittenBytes >= maxUnwrittenPerLog || s.inMemory.Load() >= maxUnwritten && l.unwrittenBytes >= ownUnwritten
		l.mu.Unlock()

		wantsMemory := levelOf(entries) >= router.Express
		if blocked == nil && wantsMemory && !memoryFull {
			return entries, true, nil
		}
		if blocked == nil && !isMended {
			_, blocked = s.space.shortage()
		}
		if blocked != nil || wantsMemory {
			entries = slices.DeleteFunc(entries, func(entry *router.Entry) bool { return entry.Reliability == router.BestEffort })
		}
		switch {
		case len(entries) == 0:
			return nil, true, nil
		case blocked == nil:
			return entries, false, s.journal.awaitRoom(ctx, 3*s.journal.segmentSize)
		}
		if err := s.await(ctx, blocked); err != nil {
			return nil, false, err
		}
	}
}

// cut numbers the entries, hands them on in batches, and returns the next batch's number.
func (l *log) cut(entries []*router.Entry, each func(number uint64, batch []*router.Entry, shares []*share)) uint64 {
	number := l.head.nextBatch
	byQueue := make([]*share, len(l.queues))
	for ; len(entries) > 0; number++ {
		var shares []*share
		count := 0
		for size := 0; count < min(len(entries), batchEntries) && size < batchBytes; count++ {
			entry := entries[count]
			entry.Position = router.Position{Seq: number*batchEntries + uint64(count)}
			size += entry.Size()
			for _, name := range entry.To {
				queue := l.numbers[name]
				if byQueue[queue] == nil {
					byQueue[queue] = &share{queue: l.queues[queue], batch: number}
					shares = append(shares, byQueue[queue])
				}
				byQueue[queue].pending |= 1 << count
			}
		}
		if len(shares) > 0 {
			each(number, slices.Clone(entries[:count]), shares)
		}
		clear(byQueue)
		entries = entries[count:]
	}
	return number
}

func sizeOf(entries []*router.Entry) (size int64) {
	for _, entry := range entries {
		if entry != nil { // a batch that is read back lacks those that are finished
			size += int64(entry.Size())
		}
	}
	return size
}

// keep adds entries without writing them.
func (l *log) keep(entries []*router.Entry) (nextBatch uint64) {
	l.intake.Lock()
	defer l.intake.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.head.nextBatch = l.cut(entries, func(number uint64, batch []*router.Entry, shares []*share) {
		kept := &memoryBatch{entries: batch, shares: shares, size: sizeOf(batch)}
		l.unwritten[number] = kept
		l.unwrittenBytes += kept.size
		l.store.inMemory.Add(kept.size)
		for _, share := range shares {
			share.memory = kept
			share.queue.unwritten = append(share.queue.unwritten, share)
			share.queue.unwrittenEntries += bits.OnesCount64(share.pending)
		}
	})
	l.wakeReaders()
	return l.head.nextBatch
}

// write commits entries with their identities. It has done called for the levels
// that wait for the disk.
func (l *log) write(entries []*router.Entry, level router.Reliability, done func(error)) (nextBatch uint64, err error) {
	s := l.store
	l.intake.Lock()
	defer l.intake.Unlock()
	offered := len(entries)
	if entries, err = l.identities.withoutDuplicates(s.db, entries); err != nil {
		return 0, s.check(err)
	}
	e := edit{s.db.NewBatch()}
	defer e.Close()
	var batches []writtenBatch
	first := l.head.nextBatch
	nextBatch = l.cut(entries, func(number uint64, batch []*router.Entry, shares []*share) {
		batches = append(batches, l.putBatch(e, number, batch, shares))
	})
	l.identities.remember(e, entries)
	s.space.spend(e.Len())

	when, then := written, done
	switch {
	case level == router.Assured || len(entries) < offered: // a first copy may be assured, and not yet synced
		when, then = synced, func(err error) { l.wakeReaders(); done(err) }
	case level >= router.Express:
		then = nil
	}
	l.duplicates.Add(int64(offered - len(entries)))

	l.mu.Lock()
	defer l.mu.Unlock()
	l.head.nextBatch = nextBatch
	l.count(e, batches)
	commit, err := s.journal.commit(e, when, then)
	if err != nil {
		return 0, err
	}
	for _, batch := range batches {
		s.tail.add(batchID{l.route.log, batch.number}, batch.entries, len(batch.shares))
	}
	if level == router.Assured {
		l.readableEnd() // drops the open gates, which a dead destination would leave to pile up
		l.gates = append(l.gates, gate{batch: first, commit: commit})
	} else {
		l.wakeReaders()
	}
	return nextBatch, nil
}

func (l *log) putEntries(e edit, key []byte, entries []*router.Entry) (size int64) {
	value := appendFrame(nil, valueMagic, key, func(out []byte) []byte { return record.AppendBlock(out, entries, l.numbers) })
	e.set(key, value)
	return int64(len(key) + len(value))
}

func (l *log) putBatch(e edit, number uint64, entries []*router.Entry, shares []*share) writtenBatch {
	size := l.putEntries(e, l.route.log.batchKey(number), entries)
	for _, share := range shares {
		if share.size = size; share.pending != 0 {
			share.put(e)
		}
	}
	return writtenBatch{number: number, entries: entries, shares: shares, size: size}
}

func (s *share) put(e edit) {
	e.setNumbers(s.queue.id.pendingKey(s.batch), s.pending, uint64(s.size))
}

// count adds written batches to the totals, and those to the edit.
func (l *log) count(e edit, batches []writtenBatch) {
	changed := make([]bool, len(l.queues))
	for _, batch := range batches {
		l.head.bytes += batch.size
		for _, share := range batch.shares {
			q := share.queue
			q.stored.Entries += bits.OnesCount64(share.pending)
			q.writtenEnd, changed[q.id.number] = max(q.writtenEnd, batch.number+1), true
		}
	}
	for number, q := range l.queues {
		if changed[number] {
			putDepth(e, q.id, q.stored)
		}
	}
	l.head.put(e, l.route.log)
}
