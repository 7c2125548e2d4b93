package wasm

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

// appendMessage appends the records that a guest is given: all but the body,
// and none for a header that is not set.
func appendMessage(out []byte, m *message.Message) []byte {
	text := func(tag abi.Tag, text string) {
		if text != "" {
			out = abi.AppendText(out, tag, text)
		}
	}
	number := func(tag abi.Tag, number int64) {
		if number != 0 {
			out = abi.AppendNumber(out, tag, number)
		}
	}
	number(abi.BodySize, int64(len(m.Body)))
	number(abi.BodyKind, int64(m.Kind))
	text(abi.ID, m.ID)
	text(abi.CorrelationID, m.CorrelationID)
	text(abi.Type, m.Type)
	if m.ReplyTo.Name != "" {
		text(abi.ReplyTo, m.ReplyTo.String())
	}
	text(abi.Unit, m.GroupID)
	text(abi.UserID, m.UserID)
	text(abi.ContentType, m.ContentType)
	text(abi.ContentEncoding, m.ContentEncoding)
	number(abi.GroupSeq, int64(m.GroupSeq))
	if m.Priority.Stated() {
		out = abi.AppendNumber(out, abi.Priority, int64(m.Priority.Level()))
	}
	if m.NonPersistent {
		number(abi.NonPersistent, 1)
	}
	number(abi.Timestamp, int64(m.Timestamp))
	number(abi.Expiration, int64(m.Expiration))
	number(abi.DeliveryTime, int64(m.DeliveryTime))
	number(abi.Redeliveries, int64(m.Redeliveries))
	if m.Marks.Destinations != nil {
		out = abi.AppendNames(out, abi.Destinations, m.Marks.Destinations...)
	}
	return appendValues(appendValues(out, abi.Property, m.Properties), abi.Annotation, m.Annotations)
}

func appendValues(out []byte, tag abi.Tag, values message.Properties) []byte {
	for i := range values {
		value := &values[i].Value
		text := value.Raw()
		if isCollection(value.Type()) {
			text = value.String()
		}
		out = abi.AppendValue(out, tag, values[i].Name, uint8(value.Type()), value.Uint(), text)
	}
	return out
}

func isCollection(typ message.Type) bool {
	return typ == message.TypeList || typ == message.TypeArray || typ == message.TypeMap
}

// decodeValue reads a type and a value that a guest wrote.
func decodeValue(encoded []byte) (message.Value, error) {
	typ, content := message.Type(encoded[0]), encoded[1:]
	switch {
	case typ > message.TypeMap:
		return message.Value{}, fmt.Errorf("there is no type %d", typ)
	case abi.IsNumber(uint8(typ)) && len(content) == 8:
		return decodeNumber(typ, binary.LittleEndian.Uint64(content))
	case typ == message.TypeUUID && len(content) == 16:
		return message.UUIDValue([16]byte(content)), nil
	case abi.IsNumber(uint8(typ)), typ == message.TypeUUID:
		return message.Value{}, fmt.Errorf("a %s cannot be %d bytes long", typ, len(content))
	case typ == message.TypeBytes:
		return message.BytesValue(content), nil
	default:
		return message.ParseValue(typ, string(content))
	}
}

func decodeNumber(typ message.Type, bits uint64) (message.Value, error) {
	var value message.Value
	switch typ {
	case message.TypeFloat:
		return message.FloatValue(float32(math.Float64frombits(bits))), nil
	case message.TypeDouble:
		value = message.DoubleValue(math.Float64frombits(bits))
	case message.TypeBool:
		value = message.BoolValue(bits != 0)
	case message.TypeByte:
		value = message.ByteValue(int8(bits))
	case message.TypeShort:
		value = message.ShortValue(int16(bits))
	case message.TypeInt:
		value = message.IntValue(int32(bits))
	case message.TypeLong:
		value = message.LongValue(int64(bits))
	case message.TypeUByte:
		value = message.UByteValue(uint8(bits))
	case message.TypeUShort:
		value = message.UShortValue(uint16(bits))
	case message.TypeUInt:
		value = message.UIntValue(uint32(bits))
	case message.TypeULong:
		value = message.ULongValue(bits)
	case message.TypeTimestamp:
		value = message.TimestampValue(message.Time(bits))
	}
	if value.Uint() != bits {
		return message.Value{}, fmt.Errorf("%d does not fit a %s", int64(bits), typ)
	}
	return value, nil
}
