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

func (l *Log) sweep() error {
	l.sweeper.mu.Lock()
	defer l.sweeper.mu.Unlock()
	ctx, s, partition := l.alive, l.stream, l.hold.Partition

	l.mu.Lock()
	trims := map[string]uint64{s.journal(partition): l.written.journalFrom, s.bodies(partition): l.written.journalFrom, s.identities(): l.written.identitiesFrom}
	blocks, parcels := slices.Clone(l.state.deadBlocks), slices.Clone(l.state.deadParcels)
	if len(blocks) > 0 {
		trims[s.blocks(partition)] = l.oldestBlock()
	}
	if len(parcels) > 0 {
		trims[s.lot(partition)] = l.oldestParcel()
	}
	var err error
	if len(blocks)+len(parcels) > 0 {
		err = l.flush()
	}
	l.mu.Unlock()
	if err != nil {
		return err
	}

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
	l.state.deadBlocks = slices.Delete(l.state.deadBlocks, 0, len(blocks))
	l.state.deadParcels = slices.Delete(l.state.deadParcels, 0, len(parcels))
	l.changed.Wake()
	return nil
}

// oldestBlock is not after any block that a destination has yet to finish, named in the spec or not.
func (l *Log) oldestBlock() uint64 {
	oldest := l.head.end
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
