package amqp

import (
	"encoding/binary"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/message"
)

// appendValue writes the commonest types itself, to spare go-amqp's allocations. It reports
// false for a value that has no encoding.
func appendValue(out []byte, v message.Value) ([]byte, bool) {
	switch v.Type() {
	case message.TypeString, message.TypeUntyped:
		return appendString(out, v.Raw()), utf8.ValidString(v.Raw())
	case message.TypeNull:
		return append(out, codeNull), true
	case message.TypeBool:
		return append(out, boolCode(v.Bool())), true
	case message.TypeInt:
		return binary.BigEndian.AppendUint32(append(out, codeInt), uint32(v.Int())), true
	case message.TypeLong:
		return binary.BigEndian.AppendUint64(append(out, codeLong), uint64(v.Int())), true
	case message.TypeDouble:
		return binary.BigEndian.AppendUint64(append(out, codeDouble), math.Float64bits(v.Float())), true
	}
	native, fits := nativeValue(v)
	if !fits {
		return out, false
	}
	// go-amqp writes a value only as a message's body.
	section, err := (&amqp.Message{Value: native}).MarshalBinary()
	body := decoder{data: section}
	body.descriptor()
	return append(out, body.data...), err == nil
}

func appendString(out []byte, text string) []byte {
	if len(text) <= math.MaxUint8 {
		return append(append(out, codeString8, byte(len(text))), text...)
	}
	return append(binary.BigEndian.AppendUint32(append(out, codeString32), uint32(len(text))), text...)
}

// nativeValue converts a value to what go-amqp writes as the same AMQP type. It
// reports false if there is no such thing.
func nativeValue(v message.Value) (any, bool) {
	switch v.Type() {
	case message.TypeNull:
		return nil, true
	case message.TypeBool:
		return v.Bool(), true
	case message.TypeByte:
		return int8(v.Int()), true
	case message.TypeShort:
		return int16(v.Int()), true
	case message.TypeInt:
		return int32(v.Int()), true
	case message.TypeLong:
		return v.Int(), true
	case message.TypeUByte:
		return uint8(v.Uint()), true
	case message.TypeUShort:
		return uint16(v.Uint()), true
	case message.TypeUInt:
		return uint32(v.Uint()), true
	case message.TypeULong:
		return v.Uint(), true
	case message.TypeFloat:
		return float32(v.Float()), true
	case message.TypeDouble:
		return v.Float(), true
	case message.TypeTimestamp:
		return time.UnixMilli(v.Int()), true
	case message.TypeUUID:
		return amqp.UUID([]byte(v.Raw())), true
	case message.TypeBytes:
		return []byte(v.Raw()), true
	case message.TypeString, message.TypeUntyped:
		return v.Raw(), utf8.ValidString(v.Raw())
	case message.TypeSymbol:
		return amqp.Symbol(v.Raw()), isASCII(v.Raw())
	case message.TypeList:
		return nativeItems[any](v.Items())
	case message.TypeArray:
		return nativeArray(v.Items())
	default:
		return nativeMap(v.Items())
	}
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

func isCollection(v message.Value) bool { return v.Type() >= message.TypeList }

func nativeItems[Item any](values []message.Value) (any, bool) {
	items := make([]Item, len(values))
	for i, value := range values {
		item, ok := nativeValue(value)
		if !ok {
			return nil, false
		}
		items[i], _ = item.(Item) // null stays nil
	}
	return items, true
}

// nativeArray covers the item types that go-amqp has arrays of.
func nativeArray(items []message.Value) (any, bool) {
	if len(items) == 0 {
		return []string{}, true
	}
	if mangledInArray(items) {
		return nil, false
	}
	switch items[0].Type() {
	case message.TypeBool:
		return nativeItems[bool](items)
	case message.TypeByte:
		return nativeItems[int8](items)
	case message.TypeShort:
		return nativeItems[int16](items)
	case message.TypeInt:
		return nativeItems[int32](items)
	case message.TypeLong:
		return nativeItems[int64](items)
	case message.TypeUShort:
		return nativeItems[uint16](items)
	case message.TypeUInt:
		return nativeItems[uint32](items)
	case message.TypeULong:
		return nativeItems[uint64](items)
	case message.TypeFloat:
		return nativeItems[float32](items)
	case message.TypeDouble:
		return nativeItems[float64](items)
	case message.TypeTimestamp:
		return nativeItems[time.Time](items)
	case message.TypeUUID:
		return nativeItems[amqp.UUID](items)
	case message.TypeBytes:
		return nativeItems[[]byte](items)
	case message.TypeString, message.TypeUntyped:
		return nativeItems[string](items)
	case message.TypeSymbol:
		return nativeItems[amqp.Symbol](items)
	case message.TypeMap:
		return nativeItems[map[any]any](items)
	default:
		return nil, false
	}
}

// mangledInArray reports whether go-amqp would write other numbers than these.
func mangledInArray(items []message.Value) bool {
	lowest, highest := int64(0), int64(0)
	for _, item := range items {
		lowest, highest = min(lowest, item.Int()), max(highest, item.Int())
	}
	switch items[0].Type() {
	case message.TypeInt, message.TypeLong: // it picks the one-byte form by the highest alone
		return lowest < math.MinInt8 && highest <= math.MaxInt8
	case message.TypeTimestamp: // it goes through nanoseconds
		return lowest < math.MinInt64/int64(time.Millisecond) || highest > math.MaxInt64/int64(time.Millisecond)
	default:
		return false
	}
}

// nativeMap needs keys that a Go map can hold and tell apart.
func nativeMap(keysAndValues []message.Value) (map[any]any, bool) {
	native := make(map[any]any, len(keysAndValues)/2)
	for pair := range slices.Chunk(keysAndValues, 2) {
		key, keyOK := nativeValue(pair[0])
		value, valueOK := nativeValue(pair[1])
		if !keyOK || !valueOK || isCollection(pair[0]) || pair[0].Type() == message.TypeBytes {
			return nil, false
		}
		native[key] = value
	}
	return native, 2*len(native) == len(keysAndValues)
}
