package streamlog

// Parking writes a copy, for which a full JetStream has no room, and nothing that was decided
// later can be written before it. So a parcel that is refused borrows its entries instead, from
// the blocks that they came in. The invariants:
//
//   - A parcel borrows before the step that finishes its entries is committed, so their blocks are still there.
//   - A block that is lent is not deleted until a committed record says that its last borrower has gone.

import (
	"slices"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// origin is where an entry stands in the log.
type origin struct {
	block span
	index uint64
}

type loans struct {
	// borrowed has the origins of a parcel's entries, by its ID.
	borrowed map[uint64][]origin
	lent     map[span]*loan
	// returned is the entries of parcels that have gone, until the sweep comes to them.
	returned []origin
}

type loan struct {
	entries int
	// isFreed says that the sweep would have deleted the block.
	isFreed bool
}

func (o *operations) borrow(parcel uint64, origins []origin) {
	o.add(opBorrowed, parcel, uint64(len(origins)))
	for _, from := range origins {
		*o = record.AppendNumbers(*o, from.block.first, from.block.count, from.index)
	}
}

func (s *state) applyBorrowed(r *record.Reader) {
	id, origins := r.Number(), record.List(r, func() origin { return origin{readSpan(r), r.Number()} })
	for _, from := range origins {
		if s.lent[from.block] == nil {
			s.lent[from.block] = &loan{}
		}
		s.lent[from.block].entries++
	}
	if s.borrowed[id] = origins; s.parcels[id] == nil {
		s.giveBack(id) // a later step has finished it
	} else {
		s.parcels[id].content = nil
	}
}

func (l *loans) giveBack(parcel uint64) {
	l.returned = append(l.returned, l.borrowed[parcel]...)
	delete(l.borrowed, parcel)
}

func (l *loans) addTo(snapshot *operations) {
	for id, origins := range l.borrowed {
		snapshot.borrow(id, origins)
	}
	for at, loan := range l.lent {
		if loan.isFreed {
			snapshot.add(opFreed, 0, at.first, at.count)
		}
	}
}

// deletable takes the blocks that are finished and a count of the returned entries,
// both committed, and returns the blocks that nothing needs any more.
func (l *loans) deletable(finished []span, returned int) (blocks []span) {
	for _, at := range finished {
		if loan := l.lent[at]; loan != nil {
			loan.isFreed = true
		} else {
			blocks = append(blocks, at)
		}
	}
	for _, from := range l.returned[:returned] {
		loan := l.lent[from.block]
		if loan.entries--; loan.entries == 0 {
			if delete(l.lent, from.block); loan.isFreed {
				blocks = append(blocks, from.block)
			}
		}
	}
	l.returned = slices.Delete(l.returned, 0, returned)
	return blocks
}

// findOrigins gives them to each parcel whose entries all leave the log in this change, as they are.
func (q *queue) findOrigins(parcels []packed, finished []*router.Entry) {
	if len(parcels) == 0 {
		return
	}
	leaving := make(map[router.Position]*router.Entry, len(finished))
	for _, entry := range finished {
		if !entry.Parked {
			leaving[entry.Position] = entry
		}
	}
	isNew := func(parked *router.Entry) bool {
		inLog := leaving[parked.Position]
		return inLog == nil || inLog.Message != parked.Message
	}
	for i, p := range parcels {
		if slices.ContainsFunc(p.entries, isNew) {
			continue
		}
		for _, entry := range p.entries {
			b := q.portionOf(entry.Position.Seq).block
			index, _ := slices.BinarySearch(b.seqs, entry.Position.Seq)
			parcels[i].origins = append(parcels[i].origins, origin{b.at, uint64(index)})
		}
	}
}

// borrow does so for the parcels that can, and reports whether any could.
func (l *Log) borrow(parcels []placing) (bool, error) {
	var all operations
	for _, p := range parcels {
		if start := len(all); p.origins != nil {
			all.borrow(p.id, p.origins)
			p.settle(all[start:])
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return all != nil, l.state.apply(all)
}

// readBorrowed reads each of the parcel's blocks that has a wanted entry.
func (l *Log) readBorrowed(u *unpacking) error {
	l.mu.Lock()
	names := l.head.names
	l.mu.Unlock()
	u.entries = make([]*router.Entry, len(u.origins))
	var last span
	var entries []*router.Entry
	for i, from := range u.origins {
		if u.mask>>i&1 == 0 {
			continue
		}
		if entries == nil || from.block != last {
			content, err := l.stream.read(l.alive, l.stream.blocks(l.hold.Partition), from.block)
			if err != nil {
				return err
			}
			_, encoded, err := readBlock(stored{from.block, content})
			if err == nil {
				isOurs := func(index int) bool { return slices.Contains(u.origins, origin{from.block, uint64(index)}) }
				entries, err = record.ReadBlock(encoded, isOurs, names.nameOf)
			}
			if last = from.block; err != nil {
				return malformed(last.first)
			}
		}
		if from.index >= uint64(len(entries)) {
			return malformed(last.first)
		}
		u.entries[i] = entries[from.index]
	}
	return nil
}
