package sdk

import (
	"encoding/binary"
	"time"

	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

// ID is the message ID.
func (m *Message) ID() string { return m.text(abi.ID) }

// SetID sets the message ID, by which an exactly_once route knows a repeat.
func (m *Message) SetID(id string) { m.setText(abi.ID, id) }

// Unit is the group ID, or the unit that a filter set.
func (m *Message) Unit() string { return m.text(abi.Unit) }

// SetUnit names the unit whose order the message keeps, and sets its group ID.
//
// When a message fails in a module that uses SetUnit, the router cannot know its
// unit, and so holds the whole route unless there is a dead_letter.
func (m *Message) SetUnit(unit string) {
	declareUnits()
	m.setText(abi.Unit, unit)
}

// CorrelationID is JMSCorrelationID.
func (m *Message) CorrelationID() string { return m.text(abi.CorrelationID) }

// SetCorrelationID sets JMSCorrelationID.
func (m *Message) SetCorrelationID(id string) { m.setText(abi.CorrelationID, id) }

// Type is JMSType.
func (m *Message) Type() string { return m.text(abi.Type) }

// SetType sets JMSType.
func (m *Message) SetType(typ string) { m.setText(abi.Type, typ) }

// ReplyTo is "queue://NAME", "topic://NAME" or an address in the broker's own syntax.
func (m *Message) ReplyTo() string { return m.text(abi.ReplyTo) }

// SetReplyTo sets JMSReplyTo, spelt as [Message.ReplyTo] spells it.
func (m *Message) SetReplyTo(address string) { m.setText(abi.ReplyTo, address) }

// UserID is JMSXUserID.
func (m *Message) UserID() string { return m.text(abi.UserID) }

// SetUserID sets JMSXUserID.
func (m *Message) SetUserID(id string) { m.setText(abi.UserID, id) }

// ContentType is the body's media type.
func (m *Message) ContentType() string { return m.text(abi.ContentType) }

// SetContentType sets the body's media type.
func (m *Message) SetContentType(typ string) { m.setText(abi.ContentType, typ) }

// ContentEncoding is empty unless the body is in an encoding that the router cannot undo.
func (m *Message) ContentEncoding() string { return m.text(abi.ContentEncoding) }

// SetContentEncoding says how the body is encoded. It does not encode it.
func (m *Message) SetContentEncoding(encoding string) { m.setText(abi.ContentEncoding, encoding) }

// GroupSeq is JMSXGroupSeq.
func (m *Message) GroupSeq() uint32 { return uint32(m.number(abi.GroupSeq)) }

// SetGroupSeq sets JMSXGroupSeq.
func (m *Message) SetGroupSeq(sequence uint32) { m.setNumber(abi.GroupSeq, int64(sequence)) }

// Priority is JMSPriority, which is 4 if the producer stated none.
func (m *Message) Priority() int {
	if m.last(abi.Priority) == nil {
		return 4
	}
	return int(m.number(abi.Priority))
}

// SetPriority sets JMSPriority. JMS uses 0 to 9, and AMQP allows up to 255.
func (m *Message) SetPriority(level int) { m.setNumber(abi.Priority, int64(level)) }

// Persistent is the delivery mode.
func (m *Message) Persistent() bool { return m.number(abi.NonPersistent) == 0 }

// SetPersistent sets the delivery mode.
func (m *Message) SetPersistent(persistent bool) {
	m.setNumber(abi.NonPersistent, Bool(!persistent).signed())
}

// Redeliveries counts the earlier deliveries that the source knows of.
func (m *Message) Redeliveries() int { return int(m.number(abi.Redeliveries)) }

// Timestamp is when the message was sent, or the zero time.
func (m *Message) Timestamp() time.Time { return m.time(abi.Timestamp) }

// SetTimestamp sets JMSTimestamp.
func (m *Message) SetTimestamp(t time.Time) { m.setTime(abi.Timestamp, t) }

// Expiration is when the message's life ends, or the zero time for never.
func (m *Message) Expiration() time.Time { return m.time(abi.Expiration) }

// SetExpiration sets JMSExpiration.
func (m *Message) SetExpiration(t time.Time) { m.setTime(abi.Expiration, t) }

// DeliveryTime is the earliest that the message may be delivered, or the zero time.
func (m *Message) DeliveryTime() time.Time { return m.time(abi.DeliveryTime) }

// SetDeliveryTime sets JMSDeliveryTime.
func (m *Message) SetDeliveryTime(t time.Time) { m.setTime(abi.DeliveryTime, t) }

// Kind says what a body's bytes mean.
type Kind uint8

// The bodies of KindMap, KindStream and KindValue are in the router's JSON form
// of a value, such as {"map":{"qty":3}}.
const (
	KindUnstated Kind = iota
	KindBytes
	KindText
	KindMap
	KindStream
	KindObject
	KindNone
	KindValue
)

// Kind is the kind of the body.
func (m *Message) Kind() Kind { return Kind(m.number(abi.BodyKind)) }

// SetKind sets the kind of the body. A body that does not fit its kind, such as
// text that is not UTF-8, fails the message.
func (m *Message) SetKind(kind Kind) { m.setNumber(abi.BodyKind, int64(kind)) }

func (m *Message) text(tag abi.Tag) string { return string(m.last(tag)) }

func (m *Message) setText(tag abi.Tag, text string) { m.edits = abi.AppendText(m.edits, tag, text) }

func (m *Message) number(tag abi.Tag) int64 {
	if payload := m.last(tag); payload != nil {
		return int64(binary.LittleEndian.Uint64(payload))
	}
	return 0
}

func (m *Message) setNumber(tag abi.Tag, number int64) {
	m.edits = abi.AppendNumber(m.edits, tag, number)
}

func (m *Message) time(tag abi.Tag) time.Time {
	if milliseconds := m.number(tag); milliseconds != 0 {
		return time.UnixMilli(milliseconds).UTC()
	}
	return time.Time{}
}

func (m *Message) setTime(tag abi.Tag, t time.Time) {
	if t.IsZero() {
		m.setNumber(tag, 0)
	} else {
		m.setNumber(tag, t.UnixMilli())
	}
}
