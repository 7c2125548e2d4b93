package streamlog

import (
	"fmt"
	"math/bits"
	"slices"
	"sort"

	"github.com/wasmrouter/wasmrouter/router"
)

// finishing is entries of one portion that a change finishes.
type finishing struct {
	portion *portion
	mask    uint64
}

// Apply waits for the stream only with Sync, which also proves that nobody has taken over.
func (q *queue) Apply(change *router.Change) error {
	l, parcels := q.log, pack(change.Parked)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.awaitWriter(); err != nil {
		return err
	}
	finished, err := q.groupFinished(change.Finished)
	if err == nil {
		err = q.checkLotChange(change)
	}
	if err != nil {
		return l.stream.explain(err)
	}

	q.findOrigins(parcels, change.Finished)

	o, firstParcel := make(operations, 0, 128+len(change.Checkpoint)), l.state.lastParcel+1
	o.addNamed(opQueue, q.name)
	for i, p := range parcels {
		id := firstParcel + uint64(i)
		o.add(opParcel, id, uint64(costOf(p.content))+parkedOverhead*uint64(len(p.entries)))
		for index, entry := range p.entries {
			o.park(entry.Unit, entry.Position, id, index)
		}
	}
	for _, held := range change.Holds {
		o.hold(held.Unit, held.Hold)
	}
	for _, entry := range change.Finished {
		if entry.Parked {
			o.addNamed(opUnpark, entry.Unit, entry.Position.Seq, uint64(entry.Position.Part))
		}
	}
	q.finish(&o, finished)
	if change.Checkpoint != nil {
		o.checkpoint(change.Checkpoint)
	}
	if err := l.decide(o, parcels); err != nil || !change.Sync {
		return err
	}
	return l.flush()
}

// groupFinished sorts the entries that leave the log by portion, and changes nothing.
func (q *queue) groupFinished(entries []*router.Entry) (groups []finishing, err error) {
	seqs := make([]uint64, 0, len(entries))
	for _, entry := range entries {
		if !entry.Parked {
			seqs = append(seqs, entry.Position.Seq)
		}
	}
	slices.Sort(seqs)
	for _, seq := range seqs {
		if len(groups) == 0 || seq > groups[len(groups)-1].portion.lastSeq() {
			next := q.portionOf(seq)
			if next == nil {
				return nil, cannotFinish(seq)
			}
			groups = append(groups, finishing{portion: next})
		}
		group := &groups[len(groups)-1]
		p := group.portion
		index, found := slices.BinarySearch(p.block.seqs, seq)
		if !found || (p.unfinished&^p.unread&^group.mask)>>index&1 == 0 {
			return nil, cannotFinish(seq)
		}
		group.mask |= 1 << index
	}
	return groups, nil
}

func (p *portion) lastSeq() uint64 { return p.block.seqs[len(p.block.seqs)-1] }

// portionOf is the only one that can have an entry, or nil.
func (q *queue) portionOf(seq uint64) *portion {
	if index := sort.Search(len(q.portions), func(i int) bool { return q.portions[i].lastSeq() >= seq }); index < len(q.portions) {
		return q.portions[index]
	}
	return nil
}

func cannotFinish(seq uint64) error {
	return fmt.Errorf("entry %d cannot be finished: it was not read, or is finished already", seq)
}

func (q *queue) checkLotChange(change *router.Change) error {
	type place struct {
		unit string
		at   router.Position
	}
	changed := map[place]bool{}
	move := func(entry *router.Entry, into bool) bool {
		key := place{entry.Unit, entry.Position}
		isThere, isChanged := changed[key]
		if !isChanged {
			_, isThere = q.units[entry.Unit].find(entry.Position)
		}
		changed[key] = into
		return isThere != into
	}
	for _, entry := range change.Parked {
		if !move(entry, true) {
			return fmt.Errorf("entry %d is parked already", entry.Position.Seq)
		}
	}
	for _, entry := range change.Finished {
		if entry.Parked && !move(entry, false) {
			return cannotFinish(entry.Position.Seq)
		}
	}
	return nil
}

// finish takes entries out of their portions. A block goes with its last share.
func (q *queue) finish(o *operations, groups []finishing) {
	if len(groups) == 0 {
		return
	}
	var run span
	for _, group := range groups {
		p := group.portion
		for rest := group.mask; rest != 0; rest &= rest - 1 {
			ordinal := p.share.first + uint64(bits.OnesCount64(p.share.mask&(rest&-rest-1)))
			if run.count > 0 && ordinal != run.end() {
				o.add(opFinished, run.first, run.count)
				run.count = 0
			}
			run = span{ordinal - run.count, run.count + 1}
		}
		if p.unfinished &^= group.mask; p.unfinished == 0 && !q.isSharedWithOthers(p) {
			o.add(opFreed, uint64(p.block.cost), p.block.at.first, p.block.at.count)
		}
	}
	o.add(opFinished, run.first, run.count)

	before := len(q.portions)
	q.portions = slices.DeleteFunc(q.portions, func(p *portion) bool { return p.unfinished == 0 })
	if q.given -= before - len(q.portions); len(q.portions) > 0 {
		o.add(opFrom, q.portions[0].block.at.first)
	} else {
		o.add(opFrom, q.scanFrom)
	}
}

// isSharedWithOthers reports whether another destination, named in the spec or not, still needs the block.
func (q *queue) isSharedWithOthers(p *portion) bool {
	return slices.ContainsFunc(p.block.shares, func(s share) bool {
		return s != p.share && !q.log.state.queue(q.log.head.names.nameOf(s.destination)).finished.has(s.ordinals())
	})
}
