package amqp

import (
	"errors"
	"fmt"
	"math"

	"github.com/wasmrouter/wasmrouter/message"
)

// An AMQP value is a one-byte code and its content. The code's high digit gives the layout:
//
//	4 to 9   0, 1, 2, 4, 8 or 16 bytes
//	a, b     size, bytes                        size and count take one byte
//	c, d     size, count, values                in the first of each pair, and
//	e, f     size, count, one code, contents    four in the second
//	00       a descriptor value, then the value that it describes
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUInt0      = 0x43
	codeEmptyList  = 0x45
	codeSmallULong = 0x53
	codeUInt       = 0x70
	codeInt        = 0x71
	codeLong       = 0x81
	codeDouble     = 0x82
	codeBinary8    = 0xa0
	codeString8    = 0xa1
	codeBinary32   = 0xb0
	codeString32   = 0xb1
	codeList8      = 0xc0
	codeMap8       = 0xc1
	codeList32     = 0xd0
	codeMap32      = 0xd1
)

const (
	// maxValues bounds the values in one message.
	maxValues = message.MaxValues
	// maxImplied bounds those that take no bytes. An array can name billions of nulls in ten.
	maxImplied = 1 << 12
)

var (
	errCutShort = errors.New("its AMQP encoding is damaged")
	errTooDeep  = fmt.Errorf("its values nest more than %d deep", message.MaxDepth)
	errTooMany  = fmt.Errorf("it has more than %d values", maxValues)
	errImplied  = fmt.Errorf("its arrays imply more than %d values that take no bytes", maxImplied)
)

// decoder reads AMQP values. After an error it has no more data, and yields nulls.
type decoder struct {
	data            []byte
	values, implied uint64
	err             error
	// unsupported names a value that was well formed, but had to be read as null.
	unsupported error
	// keepsDescribed reads a described value as a list of its descriptor and itself.
	keepsDescribed bool
	// text, unless empty, is a copy of what is being read, up to where textTail bytes
	// are left. Strings are cut from it, so that many take one allocation.
	text     string
	textTail int
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.data = nil
}

func (d *decoder) take(size uint64) []byte {
	if size > uint64(len(d.data)) {
		d.fail(errCutShort)
		return nil
	}
	taken := d.data[:size:size]
	d.data = d.data[size:]
	return taken
}

func bigEndian(content []byte) (number uint64) {
	for _, b := range content {
		number = number<<8 | uint64(b)
	}
	return number
}

func (d *decoder) code() byte {
	if len(d.data) == 0 {
		d.fail(errCutShort)
		return 0
	}
	code := d.data[0]
	d.data = d.data[1:]
	return code
}

// length reads a size or a count, in the width that the code says.
func (d *decoder) length(code byte) uint64 { return bigEndian(d.take(1 + 3*uint64(code>>4&1))) }

// content reads the bytes that belong to a code.
func (d *decoder) content(code byte) []byte {
	switch layout := code >> 4; {
	case layout < 4:
		d.fail(errCutShort)
		return nil
	case layout < 0xa:
		return d.take(1 << (layout - 4) >> 1)
	default:
		return d.take(d.length(code))
	}
}

// descriptor reads the number that starts a section or a performative, or returns zero.
func (d *decoder) descriptor() uint64 {
	if d.code() != codeDescribed {
		d.fail(errCutShort)
	}
	return descriptorNumber(d.value(message.MaxDepth))
}

func (d *decoder) skipList() { d.content(d.code()) }

// fields reads a list into items, as far as they reach, and makes the others null.
func (d *decoder) fields(items []message.Value) {
	clear(items)
	switch code := d.code(); code {
	case codeNull, codeEmptyList:
	case codeList8, codeList32:
		for i, count := 0, d.count(code); i < count && d.err == nil; i++ {
			if item := d.value(1); i < len(items) {
				items[i] = item
			}
		}
	default:
		d.fail(errCutShort)
	}
}

