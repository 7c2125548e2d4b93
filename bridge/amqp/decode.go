package amqp

import (
	"errors"
	"fmt"

	"github.com/wasmrouter/wasmrouter/message"
)

// A message is a series of sections, each a value under one of these descriptors.
const (
	sectionHeader = 0x70 + iota
	sectionDeliveryAnnotations
	sectionAnnotations
	sectionProperties
	sectionApplicationProperties
	sectionData
	sectionSequence
	sectionValue
	sectionFooter
)

// sections are a message's parts, as far as they have been read.
type sections struct {
	hasHeader                          bool
	header                             [5]message.Value
	properties                         [13]message.Value
	annotations, applicationProperties message.Properties
	footer                             message.Value

	// bodySection is zero if there is no body.
	bodySection uint64
	// content is the bytes of data sections, or of a value that is text or binary.
	content     []byte
	contentKind message.BodyKind
	// value is any other value, and sequence the items of sequence sections.
	value    message.Value
	sequence []message.Value
}

func (s *sections) read(d *decoder) {
	var seen [sectionFooter - sectionHeader + 1]bool
	for len(d.data) > 0 {
		section := d.descriptor()
		if index := section - sectionHeader; index < uint64(len(seen)) && (section < sectionData || section == sectionFooter) {
			if seen[index] {
				d.fail(fmt.Errorf("it has section %#x twice", section))
				return
			}
			seen[index] = true
		}
		switch section {
		case sectionHeader:
			s.hasHeader = true
			d.fields(s.header[:])
		case sectionDeliveryAnnotations:
			d.skipList() // they are meant for this hop alone
		case sectionAnnotations:
			s.annotations = d.pairs()
		case sectionProperties:
			d.fields(s.properties[:])
		case sectionApplicationProperties:
			s.applicationProperties = d.pairs()
		case sectionFooter:
			s.footer = d.value(0)
		case sectionData, sectionSequence, sectionValue:
			s.readBody(d, section)
		default:
			d.fail(fmt.Errorf("it has an unknown section, %#x", section))
		}
	}
}

func (s *sections) readBody(d *decoder, section uint64) {
	if s.bodySection != 0 && (s.bodySection != section || section == sectionValue) {
		d.fail(errors.New("it has more than one body"))
	}
	s.bodySection = section
	code := d.code()
	isBinary := code == codeBinary8 || code == codeBinary32
	switch {
	case section == sectionSequence:
		list := d.valueOf(code, 0)
		if list.Type() != message.TypeList {
			d.fail(errCutShort)
		}
		s.sequence = append(s.sequence, list.Items()...)
	case section == sectionData && !isBinary:
		d.fail(errCutShort)
	case section == sectionData && s.content != nil:
		s.content = append(s.content, d.content(code)...)
	case section == sectionData:
		s.content = d.content(code)
	case isBinary:
		s.content, s.contentKind = d.content(code), message.Bytes
	case code == codeString8 || code == codeString32:
		s.content, s.contentKind = d.content(code), message.Text
	default:
		s.value = d.valueOf(code, 0)
	}
}

// textFields are the fields of the properties section that can be stated and empty.
var textFields = []struct {
	name  message.TextHeader
	index int
}{{message.IDHeader, 0}, {message.TypeHeader, 3}, {message.CorrelationIDHeader, 5}, {message.GroupIDHeader, 10}}

// field is an item of a list whose trailing nulls may be left out.
func field(list message.Value, index int) message.Value {
	if items := list.Items(); index < len(items) {
		return items[index]
	}
	return message.Value{}
}

// decode reads a message, whose body shares encoded's bytes. With an error it
// returns no body, and nil if the headers are in doubt too. failures is how often
// the broker says that the message's delivery has failed. The Destination is the
// raw address that the producer wrote, if any.
func (d dialect) decode(encoded []byte) (m *message.Message, failures uint32, err error) {
	in := decoder{data: encoded}
	var s sections
	s.read(&in)

	m = &message.Message{Properties: s.applicationProperties}
	// A message with no header states no delivery mode, and so counts as persistent.
	if s.hasHeader {
		failures = d.decodeHeader(m, &s.header)
	}
	kind, replyKind := d.decodeAnnotations(m, &s)
	d.decodeProperties(m, &s.properties, replyKind)
	if group := s.properties[12]; group.IsText() {
		m.Properties.Set(replyGroupProperty, group)
	}
	for _, header := range textFields {
		if value := s.properties[header.index]; value.IsText() && value.Raw() == "" {
			if _, taken := m.Properties.Get(string(header.name)); !taken {
				m.SetHeader(header.name, "")
			}
		}
	}
	decodeBody(m, &s, kind)

	// A body that came as an AMQP value is of that kind, whatever its encoding says.
	native := m.Kind
	if vouched := restore(m); !vouched && s.bodySection != sectionData {
		m.Kind = native
	}
	if err = errors.Join(in.err, in.unsupported); err == nil {
		return m, failures, nil
	}
	m.Body = nil
	if in.err != nil && s.bodySection == 0 {
		m = nil
	}
	return m, failures, fmt.Errorf("the message cannot be read: %w", err)
}

