// Package message defines the one typed message that every bridge, filter and
// store works with, and its JSON form.
package message

import (
	"slices"
	"strings"
	"time"
)

// UnitOfOrderProperty is the property in which WebLogic names a message's unit.
const UnitOfOrderProperty = "JMS_BEA_UnitOfOrder"

// Message is a JMS message. Its zero value is a valid, persistent message of
// default priority with an empty body.
//
// A message that has been handed to another component is shared and read-only.
// To change one, change a [Message.Clone].
type Message struct {
	// ID and CorrelationID are as a JMS client reads them, so an AMQP ID that
	// is not a string has a prefix such as "ID:AMQP_UUID:".
	ID            string
	CorrelationID string
	Type          string
	ReplyTo       Address
	// Destination is the queue or topic on which the message was received, with
	// no wildcard. Sending ignores it.
	Destination Address

	// GroupID is JMSXGroupID, and "unit" in the JSON form.
	GroupID  string
	GroupSeq uint32
	UserID   string

	Priority      Priority
	NonPersistent bool
	// Redeliveries counts the earlier deliveries that the source knows of.
	Redeliveries uint32

	Timestamp    Time
	Expiration   Time
	DeliveryTime Time

	ContentType string
	// ContentEncoding, if set, says that Body is encoded. Kind then describes
	// the body once decoded, and the body travels as bytes.
	ContentEncoding string

	Properties Properties
	// Annotations are the AMQP message annotations that no field above covers.
	Annotations Properties

	Kind BodyKind
	Body []byte

	// Marks are what filters decided. They never leave the router.
	Marks Marks
}

// Marks carry a filter's decisions to the engine.
type Marks struct {
	// UnitSet says that a filter set GroupID, which then outranks every other
	// way of naming the unit.
	UnitSet bool
	// Destinations, if not nil, names the only destinations that get the message.
	Destinations []string
}

// Clone returns a copy whose fields, properties and annotations may be changed.
// The bytes of the body stay shared: replace Body, never write into it.
func (m *Message) Clone() *Message {
	clone := *m
	clone.Properties = slices.Clone(m.Properties)
	clone.Annotations = slices.Clone(m.Annotations)
	return &clone
}

// Expired reports whether the message's life has ended at now.
func (m *Message) Expired(now Time) bool {
	return m.Expiration != 0 && m.Expiration <= now
}

// Size is the bytes of body, headers and properties, without any protocol's framing.
func (m *Message) Size() int {
	return len(m.Body) + len(m.ID) + len(m.CorrelationID) + len(m.Type) + len(m.ReplyTo.Name) +
		len(m.GroupID) + len(m.UserID) + len(m.ContentType) + len(m.ContentEncoding) +
		m.Properties.size() + m.Annotations.size()
}

// BodyKind says what a body's bytes mean.
type BodyKind uint8

const (
	// Unstated is bytes from a producer that named no kind, as is usual outside JMS.
	Unstated BodyKind = iota
	// Bytes is a JMS BytesMessage.
	Bytes
	// Text is a JMS TextMessage, in UTF-8.
	Text
	// Map is a JMS MapMessage. The body is a map [Value] in the JSON form.
	Map
	// Stream is a JMS StreamMessage. The body is a list [Value] in the JSON form.
	Stream
	// Object is a JMS ObjectMessage. The body is the serialized object.
	Object
	// None is a message with no body at all, which is not the same as an empty one.
	None
	// Single is any other AMQP value. The body is that [Value] in the JSON form.
	Single
)

var bodyKindNames = []string{"unstated", "bytes", "text", "map", "stream", "object", "none", "value"}

func (k BodyKind) String() string { return nameOf(bodyKindNames, k) }

// ParseBodyKind is the inverse of [BodyKind.String].
func ParseBodyKind(name string) (BodyKind, bool) { return parseName[BodyKind](bodyKindNames, name) }

// Priority is a message's priority, or no stated priority if it is zero.
// Make one with [PriorityOf].
type Priority uint16

// DefaultPriority is the level of a message that states none.
const DefaultPriority = 4

// PriorityOf states a level. JMS uses 0 to 9, and AMQP allows up to 255.
func PriorityOf(level uint8) Priority { return Priority(level) + 1 }

// Stated reports whether the producer gave a priority.
func (p Priority) Stated() bool { return p != 0 }

// Level is the stated level, or else [DefaultPriority].
func (p Priority) Level() uint8 {
	if p == 0 {
		return DefaultPriority
	}
	return uint8(p - 1)
}

// Time is milliseconds since the Unix epoch, as in JMS. Zero means not set.
type Time int64

// TimeOf converts t, to the millisecond.
func TimeOf(t time.Time) Time { return Time(t.UnixMilli()) }

// Now is the current time.
func Now() Time { return TimeOf(time.Now()) }

// Std converts t to the standard library's type, in UTC.
func (t Time) Std() time.Time { return time.UnixMilli(int64(t)).UTC() }

// AddressKind says how a broker is to read an address's name.
type AddressKind uint8

const (
	// Raw is an address in the broker's own syntax, passed on untouched.
	Raw AddressKind = iota
	Queue
	Topic
	TemporaryQueue
	TemporaryTopic
)

var addressKindNames = []string{"address", "queue", "topic", "temp-queue", "temp-topic"}

func (k AddressKind) String() string { return nameOf(addressKindNames, k) }

// Address names a queue or topic, independent of any protocol.
type Address struct {
	Kind AddressKind
	Name string
}

// IsTemporary reports whether the address lasts only as long as the connection that made it.
func (a Address) IsTemporary() bool { return a.Kind == TemporaryQueue || a.Kind == TemporaryTopic }

// String spells the address as ActiveMQ's JMS client does, such as
// "queue://orders". A raw address is its bare name, unless that would read as
// another kind.
func (a Address) String() string {
	if a.Kind == Raw && ParseAddress(a.Name) == a {
		return a.Name
	}
	return a.Kind.String() + "://" + a.Name
}

// ParseAddress is the inverse of [Address.String].
func ParseAddress(text string) Address {
	if scheme, name, found := strings.Cut(text, "://"); found {
		if kind, known := parseName[AddressKind](addressKindNames, scheme); known {
			return Address{Kind: kind, Name: name}
		}
	}
	return Address{Name: text}
}

func nameOf[Kind ~uint8](names []string, kind Kind) string {
	if int(kind) >= len(names) {
		return "invalid"
	}
	return names[kind]
}

func parseName[Kind ~uint8](names []string, name string) (Kind, bool) {
	index := slices.Index(names, name)
	return Kind(max(index, 0)), index >= 0
}
