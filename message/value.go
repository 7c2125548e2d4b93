package message

import (
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
)

const (
	// MaxDepth is how deeply lists and maps may nest in a value.
	MaxDepth = 32
	// MaxValues is how many values are read from the JSON of one value, such as a Map or Stream body.
	MaxValues = 1 << 22
	// MaxProperties is how many are read from the JSON of a set of properties, those in lists and maps included.
	MaxProperties = 250_000
)

// Type is the type of a [Value]: JMS's property types, and the further ones of AMQP.
type Type uint8

// The numbers are part of the filter ABI and the store's format: only append.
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
	// TypeUntyped is text from a protocol that has no types. A selector reads
	// it as whatever it is compared with; everything else takes it for a string.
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
	// TypeArray is an AMQP array: a list whose items all have one type.
	TypeArray
	TypeMap
)

var typeNames = []string{
	"null", "boolean", "byte", "short", "int", "long", "float", "double", "string", "untyped", "bytes",
	"ubyte", "ushort", "uint", "ulong", "timestamp", "uuid", "symbol", "list", "array", "map",
}

func (t Type) String() string { return nameOf(typeNames, t) }

// Value is a typed property, annotation or part of a structured body. It is
// immutable, and its zero value is null.
type Value struct {
	typ    Type
	number uint64
	text   string
	items  *[]Value
}

// Constructors, one for each type.

func BoolValue(v bool) Value {
	if v {
		return Value{typ: TypeBool, number: 1}
	}
	return Value{typ: TypeBool}
}
func ByteValue(v int8) Value      { return Value{typ: TypeByte, number: uint64(v)} }
func ShortValue(v int16) Value    { return Value{typ: TypeShort, number: uint64(v)} }
func IntValue(v int32) Value      { return Value{typ: TypeInt, number: uint64(v)} }
func LongValue(v int64) Value     { return Value{typ: TypeLong, number: uint64(v)} }
func UByteValue(v uint8) Value    { return Value{typ: TypeUByte, number: uint64(v)} }
func UShortValue(v uint16) Value  { return Value{typ: TypeUShort, number: uint64(v)} }
func UIntValue(v uint32) Value    { return Value{typ: TypeUInt, number: uint64(v)} }
func ULongValue(v uint64) Value   { return Value{typ: TypeULong, number: v} }
func FloatValue(v float32) Value  { return Value{typ: TypeFloat, number: math.Float64bits(float64(v))} }
func DoubleValue(v float64) Value { return Value{typ: TypeDouble, number: math.Float64bits(v)} }
func StringValue(v string) Value  { return Value{typ: TypeString, text: v} }
func UntypedValue(v string) Value { return Value{typ: TypeUntyped, text: v} }
func SymbolValue(v string) Value  { return Value{typ: TypeSymbol, text: v} }
func BytesValue(v []byte) Value   { return Value{typ: TypeBytes, text: string(v)} }
func UUIDValue(v [16]byte) Value  { return Value{typ: TypeUUID, text: string(v[:])} }
func TimestampValue(v Time) Value { return Value{typ: TypeTimestamp, number: uint64(v)} }

// ListValue takes ownership of items.
func ListValue(items ...Value) Value { return Value{typ: TypeList, items: &items} }

// ArrayValue takes ownership of items, which must all have one type.
func ArrayValue(items ...Value) Value { return Value{typ: TypeArray, items: &items} }

// MapValue takes ownership of keysAndValues: key, value, key, value and so on.
func MapValue(keysAndValues ...Value) Value { return Value{typ: TypeMap, items: &keysAndValues} }

// Type is the value's type.
func (v Value) Type() Type { return v.typ }

// Bool is the content of a boolean.
func (v Value) Bool() bool { return v.number != 0 }

// Int is the content of a signed integer or a timestamp.
func (v Value) Int() int64 { return int64(v.number) }

// Uint is the content of an unsigned integer.
func (v Value) Uint() uint64 { return v.number }

// Float is the content of a float or a double.
func (v Value) Float() float64 { return math.Float64frombits(v.number) }

// Raw is the content of a string, untyped text, a symbol, bytes or a UUID.
func (v Value) Raw() string { return v.text }

// Items is the content of a list or array, or a map's keys and values in turn.
// The caller must not change it.
func (v Value) Items() []Value {
	if v.items == nil {
		return nil
	}
	return *v.items
}

// IsText reports whether the value is a string, untyped text or a symbol.
func (v Value) IsText() bool {
	return v.typ == TypeString || v.typ == TypeUntyped || v.typ == TypeSymbol
}

// String spells the value without its type, as a protocol with only text shows
// it: bytes in base64, a timestamp in epoch milliseconds, and a list or map in
// the JSON form. [ParseValue] reads it back.
func (v Value) String() string {
	switch v.typ {
	case TypeNull:
		return ""
	case TypeBool:
		return strconv.FormatBool(v.Bool())
	case TypeByte, TypeShort, TypeInt, TypeLong, TypeTimestamp:
		return strconv.FormatInt(v.Int(), 10)
	case TypeUByte, TypeUShort, TypeUInt, TypeULong:
		return strconv.FormatUint(v.number, 10)
	case TypeFloat:
		return strconv.FormatFloat(v.Float(), 'g', -1, 32)
	case TypeDouble:
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case TypeBytes:
		return base64.StdEncoding.EncodeToString([]byte(v.text))
	case TypeUUID:
		return fmt.Sprintf("%x-%x-%x-%x-%x", v.text[:4], v.text[4:6], v.text[6:8], v.text[8:10], v.text[10:])
	case TypeList, TypeArray, TypeMap:
		return string(v.AppendJSON(nil))
	default:
		return v.text
	}
}

// Equal reports whether two values have the same type and content.
func (v Value) Equal(other Value) bool {
	return v.typ == other.typ && v.number == other.number && v.text == other.text &&
		slices.EqualFunc(v.Items(), other.Items(), Value.Equal)
}

func (v Value) size() int {
	size := 8 + len(v.text)
	for _, item := range v.Items() {
		size += item.size()
	}
	return size
}
