package sdk

import (
	"encoding/binary"
	"math"
	"strconv"
	"time"

	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

// Type is the type of a [Value]: JMS's property types, and the further ones of AMQP.
type Type uint8

// TypeUntyped is text from a protocol that has no types, such as NATS or STOMP.
const (
	TypeNull Type = iota
	TypeBool
	TypeByte
	TypeShort
	TypeInt
	TypeLong
	TypeFloat
	TypeDouble
	TypeString
	TypeUntyped
	TypeBytes
	TypeUByte
	TypeUShort
	TypeUInt
	TypeULong
	TypeTimestamp
	TypeUUID
	TypeSymbol
	TypeList
	TypeArray
	TypeMap
)

// Value is a typed property or annotation. The zero Value is one that is absent.
// Values may be compared with ==.
type Value struct {
	exists bool
	typ    Type
	number uint64
	text   string
}

// String makes a string.
func String(text string) Value { return Raw(TypeString, text) }

// Long makes a long.
func Long(number int64) Value { return Integer(TypeLong, number) }

// Int makes an int.
func Int(number int32) Value { return Integer(TypeInt, int64(number)) }

// Double makes a double.
func Double(number float64) Value { return Integer(TypeDouble, int64(math.Float64bits(number))) }

// Float makes a float.
func Float(number float32) Value {
	return Integer(TypeFloat, int64(math.Float64bits(float64(number))))
}

// Bool makes a boolean.
func Bool(truth bool) Value {
	if truth {
		return Integer(TypeBool, 1)
	}
	return Integer(TypeBool, 0)
}

// Bytes makes a value of bytes.
func Bytes(content []byte) Value { return Raw(TypeBytes, string(content)) }

// Timestamp makes a timestamp, to the millisecond.
func Timestamp(t time.Time) Value { return Integer(TypeTimestamp, t.UnixMilli()) }

// Integer makes a value of any integer type. One out of range fails the message.
func Integer(typ Type, number int64) Value {
	return Value{exists: true, typ: typ, number: uint64(number)}
}

// Raw makes a value of any type that is not a number, from what [Value.String] gives for it.
func Raw(typ Type, content string) Value { return Value{exists: true, typ: typ, text: content} }

func decodeValue(encoded []byte) Value {
	switch {
	case len(encoded) == 0:
		return Value{}
	case abi.IsNumber(encoded[0]):
		return Integer(Type(encoded[0]), int64(binary.LittleEndian.Uint64(encoded[1:])))
	default:
		return Raw(Type(encoded[0]), string(encoded[1:]))
	}
}

// Exists reports whether the message has this value.
func (v Value) Exists() bool { return v.exists }

// Type is the value's type.
func (v Value) Type() Type { return v.typ }

func (v Value) signed() int64 { return int64(v.number) }

// String spells a number or a boolean, and gives the content of anything else:
// text, bytes, the 16 bytes of a UUID, or a list, array or map in the router's
// JSON form. It is empty for a value that is null or absent.
func (v Value) String() string {
	switch {
	case !abi.IsNumber(uint8(v.typ)):
		return v.text
	case v.typ == TypeBool:
		return strconv.FormatBool(v.number != 0)
	case v.typ == TypeFloat:
		return strconv.FormatFloat(math.Float64frombits(v.number), 'g', -1, 32)
	case v.typ == TypeDouble:
		return strconv.FormatFloat(math.Float64frombits(v.number), 'g', -1, 64)
	case v.typ == TypeULong:
		return strconv.FormatUint(v.number, 10)
	default:
		return strconv.FormatInt(v.signed(), 10)
	}
}

// Int reads an integer, a timestamp in epoch milliseconds, or text that spells
// an integer, which is how NATS and STOMP carry one.
func (v Value) Int() (number int64, ok bool) {
	switch v.typ {
	case TypeByte, TypeShort, TypeInt, TypeLong, TypeUByte, TypeUShort, TypeUInt, TypeTimestamp:
		return v.signed(), true
	case TypeULong, TypeString, TypeUntyped:
		if number, err := strconv.ParseInt(v.String(), 10, 64); err == nil {
			return number, true
		}
	}
	return 0, false
}

// Float reads any number, or text that spells one.
func (v Value) Float() (number float64, ok bool) {
	switch v.typ {
	case TypeFloat, TypeDouble:
		return math.Float64frombits(v.number), true
	case TypeULong, TypeString, TypeUntyped:
		number, err := strconv.ParseFloat(v.String(), 64)
		return number, err == nil
	}
	whole, ok := v.Int()
	return float64(whole), ok
}

// Bool reads a boolean, or text that spells one.
func (v Value) Bool() (truth, ok bool) {
	if v.typ == TypeString || v.typ == TypeUntyped {
		truth, err := strconv.ParseBool(v.text)
		return truth, err == nil
	}
	return v.typ == TypeBool && v.number != 0, v.typ == TypeBool
}