func (d dialect) decodeHeader(m *message.Message, header *[5]message.Value) (failures uint32) {
	m.NonPersistent = !header[0].Bool()
	if priority := header[1]; priority.Type() == message.TypeUByte {
		m.Priority = message.PriorityOf(uint8(priority.Uint()))
	}
	if ttl := header[2].Uint(); ttl != 0 {
		m.Expiration = message.Now() + message.Time(ttl)
	}
	failures = uint32(header[4].Uint())
	m.Redeliveries = failures
	// A classic queue does not count. It only stops saying "first acquirer".
	if d.rabbit && !header[3].Bool() {
		m.Redeliveries = max(failures, 1)
	}
	return failures
}

func (d dialect) decodeAnnotations(m *message.Message, s *sections) (kind message.BodyKind, replyKind message.AddressKind) {
	var exchange, routingKey message.Value
	for _, annotation := range s.annotations {
		switch name, value := annotation.Name, annotation.Value; {
		case name == kindAnnotation:
			kind = numbered(jmsBodyKinds, value)
		case name == replyToAnnotation:
			replyKind = numbered(jmsAddressKinds, value)
		case name == deliveryTimeAnnotation:
			m.DeliveryTime = message.Time(value.Int())
		case name == destinationAnnotation:
		case d.rabbit && name == "x-exchange":
			exchange = value
		case d.rabbit && name == "x-routing-key":
			routingKey = value
		case d.rabbit && (name == "x-delivery-count" || name == "x-acquired-count"):
		default:
			m.Annotations = append(m.Annotations, annotation)
		}
	}
	// Through the default exchange, the routing key only repeats the queue's name.
	if exchange.Raw() != "" {
		m.Annotations.Set("x-exchange", exchange)
		m.Annotations.Set("x-routing-key", routingKey)
	}
	if s.footer.Type() == message.TypeMap {
		m.Annotations.Set(footerAnnotation, s.footer)
	}
	return kind, replyKind
}

func (d dialect) decodeProperties(m *message.Message, properties *[13]message.Value, replyKind message.AddressKind) {
	m.ID = formatID(properties[0])
	m.UserID = properties[1].Raw()
	m.Destination.Name = properties[2].Raw()
	m.Type = properties[3].Raw()
	if replyTo := properties[4].Raw(); replyTo != "" {
		m.ReplyTo = d.read(replyTo, replyKind)
	}
	m.CorrelationID = formatID(properties[5])
	m.ContentType = properties[6].Raw()
	m.ContentEncoding = properties[7].Raw()
	// It outranks the header's ttl, which RabbitMQ does not count down.
	if expiry := properties[8].Int(); expiry != 0 {
		m.Expiration = message.Time(expiry)
	}
	m.Timestamp = message.Time(properties[9].Int())
	m.GroupID = properties[10].Raw()
	m.GroupSeq = uint32(properties[11].Uint())
}

// DecodeBody reads a message's body sections alone, which is what RabbitMQ delivers over its
// other protocols unless the body is one data section. The result may share encoded's bytes.
func DecodeBody(encoded []byte) (message.BodyKind, []byte, error) {
	in := decoder{data: encoded}
	var s sections
	if s.read(&in); s.bodySection == 0 {
		in.fail(errCutShort)
	}
	if err := errors.Join(in.err, in.unsupported); err != nil {
		return message.Unstated, nil, err
	}
	var m message.Message
	decodeBody(&m, &s, message.Unstated)
	return m.Kind, m.Body, nil
}

// decodeBody goes by the section, and by the stated kind where that leaves a choice.
func decodeBody(m *message.Message, s *sections, stated message.BodyKind) {
	switch {
	case s.bodySection == sectionData:
		m.Body = s.content
		if stated == message.Unstated && m.ContentType == objectContentType {
			stated = message.Object
		}
		if stated == message.Bytes || stated == message.Text || stated == message.Object {
			m.Kind = stated
		}
		if m.Kind == message.Object && m.ContentType == objectContentType {
			m.ContentType = ""
		}
	case s.bodySection == sectionSequence:
		m.Kind, m.Body = message.Stream, message.ListValue(s.sequence...).AppendJSON(nil)
	case s.contentKind != message.Unstated:
		m.Kind, m.Body = s.contentKind, s.content
	case s.value.Type() == message.TypeNull:
		m.Kind = message.None
	default:
		m.Kind, m.Body = message.Single, s.value.AppendJSON(nil)
		if s.value.Type() == message.TypeMap {
			m.Kind = message.Map
		} else if s.value.Type() == message.TypeList && stated == message.Stream {
			m.Kind = message.Stream
		}
	}
}
