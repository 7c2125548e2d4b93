package local

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"

	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// A commit's content is a Pebble batch of three kinds of change:
//
//	sequence[8] count[4] { set text(key) text(value) | delete text(key) | delete_range text(from) text(end) }
//
// Pebble's own reader trusts it, and reads past the end of one that is cut short.

// redo adds a commit's changes to the edit.
func (e edit) redo(content []byte) error {
	if len(content) < batchrepr.HeaderLen {
		return record.ErrMalformed
	}
	r := record.NewReader(content[batchrepr.HeaderLen:])
	for r.More() {
		switch kind, key := r.Number(), r.Bytes(); kind {
		case uint64(pebble.InternalKeyKindSet):
			e.set(key, r.Bytes())
		case uint64(pebble.InternalKeyKindDelete):
			e.delete(key)
		case uint64(pebble.InternalKeyKindRangeDelete):
			if !isPrefix(key) || !bytes.Equal(r.Bytes(), prefixEnd(key)) {
				return record.ErrMalformed
			}
			e.deletePrefix(key)
		default:
			return record.ErrMalformed
		}
	}
	return r.End()
}

// isPrefix reports whether keys that begin so have an end.
func isPrefix(key []byte) bool { return len(key) > 0 && key[0] != 0xff }

// edit is a commit in the making. A plain Pebble batch cannot fail to take a key.
type edit struct{ *pebble.Batch }

func (e edit) set(key, value []byte)      { _ = e.Set(key, value, nil) }
func (e edit) delete(key []byte)          { _ = e.Delete(key, nil) }
func (e edit) deletePrefix(prefix []byte) { _ = e.DeleteRange(prefix, prefixEnd(prefix), nil) }

func (e edit) setNumbers(key []byte, numbers ...uint64) {
	e.set(key, record.AppendNumbers(make([]byte, 0, 32), numbers...))
}
