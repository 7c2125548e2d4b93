// Package wire maps messages to and from text headers.
//
// What a protocol's headers cannot say rides in one more header, [MetaHeader].
// A protocol with text headers uses [Protocol.Encode] and [Protocol.Decode]. One
// with typed fields of its own needs only [Pack] and [Restore].
package wire

// Header is one text header.
type Header struct{ Name, Value string }

// Protocol describes what a protocol's headers can say. Its functions are
// called concurrently.
type Protocol struct {
	// Names are the headers of the fields. A field with no name rides in [MetaHeader].
	Names FieldNames

	// IsControl reports whether a header belongs to the broker. It is not read
	// as a property, and no property is sent under its name.
	IsControl func(name string) bool
	// CarriesName reports whether a property may be sent under its own name.
	CarriesName func(name string) bool
	// CarriesValue reports whether a value arrives unchanged. It is not asked
	// about [MetaHeader], which is printable ASCII without spaces.
	CarriesValue func(value string) bool
	// Repeats says that a header may be given more than once, and that its
	// values arrive in order.
	Repeats bool

	// Spell and Read, both or neither, translate a field's text to and from the
	// protocol's own spelling. Spell may lose detail, or return "" for a value
	// that it has no way to show: [MetaHeader] makes up for either.
	Spell, Read func(field Field, text string) string
	// GroupAsUnit shows the group as the unit-of-order property, for a broker
	// that does not deliver the group itself.
	GroupAsUnit bool
}

// FieldNames has the name of each field's header.
type FieldNames [fieldCount]string

// JMSNames are the names for a protocol that has none of its own.
var JMSNames = FieldNames{
	ID:              "JMSMessageID",
	CorrelationID:   "JMSCorrelationID",
	Type:            "JMSType",
	ReplyTo:         "JMSReplyTo",
	GroupID:         "JMSXGroupID",
	GroupSeq:        "JMSXGroupSeq",
	UserID:          "JMSXUserID",
	Priority:        "JMSPriority",
	DeliveryMode:    "JMSDeliveryMode",
	Timestamp:       "JMSTimestamp",
	Expiration:      "JMSExpiration",
	DeliveryTime:    "JMSDeliveryTime",
	ContentType:     "Content-Type",
	ContentEncoding: "Content-Encoding",
}

// Field finds the field that has a header of this name.
func (names *FieldNames) Field(name string) (Field, bool) {
	for field := range names {
		// Every header is looked up, and its length and first letter nearly always tell.
		if own := names[field]; len(own) == len(name) && name != "" && own[0] == name[0] && own == name {
			return Field(field), true
		}
	}
	return 0, false
}

func (p *Protocol) read(field Field, shown string) string {
	if p.Read == nil {
		return shown
	}
	return p.Read(field, shown)
}