// count reads how many values a collection has.
func (d *decoder) count(code byte) int {
	d.length(code)
	count := d.length(code)
	if d.values += count; d.values > maxValues {
		d.fail(errTooMany)
		return 0
	}
	return int(count)
}

func (d *decoder) value(depth int) message.Value { return d.valueOf(d.code(), depth) }

func (d *decoder) valueOf(code byte, depth int) message.Value {
	switch {
	case d.err != nil:
		return message.Value{}
	case depth > message.MaxDepth:
		d.fail(errTooDeep)
		return message.Value{}
	case code == codeDescribed:
		descriptor, value := d.value(depth+1), d.value(depth+1)
		if d.keepsDescribed {
			return message.ListValue(descriptor, value)
		}
		return d.lacks("a described type")
	case code >= 0xc0:
		return d.collection(code, depth)
	default:
		return d.scalar(code, d.content(code))
	}
}

func (d *decoder) lacks(what string) message.Value {
	if d.unsupported == nil {
		d.unsupported = fmt.Errorf("it holds %s, which the router cannot carry", what)
	}
	return message.Value{}
}

func (d *decoder) scalar(code byte, content []byte) message.Value {
	number := bigEndian(content[:min(len(content), 8)])
	switch code {
	case codeNull:
		return message.Value{}
	case codeTrue, codeFalse, 0x56:
		return message.BoolValue(code == codeTrue || number != 0)
	case 0x50:
		return message.UByteValue(uint8(number))
	case 0x60:
		return message.UShortValue(uint16(number))
	case codeUInt0, 0x52, codeUInt:
		return message.UIntValue(uint32(number))
	case 0x44, codeSmallULong, 0x80:
		return message.ULongValue(number)
	case 0x51:
		return message.ByteValue(int8(number))
	case 0x61:
		return message.ShortValue(int16(number))
	case 0x54:
		return message.IntValue(int32(int8(number)))
	case codeInt:
		return message.IntValue(int32(number))
	case 0x55:
		return message.LongValue(int64(int8(number)))
	case codeLong:
		return message.LongValue(int64(number))
	case 0x72:
		return message.FloatValue(math.Float32frombits(uint32(number)))
	case codeDouble:
		return message.DoubleValue(math.Float64frombits(number))
	case 0x83:
		return message.TimestampValue(message.Time(number))
	case 0x98:
		var uuid [16]byte
		copy(uuid[:], content)
		return message.UUIDValue(uuid)
	case codeBinary8, codeBinary32:
		return message.BytesValue(content)
	case codeString8, codeString32:
		return message.StringValue(d.stringOf(content))
	case 0xa3, 0xb3:
		return message.SymbolValue(d.stringOf(content))
	case codeEmptyList:
		return message.ListValue()
	case 0x73:
		return d.lacks("a char")
	case 0x74, 0x84, 0x94:
		return d.lacks("a decimal")
	default:
		return d.lacks(fmt.Sprintf("a value of type %#02x", code))
	}
}

func (d *decoder) collection(code byte, depth int) message.Value {
	count := d.count(code)
	isArray := code >= 0xe0
	var itemCode byte
	if isArray {
		for itemCode = d.code(); itemCode == codeDescribed && d.err == nil; itemCode = d.code() {
			d.value(depth + 1)
			d.lacks("a described type")
		}
	}
	if isArray && itemCode>>4 == codeNull>>4 {
		if d.implied += uint64(count); d.implied > maxImplied {
			d.fail(errImplied)
		}
	} else if count > len(d.data) {
		d.fail(errCutShort)
	}
	if d.err != nil {
		return message.Value{}
	}
	items := make([]message.Value, 0, count)
	for ; count > 0 && d.err == nil; count-- {
		if !isArray {
			itemCode = d.code()
		}
		items = append(items, d.valueOf(itemCode, depth+1))
	}
	switch {
	case isArray:
		return message.ArrayValue(items...)
	case code&0xf == 0:
		return message.ListValue(items...)
	case code&0xf == 1 && len(items)%2 == 0:
		return message.MapValue(items...)
	default:
		d.fail(errCutShort)
		return message.Value{}
	}
}
