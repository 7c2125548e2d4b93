package streamlog

import (
	"cmp"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// packed is a parcel that has no ID yet.
type packed struct {
	entries []*router.Entry
	content []byte
	// origins is nil unless all the entries come from the log.
	origins []origin
}

// pack never mixes units, so that one that is held keeps no other's bytes in the stream.
// Nor does it put a mended entry with those from the log, which could then not be borrowed.
func pack(entries []*router.Entry) (parcels []packed) {
	entries = slices.Clone(entries)
	slices.SortFunc(entries, func(a, b *router.Entry) int {
		return cmp.Or(cmp.Compare(a.Unit, b.Unit), a.Position.Compare(b.Position))
	})
	for len(entries) > 0 {
		count := 1
		for count < min(len(entries), blockEntries) && goTogether(entries[0], entries[count]) {
			count++
		}
		some := entries[:blockLength(entries[:count])]
		parcels, entries = append(parcels, packed{entries: some, content: encodeParcel(some)}), entries[len(some):]
	}
	return parcels
}

func goTogether(a, b *router.Entry) bool {
	return a.Unit == b.Unit && (a.Position.Part == 0) == (b.Position.Part == 0)
}

func encodeParcel(entries []*router.Entry) []byte {
	names, numbers := destinations{}.with(entries)
	return record.AppendBlock(appendNames(nil, names), entries, numbers)
}

func readParcel(content []byte, wanted func(index int) bool) ([]*router.Entry, error) {
	r := record.NewReader(content)
	names := destinations(record.List(&r, r.Text))
	return record.ReadBlock(r.Rest(), wanted, names.nameOf)
}

// IsParked takes no lock, since only the queue's user changes its lot.
func (q *queue) IsParked(unit string) (bool, error) { return q.units[unit] != nil, nil }

func (q *queue) ParkedUnits(from string, limit int) ([]router.ParkedUnit, error) {
	q.log.mu.Lock()
	defer q.log.mu.Unlock()
	return q.list(from, limit), q.log.fault()
}

// unpacking is a parcel that is being read.
type unpacking struct {
	parcel
	origins []origin
	mask    uint64
	entries []*router.Entry
}

// ReadParked waits for the stream, since an empty answer means that the unit has no more.
func (q *queue) ReadParked(unit string, after router.Position, batch []*router.Entry, maxBytes int) ([]*router.Entry, error) {
	for len(batch) < cap(batch) && maxBytes > 0 {
		wanted, parcels := q.planReading(unit, after, cap(batch)-len(batch))
		if len(wanted) == 0 {
			break
		}
		var reads errgroup.Group
		for _, u := range parcels {
			reads.Go(func() error { return q.log.unpack(u) })
		}
		if err := q.log.check(reads.Wait()); err != nil {
			return batch, err
		}
		for _, parked := range wanted {
			if maxBytes <= 0 {
				break
			}
			entry := parcels[parked.parcel].entries[parked.index]
			entry.Unit, entry.Position, entry.Parked, after = unit, parked.position(), true, parked.position()
			batch, maxBytes = append(batch, entry), maxBytes-entry.Size()
		}
	}
	return batch, q.log.fault()
}

// planReading picks a unit's next entries, from as many parcels as may be read side by side.
func (q *queue) planReading(name string, after router.Position, limit int) (wanted []parkedEntry, parcels map[*parcel]*unpacking) {
	q.log.mu.Lock()
	defer q.log.mu.Unlock()
	unit := q.units[name]
	if unit == nil {
		return nil, nil
	}
	start, found := unit.find(after)
	rest, cost := unit.entries[start+int(number(found)):], int64(0)
	parcels = map[*parcel]*unpacking{}
	for _, parked := range rest[:min(len(rest), limit)] {
		if parcels[parked.parcel] == nil {
			if len(parcels) == parallelRequests || cost >= pageBytes {
				break
			}
			parcels[parked.parcel], cost = &unpacking{parcel: *parked.parcel, origins: q.log.state.borrowed[parked.parcel.id]}, cost+parked.parcel.cost
		}
		parcels[parked.parcel].mask |= 1 << parked.index
		wanted = append(wanted, parked)
	}
	return wanted, parcels
}

func (l *Log) unpack(u *unpacking) (err error) {
	if u.origins != nil {
		err = l.readBorrowed(u)
	} else {
		err = l.readOwn(u)
	}
	if err == nil && u.mask>>len(u.entries) != 0 {
		return malformed(u.at.first)
	}
	return err
}

func (l *Log) readOwn(u *unpacking) (err error) {
	if u.content == nil {
		if u.content, err = l.stream.read(l.alive, l.stream.lot(l.hold.Partition), u.at); err != nil {
			return err
		}
	}
	if u.entries, err = readParcel(u.content, func(index int) bool { return u.mask>>index&1 != 0 }); err != nil {
		return malformed(u.at.first)
	}
	return nil
}
