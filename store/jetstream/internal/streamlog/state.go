package streamlog

import (
	"bytes"
	"time"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// The operations of a journal record's body. A snapshot is the operations that
// lead from nothing to a state. Those after opQueue concern that queue.
const (
	opNote       = iota + 1 // name is_set content
	opParcel                // id cost
	opPlaced                // id span
	opFreed                 // cost span         a block that every destination has finished
	opQueue                 // name
	opFinished              // span of ordinals
	opFrom                  // stream sequence
	opCheckpoint            // content
	opPark                  // unit seq part parcel index
	opHold                  // unit reason seconds nanoseconds
	opUnpark                // unit seq part
	opBorrowed              // id list(span index)   in the place of opPlaced, and for no one queue
)

// operations builds a body.
type operations []byte

func (o *operations) add(kind uint64, numbers ...uint64) {
	*o = record.AppendNumbers(record.AppendNumbers(*o, kind), numbers...)
}

func (o *operations) addNamed(kind uint64, name string, numbers ...uint64) {
	*o = record.AppendNumbers(record.AppendText(record.AppendNumbers(*o, kind), name), numbers...)
}

func (o *operations) note(name string, content []byte) {
	o.addNamed(opNote, name, number(content != nil))
	*o = record.AppendText(*o, content)
}

func (o *operations) checkpoint(content []byte) {
	*o = record.AppendText(record.AppendNumbers(*o, opCheckpoint), content)
}

func (o *operations) park(unit string, at router.Position, parcel uint64, index int) {
	o.addNamed(opPark, unit, at.Seq, uint64(at.Part), parcel, uint64(index))
}

func (o *operations) hold(unit string, hold router.Hold) {
	o.addNamed(opHold, unit)
	*o = record.AppendNumbers(record.AppendText(*o, hold.Reason), uint64(hold.Since.Unix()), uint64(hold.Since.Nanosecond()))
}

// state is what a partition's holders have decided. Only apply changes it, so a
// holder and whoever replays its journal cannot differ.
type state struct {
	queues  map[string]*queueState
	notes   map[string][]byte
	parcels map[uint64]*parcel
	// lastParcel is the highest ID that was seen.
	lastParcel      uint64
	freed, lotBytes int64
	// The blocks and parcels that are finished, and may still be in the stream.
	deadBlocks, deadParcels []span
	loans
}

type queueState struct {
	// finished has the ordinals that have left the log.
	finished ranges
	// from is a stream sequence before which the queue has no block left.
	from       uint64
	checkpoint []byte
	lot
}

// parcel is a record of parked entries. It goes with the last of them.
type parcel struct {
	id   uint64
	cost int64
	live int
	// It is in content until it has been written, and then at at, unless it borrows.
	at      span
	content []byte
}

func newState() *state {
	return &state{
		queues: map[string]*queueState{}, notes: map[string][]byte{}, parcels: map[uint64]*parcel{},
		loans: loans{borrowed: map[uint64][]origin{}, lent: map[span]*loan{}},
	}
}

func (s *state) queue(name string) *queueState {
	if s.queues[name] == nil {
		s.queues[name] = &queueState{lot: lot{units: map[string]*parkedUnit{}}}
	}
	return s.queues[name]
}

func (s *state) apply(body []byte) error {
	var q *queueState
	r := record.NewReader(body)
	for r.More() {
		switch kind := r.Number(); {
		case kind == opNote:
			name, isSet, content := r.Text(), r.Number() != 0, r.Bytes()
			if delete(s.notes, name); isSet {
				s.notes[name] = bytes.Clone(content)
			}
		case kind == opParcel:
			p := &parcel{id: r.Number(), cost: int64(r.Number())}
			if p.id == 0 || s.parcels[p.id] != nil {
				return record.ErrMalformed
			}
			s.parcels[p.id], s.lastParcel, s.lotBytes = p, max(s.lastParcel, p.id), s.lotBytes+p.cost
		case kind == opPlaced:
			if p, at := s.parcels[r.Number()], readSpan(&r); p != nil {
				p.at, p.content = at, nil
			} else {
				s.deadParcels = append(s.deadParcels, at)
			}
		case kind == opBorrowed:
			s.applyBorrowed(&r)
		case kind == opFreed:
			s.freed += int64(r.Number())
			s.deadBlocks = appendSome(s.deadBlocks, readSpan(&r))
		case kind == opQueue:
			q = s.queue(r.Text())
		case q == nil || !s.applyToQueue(q, kind, &r):
			return record.ErrMalformed
		}
	}
	return r.End()
}

func appendSome(spans []span, s span) []span {
	if s.count == 0 {
		return spans
	}
	return append(spans, s)
}

func readPosition(r *record.Reader) router.Position {
	return router.Position{Seq: r.Number(), Part: uint32(r.Number())}
}

func (s *state) applyToQueue(q *queueState, kind uint64, r *record.Reader) bool {
	switch kind {
	case opFinished:
		ordinals := readSpan(r)
		if !q.finished.isNew(ordinals) {
			return false
		}
		q.finished.add(ordinals)
	case opFrom:
		q.from = r.Number()
	case opCheckpoint:
		q.checkpoint = bytes.Clone(r.Bytes())
	case opPark:
		unit, at, p, index := r.Text(), readPosition(r), s.parcels[r.Number()], r.Number()
		if p == nil || at.Seq == 0 || index >= blockEntries || !q.park(unit, parkedEntry{seq: at.Seq, part: at.Part, index: uint32(index), parcel: p}) {
			return false
		}
		p.live++
	case opHold:
		q.setHold(r.Text(), router.Hold{Reason: r.Text(), Since: time.Unix(int64(r.Number()), int64(r.Number()))})
	case opUnpark:
		p := q.unpark(r.Text(), readPosition(r))
		if p == nil {
			return false
		}
		if p.live--; p.live == 0 {
			delete(s.parcels, p.id)
			s.lotBytes -= p.cost
			s.deadParcels = appendSome(s.deadParcels, p.at)
			s.giveBack(p.id)
		}
	default:
		return false
	}
	return true
}

func (s *state) snapshot() (o operations) {
	for name, content := range s.notes {
		o.note(name, content)
	}
	o.add(opFreed, uint64(s.freed), 0, 0)
	for _, at := range s.deadBlocks {
		o.add(opFreed, 0, at.first, at.count)
	}
	for _, at := range s.deadParcels {
		o.add(opPlaced, 0, at.first, at.count) // no parcel has that ID
	}
	for id, p := range s.parcels {
		o.add(opParcel, id, uint64(p.cost))
		o.add(opPlaced, id, p.at.first, p.at.count)
	}
	s.addTo(&o)
	for name, q := range s.queues {
		o.addNamed(opQueue, name)
		o.add(opFrom, q.from)
		for _, ordinals := range q.finished.spans {
			o.add(opFinished, ordinals.first, ordinals.count)
		}
		if q.checkpoint != nil {
			o.checkpoint(q.checkpoint)
		}
		for name, unit := range q.units {
			for _, entry := range unit.entries {
				o.park(name, entry.position(), entry.parcel.id, int(entry.index))
			}
			if unit.hold.IsSet() {
				o.hold(name, unit.hold)
			}
		}
	}
	return o
}

func (s *state) summarize(seen *head) summary {
	sum := summary{seen: seen.end, freed: s.freed, lotBytes: s.lotBytes, queues: make([]queueSummary, 0, len(s.queues))}
	for name, q := range s.queues {
		sum.queues = append(sum.queues, queueSummary{name, q.finished.count, q.parked, q.held, len(q.checkpoint) > 0})
	}
	return sum
}
