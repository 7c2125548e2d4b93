package record

import (
	"encoding/binary"
	"errors"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// ErrMalformed is bytes that no encoder wrote.
var ErrMalformed = errors.New("a record is malformed")

// AppendText adds a length and that many bytes.
func AppendText[Text string | []byte](out []byte, text Text) []byte {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...)
}

// AppendNumbers adds each number as a varint.
func AppendNumbers(out []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		out = binary.AppendUvarint(out, number)
	}
	return out
}

// Reader takes a record apart. After a fault it gives zero values, and
// [Reader.End] reports it.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader reads from data, which it never changes.
func NewReader(data []byte) Reader { return Reader{rest: data} }

func (r *Reader) fail() { r.rest, r.failed = nil, true }

// More reports whether anything is left.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// End fails unless the record was read whole and without a fault.
func (r *Reader) End() error {
	if r.failed || r.More() {
		return ErrMalformed
	}
	return nil
}

// Number reads a varint.
func (r *Reader) Number() uint64 {
	number, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return number
}

// Bytes reads what [AppendText] wrote. The result is part of the reader's data.
func (r *Reader) Bytes() []byte { return r.take(r.Number()) }

// Text is [Reader.Bytes] as a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Key reads 16 bytes.
func (r *Reader) Key() (key bridge.Key) {
	copy(key[:], r.take(uint64(len(key))))
	return key
}

// Rest is all that has not been read.
func (r *Reader) Rest() []byte { return r.take(uint64(len(r.rest))) }

func (r *Reader) take(size uint64) []byte {
	if size > uint64(len(r.rest)) {
		r.fail()
		return nil
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken
}

// List reads a count and that many items. It does not trust the count with memory.
func List[Item any](r *Reader, item func() Item) []Item {
	count := r.Number()
	if count == 0 {
		return nil
	}
	items := make([]Item, 0, min(count, uint64(len(r.rest)), 32))
	for ; count > 0 && !r.failed; count-- {
		items = append(items, item())
	}
	return items
}
