package streamlog

import (
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/store/internal/wake"
)

const (
	// maxUnwritten and maxUnswept hold up only those who decide faster than the stream takes it.
	maxUnwritten, maxUnswept = 32 << 20, 1 << 16
	// A snapshot is due once the journal has grown by this much, and by twice the last one.
	snapshotAfter = 256 << 10
	// A commit takes records until it has this much. The server allows 1,000 messages.
	commitBytes, commitMessages = 4 << 20, 500
)

// writer belongs to the goroutine that writes. It has one commit in flight, and the
// next is all that has gathered meanwhile.
type writer struct {
	work wake.Signal
	// last is the journal's last record.
	last *journalRecord
	// token is the upper half of this holder's nonces, and fence where its part of the
	// journal begins. Neither changes once the log is loaded.
	token, serial uint32
	fence         uint64
	// grown is the journal's size since the last snapshot, and snapshotSize that one's.
	grown, snapshotSize int

	identities *identities
	// sealed is appended and not yet committed.
	sealed *sealed
	// mayHaveOrphans says that there may be blocks past the head, of a commit that failed.
	mayHaveOrphans bool
	space          space
}

// unwritten is what has been decided since the writer last looked.
type unwritten struct {
	operations operations
	parcels    []*parcel
	bytes      int
	// mustCommit asks for a record even if nothing has changed.
	mustCommit bool
}

// written is where the stream stood after the writer's last round.
type written struct {
	// end is past every parcel that has been placed.
	end uint64
	// Nothing is needed of the journal before journalFrom, nor of the identities before identitiesFrom.
	journalFrom, identitiesFrom uint64
}

// isAnothers reports whether a later holder wrote the record.
func (w *writer) isAnothers(j *journalRecord) bool {
	return j.seq > w.fence && uint32(j.nonce>>32) != w.token
}

// awaitWriter waits, with mu held, while too much is unwritten.
func (l *Log) awaitWriter() error {
	if err := l.fault(); err != nil {
		return err
	}
	return l.await(l.alive, func() bool {
		return l.unwritten.bytes < maxUnwritten && len(l.state.deadBlocks)+len(l.state.deadParcels) < maxUnswept
	})
}

// decide changes the state, with mu held, and has that written.
func (l *Log) decide(o operations) error {
	if err := l.state.apply(o); err != nil {
		l.kill(l.stream.explain(err))
		return l.fault()
	}
	l.unwritten.operations = append(l.unwritten.operations, o...)
	l.unwritten.bytes += len(o)
	l.writer.work.Raise()
	l.changed.Wake()
	return nil
}

func (l *Log) write() {
	defer l.failIntake()
	for l.alive.Err() == nil {
		select {
		case <-l.writer.work:
			if err := l.round(); err != nil {
				l.fail(err)
			}
		case <-l.alive.Done():
		}
	}
}

// round writes all that has been decided, and the next of what has been appended.
func (l *Log) round() error {
	w := &l.writer
	l.mu.Lock()
	wish := l.asked
	l.mu.Unlock()
	if err := l.deleteOrphans(); err != nil {
		return err
	}
	if l.hold.Partition == 0 && w.sealed == nil {
		if err := l.seal(); err != nil {
			return err
		}
	}

	l.mu.Lock()
	taken := l.unwritten
	l.unwritten = unwritten{}
	next := &journalRecord{summary: l.state.summarize(l.head), body: taken.operations}
	if w.grown > max(snapshotAfter, 2*w.snapshotSize) {
		next.isSnapshot, next.body = true, l.state.snapshot()
	}
	parcels := slices.DeleteFunc(taken.parcels, func(p *parcel) bool { return p.live == 0 })
	l.mu.Unlock()

	size := len(next.body)
	if err := l.placeContents(next, parcels); err != nil {
		return err
	}
	if err := l.commitWithSealed(next, size > 0 || taken.mustCommit); err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if next.isSnapshot {
		w.grown, w.snapshotSize = 0, size
		if l.written.journalFrom = next.seq; len(next.bodyAt) > 0 {
			l.written.journalFrom = next.bodyAt[0].first
		}
	} else if len(next.bodyAt) > 0 {
		w.grown += size
	}
	l.granted, l.written.end = wish, w.last.seq
	l.changed.Wake()
	return nil
}

// placeContents writes what a record refers to, ahead of it.
func (l *Log) placeContents(next *journalRecord, parcels []*parcel) error {
	s, partition := l.stream, l.hold.Partition
	contents := make([][]byte, len(parcels))
	for i, p := range parcels {
		contents[i] = p.content
	}
	spans, err := l.place(s.lot(partition), contents)
	if err != nil {
		return err
	}
	if len(spans) > 0 {
		var placed operations
		for i, at := range spans {
			placed.add(opPlaced, parcels[i].id, at.first, at.count)
		}
		l.mu.Lock()
		err = l.state.apply(placed)
		l.mu.Unlock()
		next.body = append(next.body, placed...)
	}
	if err == nil && len(next.body) > s.piece/2 {
		next.bodyAt, err = l.place(s.bodies(partition), slices.Collect(slices.Chunk(next.body, commitBytes)))
		next.body = nil
	}
	return err
}

// place writes records that nothing refers to yet, and returns where they are.
func (l *Log) place(subject string, contents [][]byte) (spans []span, err error) {
	for len(contents) > 0 {
		var pieces []piece
		start := len(spans)
		for size := 0; len(contents) > 0 && (size == 0 || size+len(contents[0]) < commitBytes && len(pieces) < commitMessages); contents = contents[1:] {
			before := len(pieces)
			pieces, size = l.stream.cut(pieces, subject, contents[0]), size+len(contents[0])
			spans = append(spans, span{uint64(before), uint64(len(pieces) - before)})
		}
		err := l.stream.persist(l.alive, func(patience time.Duration) error { return l.commit(patience, pieces, l.writer.unchanged()) })
		if err != nil {
			return nil, err
		}
		for i := start; i < len(spans); i++ {
			spans[i].first += l.writer.last.seq - uint64(len(pieces))
		}
	}
	return spans, nil
}

// commitWithSealed commits a record, and with it what is sealed if there is room for
// that. Finishing entries must never wait behind an append.
func (l *Log) commitWithSealed(next *journalRecord, isDue bool) error {
	w := &l.writer
	return l.stream.persist(l.alive, func(patience time.Duration) error {
		var pieces []piece
		with := w.sealed
		if next.head = w.last.head; with == nil || w.space.isRefused() {
			if with = nil; !isDue {
				return nil
			}
		} else {
			if err := l.deleteOrphans(); err != nil {
				return err
			}
			pieces, next.head = with.pieces, with.head
		}
		if err := l.commit(patience, pieces, next); err != nil {
			w.mayHaveOrphans = w.mayHaveOrphans || len(pieces) > 0
			return err
		}
		if with != nil {
			with.head.end, w.sealed = next.seq, nil
		}
		if with != nil || l.hold.Partition != 0 {
			l.tell(next)
		}
		if with != nil {
			l.deliver(with)
		}
		return nil
	})
}
