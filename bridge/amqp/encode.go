package amqp

import (
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

// encoder maps messages for one address. What AMQP cannot say, or a broker would
// close the link for, goes into rest and from there into router_meta.
//
// It reuses its memory: a result is valid until the next call.
type encoder struct {
	dialect
	to       message.Address
	target   string
	keyPlace keyPlace

	out        amqp.Message
	header     amqp.MessageHeader
	properties amqp.MessageProperties
	// bodyCode, unless zero, says that the body is not in out, and is binary or a string.
	bodyCode byte
	// The properties point at these.
	replyTo           string
	created, expiring time.Time

	annotations amqp.Annotations
	// applicationProperties are the entries of that section, encoded, and propertyCount their number.
	applicationProperties []byte
	propertyCount         int
	ownSections           []byte
	rest                  message.Message
	hasRest               bool
}

func newEncoder(d dialect, to message.Address) *encoder {
	return &encoder{dialect: d, to: to, target: d.spell(to), annotations: amqp.Annotations{}}
}

// encode leaves out the application properties, and a body that is bytes or text.
func (e *encoder) encode(m *message.Message, key bridge.Key) (*amqp.Message, error) {
	clear(e.annotations)
	e.applicationProperties, e.propertyCount = e.applicationProperties[:0], 0
	e.out = amqp.Message{Header: &e.header, Properties: &e.properties}
	e.rest, e.hasRest, e.bodyCode = message.Message{}, false, 0

	e.encodeHeader(m)
	e.encodeProperties(m)
	e.encodeApplicationProperties(m)
	e.encodeKey(m, key)
	e.encodeAnnotations(m)
	kind := e.encodeBody(m)
	annotateKind(e.annotations, kindAnnotation, jmsBodyKinds, kind)
	annotateKind(e.annotations, destinationAnnotation, jmsAddressKinds, e.to.Kind)

	var rest *message.Message
	if e.hasRest {
		rest = &e.rest
	}
	meta, err := wire.Pack(m, kind, rest)
	if meta != "" {
		e.addProperty(wire.MetaHeader, message.StringValue(meta))
	}
	if len(e.annotations) > 0 {
		e.out.Annotations = e.annotations
	}
	return &e.out, err
}

// aside is where to put what cannot be sent as itself.
func (e *encoder) aside() *message.Message {
	e.hasRest = true
	return &e.rest
}

func annotateKind[Kind comparable](annotations amqp.Annotations, name string, kinds []Kind, kind Kind) {
	if number := slices.Index(kinds, kind); number >= 0 {
		annotations[name] = int8(number)
	}
}

func (e *encoder) encodeHeader(m *message.Message) {
	e.header = amqp.MessageHeader{Durable: !m.NonPersistent, Priority: m.Priority.Level()}
	if m.Expiration == 0 {
		return
	}
	// A ttl of zero would mean for ever, and one past 49 days does not fit.
	if now := message.Now(); m.Expiration <= now+math.MaxUint32 {
		e.header.TTL = time.Duration(max(m.Expiration, now+1)-now) * time.Millisecond
	}
}

func (e *encoder) encodeProperties(m *message.Message) {
	e.properties = amqp.MessageProperties{
		To:              &e.target,
		MessageID:       e.id(m.ID, &e.rest.ID),
		CorrelationID:   e.id(m.CorrelationID, &e.rest.CorrelationID),
		Subject:         e.text(&m.Type, &e.rest.Type, utf8.ValidString),
		GroupID:         e.text(&m.GroupID, &e.rest.GroupID, utf8.ValidString),
		ContentType:     e.text(&m.ContentType, &e.rest.ContentType, isASCII),
		ContentEncoding: e.text(&m.ContentEncoding, &e.rest.ContentEncoding, isASCII),
	}
	p := &e.properties
	if m.GroupSeq != 0 {
		p.GroupSequence = &m.GroupSeq
	}
	if m.Timestamp != 0 {
		e.created, p.CreationTime = m.Timestamp.Std(), &e.created
	}
	if m.Expiration != 0 {
		e.expiring, p.AbsoluteExpiryTime = m.Expiration.Std(), &e.expiring
	}
	// Brokers close the link of a sender that claims to be someone else.
	if m.UserID == e.username {
		p.UserID = []byte(m.UserID)
	} else if m.UserID != "" {
		e.aside().UserID = m.UserID
	}
	if m.ReplyTo.Name != "" && utf8.ValidString(m.ReplyTo.Name) {
		e.replyTo, p.ReplyTo = e.spell(m.ReplyTo), &e.replyTo
		annotateKind(e.annotations, replyToAnnotation, jmsAddressKinds, m.ReplyTo.Kind)
	} else if m.ReplyTo != (message.Address{}) {
		e.aside().ReplyTo = m.ReplyTo
	}
}

// text returns field if it is set and fits. If it does not fit, it goes to aside.
func (e *encoder) text(field, aside *string, fits func(string) bool) *string {
	if *field == "" {
		return nil
	}
	if !fits(*field) {
		*aside, e.hasRest = *field, true
		return nil
	}
	return field
}

func (e *encoder) id(text string, aside *string) any {
	if text == "" {
		return nil
	}
	id, fits := nativeValue(parseID(text))
	if !fits {
		*aside, e.hasRest = text, true
		return nil
	}
	return id
}

func (e *encoder) encodeApplicationProperties(m *message.Message) {
	for _, property := range m.Properties {
		switch {
		// The standard allows no lists or maps here. RabbitMQ does, and its clients use them.
		case isCollection(property.Value) && !e.rabbit, property.Name == wire.MetaHeader, !utf8.ValidString(property.Name),
			// A producer's ID must not make Artemis drop the message.
			property.Name == bridge.ArtemisIDProperty && e.product == artemisProduct:
			e.aside().Properties = append(e.rest.Properties, property)
		case property.Value.IsText() && property.Value.Raw() == "" && e.stateEmpty(message.TextHeader(property.Name), m):
		case property.Name == replyGroupProperty && property.Value.Type() == message.TypeString && utf8.ValidString(property.Value.Raw()):
			e.properties.ReplyToGroupID = new(property.Value.Raw())
		case !e.addProperty(property.Name, property.Value):
			e.aside().Properties = append(e.rest.Properties, property)
		}
	}
}

// addProperty reports false, and adds nothing, for a value that has no encoding.
func (e *encoder) addProperty(name string, value message.Value) bool {
	entries, fits := appendValue(appendString(e.applicationProperties, name), value)
	if fits {
		e.applicationProperties = entries
		e.propertyCount++
	}
	return fits
}

// stateEmpty sends an empty property as the empty header that it stands for, if it does.
// The user ID stays a property, since a broker would check it against the login.
func (e *encoder) stateEmpty(name message.TextHeader, m *message.Message) bool {
	switch p := &e.properties; {
	case name == message.IDHeader && m.ID == "" && e.keyPlace != keyInMessageID:
		p.MessageID = ""
	case name == message.CorrelationIDHeader && m.CorrelationID == "":
		p.CorrelationID = ""
	case name == message.TypeHeader && m.Type == "":
		p.Subject = &m.Type
	case name == message.GroupIDHeader && m.GroupID == "":
		p.GroupID = &m.GroupID
	default:
		return false
	}
	return true
}

func (e *encoder) encodeAnnotations(m *message.Message) {
	if m.DeliveryTime != 0 {
		e.annotations[deliveryTimeAnnotation] = int64(m.DeliveryTime)
	}
	for _, annotation := range m.Annotations {
		switch value, fits := nativeValue(annotation.Value); {
		case fits && e.carriesAnnotation(annotation.Name):
			e.annotations[annotation.Name] = value
		case fits && annotation.Name == footerAnnotation && e.isFooter(value):
			e.out.Footer, _ = value.(map[any]any)
		default:
			e.aside().Annotations = append(e.rest.Annotations, annotation)
		}
	}
}

func (e *encoder) isFooter(value any) bool {
	footer, isMap := value.(map[any]any)
	for key := range footer {
		if name, _ := key.(amqp.Symbol); !e.carriesAnnotation(string(name)) {
			return false
		}
	}
	return isMap
}

// encodeBody returns the kind that a reader will see. A body that is encoded, or
// is not what its kind says, travels as bytes.
func (e *encoder) encodeBody(m *message.Message) message.BodyKind {
	if m.ContentEncoding == "" && e.encodeValueBody(m) {
		return m.Kind
	}
	e.bodyCode = codeBinary32
	switch {
	case m.Kind == message.Unstated && m.ContentType != objectContentType:
		return message.Unstated
	case m.Kind == message.Object && m.ContentEncoding == "":
		switch m.ContentType {
		case objectContentType:
			e.aside().ContentType = m.ContentType
		case "":
			e.properties.ContentType = new(objectContentType)
		}
		return message.Object
	default:
		return message.Bytes
	}
}

func (e *encoder) encodeValueBody(m *message.Message) bool {
	switch m.Kind {
	case message.None:
		if len(m.Body) == 0 {
			e.out.Value = amqp.Null{} // a message must have a body section
		}
	case message.Text:
		if utf8.Valid(m.Body) {
			e.bodyCode = codeString32
		}
	case message.Map, message.Stream, message.Single:
		value, err := message.ParseValueJSON(m.Body)
		native, fits := nativeValue(value)
		switch typ := value.Type(); {
		case err != nil || !fits:
		case m.Kind == message.Stream && typ == message.TypeList:
			items, _ := native.([]any)
			e.out.Sequence = [][]any{items}
		case m.Kind == message.Map && typ == message.TypeMap,
			m.Kind == message.Single && !slices.Contains(typesWithAKind, typ):
			e.out.Value = native
		}
	}
	return e.bodyCode != 0 || e.out.Value != nil || e.out.Sequence != nil
}

// typesWithAKind are the values that a reader takes for a body of their own kind.
var typesWithAKind = []message.Type{message.TypeNull, message.TypeString, message.TypeUntyped, message.TypeBytes, message.TypeMap}
