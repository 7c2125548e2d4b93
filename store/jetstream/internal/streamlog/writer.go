package streamlog

import (
	"cmp"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

const (
	// A snapshot is due once the journal has grown by this much, and by twice the last one.
	snapshotAfter = 256 << 10
	// One that finds no room is put off for this long.
	snapshotDelay = 10 * time.Second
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
	snapshotPutOff      time.Time

	identities *identities
	// sealed is what the round under way appends.
	sealed *sealed
	// mustCommit asks for a record even if nothing has changed.
	mustCommit bool
	space      space
}

// written is where the stream stood after the writer's last round.
type written struct {
	// end is past every parcel that has been placed.
	end uint64
	// Nothing is needed of the journal before journalFrom, nor of the identities before identitiesFrom.
	journalFrom, identitiesFrom uint64
	// dead counts what committed records say is finished.
	dead deadCount
}

// isAnothers reports whether a later holder wrote the record.
func (w *writer) isAnothers(j *journalRecord) bool {
	return j.seq > w.fence && uint32(j.nonce>>32) != w.token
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
	if l.hold.Partition == 0 {
		if err := l.seal(); err != nil {
			return err
		}
	}

	l.mu.Lock()
	steps := l.takeSteps()
	var snapshot operations
	if w.grown > max(snapshotAfter, 2*w.snapshotSize) && time.Since(w.snapshotPutOff) > snapshotDelay {
		snapshot = l.state.snapshot()
	}
	// What has left the lot need not be placed, if the same record says so.
	parcels := slices.DeleteFunc(unplaced(steps), func(p placing) bool { return p.live == 0 })
	l.mu.Unlock()

	if err := l.writeSteps(steps, parcels, snapshot); !isFull(err) {
		return err
	}
	if l.unseal(); snapshot != nil {
		w.snapshotPutOff = time.Now()
	}
	return l.squeezeIn(steps)
}

// squeezeIn writes to a full JetStream: no appends, no snapshot, and each step into the room that those before it made.
func (l *Log) squeezeIn(steps []*step) error {
	for one := range slices.Chunk(steps, 1) {
		err := l.writeSteps(one, unplaced(one), nil)
		if isFull(err) {
			if borrows, fault := l.borrow(unplaced(one)); fault != nil {
				return fault
			} else if borrows {
				err = l.writeSteps(one, unplaced(one), nil)
			}
		}
		if isFull(err) {
			l.writer.work.Raise()
			return wake.After(l.alive, pollEvery)
		}
		if err = cmp.Or(err, l.sweep()); err != nil {
			return err
		}
	}
	return nil
}

// writeSteps commits the oldest steps as one record, with what is sealed. If it
// finds no room they stay unwritten, and keep the parcels that it has placed.
func (l *Log) writeSteps(steps []*step, parcels []placing, snapshot operations) error {
	w, last := &l.writer, steps[len(steps)-1]
	placed, err := l.placeParcels(parcels)
	if err != nil {
		return err
	}
	next := &journalRecord{summary: last.summary, isSnapshot: snapshot != nil}
	if next.isSnapshot {
		next.body = append(snapshot, placed...)
	} else {
		for _, s := range steps {
			next.body = append(next.body, s.operations...)
		}
	}
	size := len(next.body)
	if size > 0 || w.sealed != nil || w.mustCommit {
		if err := l.writeRecord(next); err != nil {
			return err
		}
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
	l.unwritten.drop(len(steps))
	w.mustCommit, l.granted, l.written.dead, l.written.end = false, last.wish, last.dead, w.last.seq
	l.changed.Wake()
	return nil
}

// placeParcels adds to each parcel's step where it went, and returns all that it has added.
func (l *Log) placeParcels(parcels []placing) (placed operations, err error) {
	contents := make([][]byte, len(parcels))
	for i, p := range parcels {
		contents[i] = p.content
	}
	spans, err := l.place(l.stream.lot(l.hold.Partition), contents)
	for i, at := range spans {
		p, start := parcels[i], len(placed)
		placed.add(opPlaced, p.id, at.first, at.count)
		p.settle(placed[start:])
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return placed, cmp.Or(l.state.apply(placed), err)
}

// place writes records that nothing refers to yet, and returns where they are. With an error, those are only the first few.
func (l *Log) place(subject string, contents [][]byte) (spans []span, err error) {
	for len(contents) > 0 {
		var pieces []piece
		start := len(spans)
		for size := 0; len(contents) > 0 && (size == 0 || size+len(contents[0]) < commitBytes && len(pieces) < commitMessages); contents = contents[1:] {
			before := len(pieces)
			pieces, size = l.stream.cut(pieces, subject, contents[0]), size+len(contents[0])
			spans = append(spans, span{uint64(before), uint64(len(pieces) - before)})
		}
		if err := l.untilSettled(func(patience time.Duration) error { return l.commit(patience, pieces, l.writer.unchanged()) }); err != nil {
			return spans[:start], err
		}
		for i := start; i < len(spans); i++ {
			spans[i].first += l.writer.last.seq - uint64(len(pieces))
		}
	}
	return spans, nil
}

// writeRecord leaves nothing behind if it finds no room. The ballast makes way for it, unless it could be smaller.
func (l *Log) writeRecord(next *journalRecord) (err error) {
	s, sealed := l.stream, l.writer.sealed
	if len(next.body) > s.piece/2 {
		next.bodyAt, err = l.place(s.bodies(l.hold.Partition), slices.Collect(slices.Chunk(next.body, commitBytes)))
		next.body = nil
	}
	if err == nil {
		err = l.untilSettled(func(patience time.Duration) error { return l.commitWithSealed(patience, next) })
	}
	if !isFull(err) {
		return err
	}
	if len(next.bodyAt) > 0 {
		if _, err := l.deleteOrphans(s.bodies(l.hold.Partition), next.bodyAt[0].first, l.writer.last.seq); err != nil {
			return err
		}
	}
	if !next.isSnapshot && (sealed == nil || len(sealed.taken) == 0) {
		err = cmp.Or(s.dropBallast(l.alive), err)
	}
	return err
}

func (l *Log) commitWithSealed(patience time.Duration, next *journalRecord) error {
	w := &l.writer
	var pieces []piece
	with := w.sealed
	if next.head = w.last.head; with != nil {
		pieces, next.head = with.pieces, with.head
	}
	if err := l.commit(patience, pieces, next); err != nil {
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
}
