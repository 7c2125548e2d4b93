package record

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/wasmrouter/wasmrouter/message"
)

// maxDepth guards the stack. It is far above what a message may have, so that
// all that was stored can be read.
const maxDepth = 32 * message.MaxDepth

func appendMessage(out []byte, m *message.Message) []byte {
	for _, text := range [...]string{m.ID, m.CorrelationID, m.Type, m.ReplyTo.Name, m.GroupID, m.UserID, m.ContentType, m.ContentEncoding} {
		out = AppendText(out, text)
	}
	out = AppendNumbers(out, uint64(m.ReplyTo.Kind), uint64(m.GroupSeq), uint64(m.Priority), flag(m.NonPersistent, 1),
		uint64(m.Redeliveries), uint64(m.Timestamp), uint64(m.Expiration), uint64(m.DeliveryTime), uint64(m.Kind))
	return AppendText(appendProperties(appendProperties(out, m.Properties), m.Annotations), m.Body)
}

func (r *Reader) message() *message.Message {
	m := &message.Message{
		ID: r.Text(), CorrelationID: r.Text(), Type: r.Text(), ReplyTo: message.Address{Name: r.Text()},
		GroupID: r.Text(), UserID: r.Text(), ContentType: r.Text(), ContentEncoding: r.Text(),
	}
	m.ReplyTo.Kind, m.GroupSeq = message.AddressKind(r.Number()), uint32(r.Number())
	m.Priority, m.NonPersistent, m.Redeliveries = message.Priority(r.Number()), r.Number() != 0, uint32(r.Number())
	m.Timestamp, m.Expiration, m.DeliveryTime = message.Time(r.Number()), message.Time(r.Number()), message.Time(r.Number())
	m.Kind, m.Properties, m.Annotations = message.BodyKind(r.Number()), r.properties(), r.properties()
	// A copy, so that a message which waits long does not keep its whole block in memory.
	if body := r.Bytes(); len(body) > 0 {
		m.Body = bytes.Clone(body)
	}
	return m
}

func appendProperties(out []byte, properties message.Properties) []byte {
	out = binary.AppendUvarint(out, uint64(len(properties)))
	for _, property := range properties {
		out = appendValue(AppendText(out, property.Name), property.Value)
	}
	return out
}

func (r *Reader) properties() message.Properties {
	return List(r, func() message.Property { return message.Property{Name: r.Text(), Value: r.value(0)} })
}

func appendValue(out []byte, v message.Value) []byte {
	out = append(out, byte(v.Type()))
	switch v.Type() {
	case message.TypeNull:
		return out
	case message.TypeString, message.TypeUntyped, message.TypeSymbol, message.TypeBytes, message.TypeUUID:
		return AppendText(out, v.Raw())
	case message.TypeList, message.TypeArray, message.TypeMap:
		out = binary.AppendUvarint(out, uint64(len(v.Items())))
		for _, item := range v.Items() {
			out = appendValue(out, item)
		}
		return out
	default:
		return binary.AppendUvarint(out, v.Uint())
	}
}

func (r *Reader) value(depth int) message.Value {
	switch kind := message.Type(r.Number()); kind {
	case message.TypeNull:
		return message.Value{}
	case message.TypeBool:
		return message.BoolValue(r.Number() != 0)
	case message.TypeByte:
		return message.ByteValue(int8(r.Number()))
	case message.TypeShort:
		return message.ShortValue(int16(r.Number()))
	case message.TypeInt:
		return message.IntValue(int32(r.Number()))
	case message.TypeLong:
		return message.LongValue(int64(r.Number()))
	case message.TypeUByte:
		return message.UByteValue(uint8(r.Number()))
	case message.TypeUShort:
		return message.UShortValue(uint16(r.Number()))
	case message.TypeUInt:
		return message.UIntValue(uint32(r.Number()))
	case message.TypeULong:
		return message.ULongValue(r.Number())
	case message.TypeFloat:
		return message.FloatValue(float32(math.Float64frombits(r.Number())))
	case message.TypeDouble:
		return message.DoubleValue(math.Float64frombits(r.Number()))
	case message.TypeTimestamp:
		return message.TimestampValue(message.Time(r.Number()))
	case message.TypeString:
		return message.StringValue(r.Text())
	case message.TypeUntyped:
		return message.UntypedValue(r.Text())
	case message.TypeSymbol:
		return message.SymbolValue(r.Text())
	case message.TypeBytes:
		return message.BytesValue(r.Bytes())
	case message.TypeUUID:
		if id := r.Bytes(); len(id) == 16 {
			return message.UUIDValue([16]byte(id))
		}
	case message.TypeList, message.TypeArray, message.TypeMap:
		if depth == maxDepth {
			break
		}
		switch items := List(r, func() message.Value { return r.value(depth + 1) }); {
		case kind == message.TypeList:
			return message.ListValue(items...)
		case kind == message.TypeArray:
			return message.ArrayValue(items...)
		case len(items)%2 == 0:
			return message.MapValue(items...)
		}
	}
	r.fail()
	return message.Value{}
}
