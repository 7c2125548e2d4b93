package local

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// The database's keys. log and queue are 4 bytes, and other numbers in a key 8,
// big-endian. Values are spelled as in package record.
//
//	key                                    value
//	B log batch                            frame(block of up to 64 entries)
//	C                                      number of the last commit
//	D log queue                            entries, parked, held units
//	H log                                  next batch, bytes
//	K log queue                            checkpoint
//	L log queue text(unit) seq part[4]     frame(block of one parked entry)
//	N log name                             note
//	P log queue batch                      mask of unfinished entries, batch's size
//	R route                                frame(log, then name and retired of each queue)
//	S                                      store's ID, ceiling of batch numbers, next log
//	T log                                  identities' clock and generations
//	U log queue unit                       entries, hold
//	i log generation identity[16]          clock, seq
//
// An entry's Seq is its batch's number times 64, plus its place in the batch.
const (
	kindBatch      = 'B'
	kindCommit     = 'C'
	kindDepth      = 'D'
	kindHead       = 'H'
	kindCheckpoint = 'K'
	kindLot        = 'L'
	kindNote       = 'N'
	kindPending    = 'P'
	kindRoute      = 'R'
	kindStore      = 'S'
	kindClock      = 'T'
	kindUnit       = 'U'
	kindIdentity   = 'i'

	batchEntries = 64
	positionSize = 12
	// logKeySize and queueKeySize are the lengths of a logID's and a queueID's keys.
	logKeySize, queueKeySize = 5, 9
)

type logID uint32

type queueID struct {
	log    logID
	number uint32
}

func (id logID) key(kind byte) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, 48), kind), uint32(id))
}

func (id logID) batchKey(batch uint64) []byte {
	return binary.BigEndian.AppendUint64(id.key(kindBatch), batch)
}

func (id queueID) key(kind byte) []byte {
	return binary.BigEndian.AppendUint32(id.log.key(kind), id.number)
}

func (id queueID) pendingKey(batch uint64) []byte {
	return binary.BigEndian.AppendUint64(id.key(kindPending), batch)
}

func (id queueID) unitKey(unit string) []byte { return append(id.key(kindUnit), unit...) }

func (id queueID) lotPrefix(unit string) []byte { return record.AppendText(id.key(kindLot), unit) }

func (id queueID) lotKey(unit string, at router.Position) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(id.lotPrefix(unit), at.Seq), at.Part)
}

func routeKey(route string) []byte { return append([]byte{kindRoute}, route...) }

// isWellFormed reports whether a key has all the parts that are read from one of its kind.
func isWellFormed(key []byte) bool {
	if len(key) == 0 {
		return false
	}
	switch key[0] {
	case kindBatch:
		return len(key) == logKeySize+8
	case kindDepth:
		return len(key) == queueKeySize
	case kindLot:
		return len(key) > queueKeySize+positionSize
	case kindPending:
		return len(key) == queueKeySize+8
	case kindUnit:
		return len(key) >= queueKeySize
	case kindIdentity:
		return len(key) == logKeySize+8+len(bridge.Key{})
	}
	return true
}

// holdsEntries reports whether it is the key of a batch or a parked entry.
func holdsEntries(key []byte) bool {
	return isWellFormed(key) && (key[0] == kindBatch || key[0] == kindLot)
}

func isRouteKey(key []byte) bool { return len(key) > 0 && key[0] == kindRoute }

func logOf(key []byte) logID { return logID(binary.BigEndian.Uint32(key[1:])) }

func queueOf(key []byte) queueID {
	return queueID{log: logOf(key), number: binary.BigEndian.Uint32(key[logKeySize:])}
}

func batchOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

func positionOf(lotKey []byte) router.Position {
	at := lotKey[len(lotKey)-positionSize:]
	return router.Position{Seq: binary.BigEndian.Uint64(at), Part: binary.BigEndian.Uint32(at[8:])}
}

// prefixEnd is the least key above all that have the prefix.
func prefixEnd(prefix []byte) []byte {
	end := bytes.Clone(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

// get returns a copy of a key's value, or nil if there is none.
func get(from pebble.Reader, key []byte) (content []byte, err error) {
	_, err = view(from, key, func(value []byte) error {
		content = append([]byte{}, value...)
		return nil
	})
	return content, err
}

// view lends a key's value to use, if there is one.
func view(from pebble.Reader, key []byte, use func(value []byte) error) (found bool, err error) {
	value, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	err = use(value)
	// Get gives an empty value for one that it cannot fetch, and only Close says so.
	return true, cmp.Or(closer.Close(), err)
}

// parse reads a key's value with fields, if there is one.
func parse(from pebble.Reader, key []byte, fields func(*record.Reader)) error {
	_, err := view(from, key, func(value []byte) error {
		r := record.NewReader(value)
		fields(&r)
		return r.End()
	})
	return err
}

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// scan visits the keys from lower up to upper.
func scan(from pebble.Reader, lower, upper []byte, visit func(*pebble.Iterator) error) error {
	it, err := from.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return err
	}
	for valid := it.First(); valid && err == nil; valid = err == nil && it.Next() {
		if err = record.ErrMalformed; isWellFormed(it.Key()) {
			err = visit(it)
		}
	}
	if closeErr := it.Close(); closeErr != nil || errors.Is(err, errEnough) {
		return closeErr
	}
	return err
}

func scanPrefix(from pebble.Reader, prefix []byte, visit func(*pebble.Iterator) error) error {
	return scan(from, prefix, prefixEnd(prefix), visit)
}
