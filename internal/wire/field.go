package wire

import (
	"strconv"

	"github.com/wasmrouter/wasmrouter/message"
)

// Field is one of a message's JMS headers.
type Field uint8

const (
	ID Field = iota
	CorrelationID
	Type
	ReplyTo
	GroupID
	GroupSeq
	UserID
	Priority
	DeliveryMode
	Timestamp
	Expiration
	DeliveryTime
	ContentType
	ContentEncoding
	fieldCount
)

// The texts of [DeliveryMode].
const (
	Persistent    = "PERSISTENT"
	NonPersistent = "NON_PERSISTENT"
)

// text spells the field, or is empty if the field is not set.
func (f Field) text(m *message.Message) string {
	switch f {
	case ReplyTo:
		if m.ReplyTo != (message.Address{}) {
			return m.ReplyTo.String()
		}
	case GroupSeq:
		return unlessZero(int64(m.GroupSeq))
	case Priority:
		if m.Priority.Stated() {
			return strconv.Itoa(int(m.Priority.Level()))
		}
	case DeliveryMode:
		if m.NonPersistent {
			return NonPersistent
		}
	case Timestamp, Expiration, DeliveryTime:
		return unlessZero(int64(*f.timeIn(m)))
	default:
		return *f.stringIn(m)
	}
	return ""
}

func unlessZero(number int64) string {
	if number == 0 {
		return ""
	}
	return strconv.FormatInt(number, 10)
}

// set is the inverse of text. It reports false, and changes nothing, if the
// text does not parse.
func (f Field) set(m *message.Message, text string) bool {
	if text == "" {
		return false
	}
	switch f {
	case ReplyTo:
		m.ReplyTo = message.ParseAddress(text)
	case GroupSeq:
		number, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return false
		}
		m.GroupSeq = uint32(number)
	case Priority:
		level, err := strconv.ParseUint(text, 10, 8)
		if err != nil {
			return false
		}
		m.Priority = message.PriorityOf(uint8(level))
	case DeliveryMode:
		if text != Persistent && text != NonPersistent {
			return false
		}
		m.NonPersistent = text == NonPersistent
	case Timestamp, Expiration, DeliveryTime:
		milliseconds, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return false
		}
		*f.timeIn(m) = message.Time(milliseconds)
	default:
		*f.stringIn(m) = text
	}
	return true
}

// mayBeEmpty reports whether an empty header states the field, as [message.Message.SetHeader] does.
func (f Field) mayBeEmpty() bool { return f == CorrelationID || f == Type }

// normal is the field's text once it has been parsed, and whether it parses.
func (f Field) normal(text string) (string, bool) {
	var scratch message.Message
	parses := f.set(&scratch, text)
	return f.text(&scratch), parses
}

func (f Field) timeIn(m *message.Message) *message.Time {
	switch f {
	case Timestamp:
		return &m.Timestamp
	case Expiration:
		return &m.Expiration
	default:
		return &m.DeliveryTime
	}
}

func (f Field) stringIn(m *message.Message) *string {
	switch f {
	case ID:
		return &m.ID
	case CorrelationID:
		return &m.CorrelationID
	case Type:
		return &m.Type
	case GroupID:
		return &m.GroupID
	case UserID:
		return &m.UserID
	case ContentType:
		return &m.ContentType
	default:
		return &m.ContentEncoding
	}
}
