package local

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// identities is a log's memory of what it has taken. They are written to the
// current generation. Once that is older than the window, all of the one before
// it is past the window and goes in one stroke. So the disk holds two windows at
// most, and nothing is ever scanned.
type identities struct {
	log    logID
	window time.Duration

	clock time.Duration
	// generation is the current one, and began the clock at its start.
	generation uint64
	began      time.Duration
	// current and previous count the generations' identities.
	current, previous uint64
	saved             time.Duration
}

// identitySize is roughly what one takes on disk.
const identitySize = 40

func readIdentities(from pebble.Reader, log logID, window time.Duration) (identities, error) {
	ids := identities{log: log, window: window}
	err := parse(from, log.key(kindClock), func(r *record.Reader) {
		ids.clock, ids.began = time.Duration(r.Number()), time.Duration(r.Number())
		ids.generation, ids.current, ids.previous = r.Number(), r.Number(), r.Number()
	})
	ids.saved = ids.clock
	return ids, err
}

func (ids *identities) put(e edit) {
	e.setNumbers(ids.log.key(kindClock), uint64(ids.clock), uint64(ids.began), ids.generation, ids.current, ids.previous)
	ids.saved = ids.clock
}

func (ids *identities) prefix(generation uint64) []byte {
	return binary.BigEndian.AppendUint64(ids.log.key(kindIdentity), generation)
}

func compareKeys(a, b bridge.Key) int { return bytes.Compare(a[:], b[:]) }

// owners finds the Seq of each identity that is remembered. It sorts wanted,
// since one pass in order is much faster than as many lookups.
func (ids *identities) owners(from pebble.Reader, wanted []bridge.Key) (map[bridge.Key]uint64, error) {
	slices.SortFunc(wanted, compareKeys)
	owners := make(map[bridge.Key]uint64, len(wanted))
	for age, count := range []uint64{ids.current, ids.previous} {
		if count == 0 {
			continue
		}
		prefix := ids.prefix(ids.generation - uint64(age))
		it, err := from.NewIter(&pebble.IterOptions{LowerBound: bytes.Clone(prefix), UpperBound: prefixEnd(prefix), UseL6Filters: count < filteredIdentities})
		if err != nil {
			return nil, err
		}
		for _, identity := range wanted {
			if it.SeekPrefixGE(append(prefix, identity[:]...)) {
				r := record.NewReader(it.Value())
				if at, seq := time.Duration(r.Number()), r.Number(); ids.clock-at <= ids.window && owners[identity] == 0 {
					owners[identity] = seq
				}
			} else if it.Error() != nil {
				break
			}
		}
		if err := it.Close(); err != nil {
			return nil, err
		}
	}
	return owners, nil
}

// filteredIdentities is how many a generation may have before its Bloom filters
// outgrow the cache. Reading a block is then cheaper than reading a filter.
const filteredIdentities = 12 << 20

func (ids *identities) withoutDuplicates(from pebble.Reader, entries []*router.Entry) ([]*router.Entry, error) {
	var wanted []bridge.Key
	for _, entry := range entries {
		if !entry.Identity.IsZero() {
			wanted = append(wanted, entry.Identity)
		}
	}
	if len(wanted) == 0 {
		return entries, nil
	}
	seen, err := ids.owners(from, wanted)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(entries, func(entry *router.Entry) bool {
		_, duplicate := seen[entry.Identity]
		if !duplicate && !entry.Identity.IsZero() {
			seen[entry.Identity] = 0
		}
		return duplicate
	}), nil
}

func (ids *identities) remember(e edit, entries []*router.Entry) {
	had, prefix := ids.current, ids.prefix(ids.generation)
	for _, entry := range entries {
		if !entry.Identity.IsZero() {
			e.setNumbers(append(prefix, entry.Identity[:]...), uint64(ids.clock), entry.Position.Seq)
			ids.current++
		}
	}
	if ids.current > had {
		ids.put(e)
	}
}

func (ids *identities) forget(e edit, entries []*router.Entry) {
	for _, entry := range entries {
		if !entry.Identity.IsZero() {
			e.delete(append(ids.prefix(ids.generation), entry.Identity[:]...))
			e.delete(append(ids.prefix(ids.generation-1), entry.Identity[:]...))
		}
	}
}

func (l *log) Claim(_ context.Context, identity bridge.Key, seq uint64) (uint64, error) {
	l.intake.Lock()
	defer l.intake.Unlock()
	if err := l.usable(); err != nil {
		return 0, err
	}
	owners, err := l.identities.owners(l.store.db, []bridge.Key{identity})
	if owner, known := owners[identity]; known || err != nil {
		return owner, l.store.check(err)
	}
	err = l.store.commit(func(e edit) error {
		l.identities.remember(e, []*router.Entry{{Identity: identity, Position: router.Position{Seq: seq}}})
		return nil
	}, nil)
	return seq, err
}

// Age adds to the clock. A crash may set it back a little, and identities are
// then remembered that much longer.
func (l *log) Age(connected time.Duration) {
	l.intake.Lock()
	defer l.intake.Unlock()
	ids := &l.identities
	if ids.current+ids.previous == 0 || connected <= 0 || l.usable() != nil {
		return
	}
	ids.clock += connected
	isOver := ids.clock-ids.began > ids.window
	if !isOver && ids.clock-ids.saved <= ids.window/16 {
		return
	}
	prefix, count := ids.prefix(ids.generation-1), ids.previous
	_ = l.store.commit(func(e edit) error { // a fault shows in the next call
		if isOver {
			if count > 0 {
				e.deletePrefix(prefix)
			}
			ids.generation, ids.began = ids.generation+1, ids.clock
			ids.current, ids.previous = 0, ids.current
		}
		ids.put(e)
		return nil
	}, nil)
	if isOver && count > 0 {
		l.store.garbage.add(prefix, prefixEnd(prefix), int64(count)*identitySize)
	}
}

// inherit copies another log's identities, as if they had been taken now.
func (ids *identities) inherit(s *Store, other logID) error {
	var entries []*router.Entry
	flush := func() error {
		defer func() { entries = entries[:0] }()
		return errors.Join(s.awaitEditRoom(), s.commit(func(e edit) error { ids.remember(e, entries); return nil }, nil))
	}
	err := scanPrefix(s.db, other.key(kindIdentity), func(it *pebble.Iterator) error {
		// No entry has that Seq, so every claim finds the identity taken.
		entries = append(entries, &router.Entry{Identity: bridge.Key(it.Key()[logKeySize+8:]), Position: router.Position{Seq: 1}})
		if len(entries) < 4096 {
			return nil
		}
		return flush()
	})
	return errors.Join(err, flush())
}
