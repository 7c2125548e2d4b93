package meter

import (
	"encoding/binary"
	"fmt"
	"math"
)

// reader takes values off the front of a module's bytes. The first error
// sticks and empties the input, so that every loop over it ends.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
	r.rest = nil
}

func (r *reader) take(size uint32) []byte {
	if uint64(size) > uint64(len(r.rest)) {
		r.fail("it is cut short")
		return nil
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken
}

func (r *reader) byte() byte {
	if taken := r.take(1); taken != nil {
		return taken[0]
	}
	return 0
}

func (r *reader) unsigned() uint32 {
	value, size := binary.Uvarint(r.rest)
	if size <= 0 || size > binary.MaxVarintLen32 || value > math.MaxUint32 {
		r.fail("a number is cut short or too large")
		return 0
	}
	r.rest = r.rest[size:]
	return uint32(value)
}

func (r *reader) signed(bits int) int64 {
	var value int64
	for shift := 0; shift < bits; shift += 7 {
		next := r.byte()
		value |= int64(next&0x7f) << shift
		if next&0x80 == 0 {
			spare := max(64-shift-7, 0)
			value = value << spare >> spare
			if value == value<<(64-bits)>>(64-bits) {
				return value
			}
			break
		}
	}
	r.fail("a number is too large")
	return 0
}

// below reads an index, which must be less than limit.
func (r *reader) below(limit uint32, what string) uint32 {
	index := r.unsigned()
	if index >= limit {
		r.fail("%s %d is out of range", what, index)
	}
	return index
}

// count reads the length of a vector, each of whose items takes a byte or more.
func (r *reader) count() uint32 {
	count := r.unsigned()
	if uint64(count) > uint64(len(r.rest)) {
		r.fail("it is cut short")
		return 0
	}
	return count
}

// sized reads bytes that follow their length.
func (r *reader) sized() []byte { return r.take(r.unsigned()) }

func (r *reader) valueType() byte {
	typ := r.byte()
	if !isValueType(typ) {
		r.fail("value type %#x is not supported", typ)
	}
	return typ
}

func isValueType(typ byte) bool {
	return typ >= typeV128 && typ <= typeI32 || typ == typeFuncRef || typ == typeExternRef
}

// finish checks that all was read, and returns the first error.
func (r *reader) finish() error {
	if len(r.rest) > 0 {
		r.fail("bytes follow its end")
	}
	return r.err
}

// writer builds a module's bytes, with each number but a blank in its shortest form.
type writer []byte

func (w *writer) bytes(values ...byte) { *w = append(*w, values...) }

func (w *writer) unsigned(value uint32) { *w = binary.AppendUvarint(*w, uint64(value)) }

func (w *writer) signed(value int64) {
	for ; value < -64 || value > 63; value >>= 7 {
		w.bytes(byte(value) | 0x80)
	}
	w.bytes(byte(value) & 0x7f)
}

func (w *writer) sized(content []byte) {
	w.unsigned(uint32(len(content)))
	w.bytes(content...)
}

// indexed writes an instruction that has one unsigned immediate.
func (w *writer) indexed(opcode byte, index uint32) {
	w.bytes(opcode)
	w.unsigned(index)
}

func (w *writer) constant(value int64) {
	w.bytes(opI32Const)
	w.signed(value)
}

// blank leaves room for a number, not negative, that [writer.fill] writes later.
func (w *writer) blank() (at int) {
	w.bytes(0x80, 0x80, 0x80, 0x80, 0)
	return len(*w) - 5
}

func (w *writer) fill(at int, value int) {
	for i := range 5 {
		(*w)[at+i] |= byte(value>>(7*i)) & 0x7f
	}
}
