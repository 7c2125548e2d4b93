package local

import (
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// lotChange is what a change does to a queue's lot.
type lotChange struct {
	queue *queue
	units map[string]*router.ParkedUnit
	// added has the stored size of each entry that this change parks.
	added map[parkedAt]int64

	entries, heldUnits int
	bytes              int64
	dropped            garbageSpan
}

type parkedAt struct {
	unit     string
	position router.Position
}

// changeLot adds the lot's part of a change to an edit.
func (q *queue) changeLot(e edit, change *router.Change) (*lotChange, error) {
	c := &lotChange{queue: q, units: map[string]*router.ParkedUnit{}, added: make(map[parkedAt]int64, len(change.Parked))}
	for i, entry := range change.Parked {
		unit, err := c.unit(entry.Unit)
		if err != nil {
			return nil, err
		}
		size := q.log.putEntries(e, q.id.lotKey(entry.Unit, entry.Position), change.Parked[i:i+1])
		c.added[parkedAt{entry.Unit, entry.Position}] = size
		c.count(unit, 1, size)
	}
	for _, held := range change.Holds {
		unit, err := c.unit(held.Unit)
		if err != nil {
			return nil, err
		}
		unit.Hold = held.Hold
	}
	for _, entry := range change.Finished {
		if entry.Parked {
			if err := c.unpark(e, entry); err != nil {
				return nil, err
			}
		}
	}

	for name, unit := range c.units {
		if unit.Entries == 0 {
			e.delete(q.id.unitKey(name))
			continue
		}
		value := record.AppendNumbers(nil, uint64(unit.Entries))
		if hold := unit.Hold; hold.IsSet() {
			value = record.AppendNumbers(record.AppendText(value, hold.Reason), uint64(hold.Since.Unix()), uint64(hold.Since.Nanosecond()))
			c.heldUnits++
		}
		e.set(q.id.unitKey(name), value)
		q.units.add(name)
	}
	return c, nil
}

// unit is a unit as the change has left it so far. Its hold is counted anew at the end.
func (c *lotChange) unit(name string) (*router.ParkedUnit, error) {
	if unit := c.units[name]; unit != nil {
		return unit, nil
	}
	unit, err := c.queue.readUnit(name)
	if unit.Hold.IsSet() {
		c.heldUnits--
	}
	c.units[name] = &unit
	return &unit, err
}

func (c *lotChange) count(unit *router.ParkedUnit, entries int, bytes int64) {
	unit.Entries += entries
	c.entries += entries
	c.bytes += bytes
}

func (c *lotChange) unpark(e edit, entry *router.Entry) error {
	q, at := c.queue, parkedAt{entry.Unit, entry.Position}
	unit, err := c.unit(entry.Unit)
	if err != nil {
		return err
	}
	key := q.id.lotKey(entry.Unit, entry.Position)
	size, seen := c.added[at]
	if !seen {
		_, err := view(q.log.store.db, key, func(value []byte) error { size = int64(len(key) + len(value)); return nil })
		if err != nil {
			return q.log.store.check(err)
		}
	}
	if size == 0 {
		return fmt.Errorf("entry %d of route %q cannot be finished: it is not parked", entry.Position.Seq, q.log.route.name)
	}
	c.added[at] = 0
	e.delete(key)
	c.count(unit, -1, -size)
	c.dropped.cover(key, append(key, 0), size)
	return nil
}

// readUnit returns a unit with no entries if it is not in the lot.
func (q *queue) readUnit(name string) (unit router.ParkedUnit, err error) {
	// Only this goroutine changes the count, so it needs no lock.
	if q.stored.Parked == 0 {
		// An empty lot needs no scan, which would pass over every unit that it ever had.
		if q.units.isStale() || len(q.units.words) > smallFilterWords {
			q.units = newUnitFilter(0)
		}
		return unit, nil
	}
	if q.units.isStale() {
		err = q.rebuildFilter()
	}
	if err == nil && q.units.mayHave(name) {
		err = parse(q.log.store.db, q.id.unitKey(name), func(r *record.Reader) { unit = parseUnit(name, r) })
	}
	return unit, q.log.store.check(err)
}

func (q *queue) rebuildFilter() error {
	filter := newUnitFilter(q.stored.Parked)
	err := scanPrefix(q.log.store.db, q.id.key(kindUnit), func(it *pebble.Iterator) error {
		filter.add(string(it.Key()[queueKeySize:]))
		return nil
	})
	if err == nil {
		q.units = filter
	}
	return err
}

func parseUnit(name string, r *record.Reader) router.ParkedUnit {
	unit := router.ParkedUnit{Unit: name, Entries: int(r.Number())}
	if r.More() {
		unit.Hold = router.Hold{Reason: r.Text(), Since: time.Unix(int64(r.Number()), int64(r.Number()))}
	}
	return unit
}

func (q *queue) IsParked(name string) (bool, error) {
	if q.log.closed.Load() {
		return false, errLogClosed
	}
	unit, err := q.readUnit(name)
	return unit.Entries > 0, err
}

func (q *queue) ReadParked(unit string, after router.Position, batch []*router.Entry, maxBytes int) ([]*router.Entry, error) {
	if err := q.log.usable(); err != nil {
		return batch, err
	}
	err := scan(q.log.store.db, append(q.id.lotKey(unit, after), 0), prefixEnd(q.id.lotPrefix(unit)), func(it *pebble.Iterator) error {
		if len(batch) == cap(batch) || maxBytes <= 0 {
			return errEnough
		}
		entries, err := parseEntries(it.Value(), 1, q.log.route)
		if err == nil && len(entries) != 1 {
			return record.ErrMalformed
		}
		batch, maxBytes = append(batch, entries...), maxBytes-int(sizeOf(entries))
		return err
	})
	return batch, q.log.store.check(err)
}

func (q *queue) ParkedUnits(from string, limit int) (units []router.ParkedUnit, err error) {
	if err := q.log.usable(); err != nil {
		return nil, err
	}
	err = scan(q.log.store.db, q.id.unitKey(from), prefixEnd(q.id.key(kindUnit)), func(it *pebble.Iterator) error {
		if len(units) >= limit {
			return errEnough
		}
		r := record.NewReader(it.Value())
		units = append(units, parseUnit(string(it.Key()[queueKeySize:]), &r))
		return r.End()
	})
	return units, q.log.store.check(err)
}
