package streamlog

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const sweepEvery = 250 * time.Millisecond

// sweeper deletes what is finished: all before a subject's oldest live record in one
// stroke, and the rest message by message.
type sweeper struct {
	// mu is held for each sweep.
	mu sync.Mutex
	// trimmed is how far each subject has been.
	trimmed map[string]uint64
}

// deadCount counts the finished blocks and parcels, and the returned entries, since the log was opened.
type deadCount struct{ blocks, parcels, returned int }

// sweep never waits for the writer, which may be waiting for the room.
func (l *Log) sweep() error {
	l.sweeper.mu.Lock()
	defer l.sweeper.mu.Unlock()
	ctx, s, partition := l.alive, l.stream, l.hold.Partition

	l.mu.Lock()
	trims := map[string]uint64{s.journal(partition): l.written.journalFrom, s.bodies(partition): l.written.journalFrom, s.identities(): l.written.identitiesFrom}
	dead, state := l.written.dead, l.state
	finished, parcels := dead.blocks-l.swept.blocks, slices.Clone(state.deadParcels[:dead.parcels-l.swept.parcels])
	blocks := state.deletable(state.deadBlocks[:finished], dead.returned-l.swept.returned)
	l.swept.returned = dead.returned
	if len(blocks) > 0 {
		trims[s.blocks(partition)] = firstOf(state.deadBlocks[finished:], l.oldestBlock())
	}
	if len(parcels) > 0 {
		trims[s.lot(partition)] = firstOf(state.deadParcels[len(parcels):], l.oldestParcel())
	}
	if len(state.deadParcels) > len(parcels) || len(state.returned) > 0 {
		l.writer.work.Raise() // one that left the lot while it was being placed is in no step yet
	}
	l.mu.Unlock()

	var requests errgroup.Group
	requests.SetLimit(parallelRequests)
	for subject, before := range trims {
		if before > l.sweeper.trimmed[subject] {
			requests.Go(func() error { return s.trim(ctx, subject, before) })
		}
	}
	for subject, spans := range map[string][]span{s.blocks(partition): blocks, s.lot(partition): parcels} {
		for _, at := range spans {
			for seq := max(at.first, trims[subject]); seq < at.end() && ctx.Err() == nil; seq++ {
				requests.Go(func() error { return s.delete(ctx, seq) })
			}
		}
	}
	if err := cmp.Or(requests.Wait(), l.fault()); err != nil {
		return err
	}
	l.sweeper.trimmed = trims

	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.deadBlocks = slices.Delete(l.state.deadBlocks, 0, finished)
	l.state.deadParcels = slices.Delete(l.state.deadParcels, 0, len(parcels))
	l.swept = dead
	l.changed.Wake()
	return nil
}

// firstOf lowers a sequence, so that it is not after any of the spans.
func firstOf(spans []span, first uint64) uint64 {
	for _, at := range spans {
		first = min(first, at.first)
	}
	return first
}

// oldestBlock is not after any block that a destination has yet to finish, named in the spec or not, nor any that is lent.
func (l *Log) oldestBlock() uint64 {
	oldest := l.head.end
	for at := range l.state.lent {
		oldest = min(oldest, at.first)
	}
	for _, name := range l.head.names {
		if q := l.state.queue(name); q.finished.count < l.head.appended(l.hold.Partition, name) {
			oldest = min(oldest, q.from)
		}
	}
	return oldest
}

func (l *Log) oldestParcel() uint64 {
	oldest := l.written.end
	for _, p := range l.state.parcels {
		if p.at.count > 0 {
			oldest = min(oldest, p.at.first)
		}
	}
	return oldest
}
