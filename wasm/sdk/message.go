package sdk

import (
	"slices"

	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

// Message is the message that a filter is given. It is valid until the filter
// returns; what its methods return may be kept.
type Message struct {
	// Nothing is decoded until it is asked for. A change is a record in edits,
	// and the last record of a kind counts.
	received, edits []byte
	// lookups counts the searches of long records, and index takes their place after a few.
	lookups int
	index   *valueIndex

	body      []byte
	bodyState bodyState

	dropped bool
	parts   []*Message
	// spareParts and spareEdits are room for further parts, which may be thousands.
	spareParts []Message
	spareEdits []byte
}

type bodyState uint8

const (
	bodyAtRouter bodyState = iota
	bodyFetched
	bodyChanged
)

// NewMessage makes a message for a test. Give it headers with the Set methods.
func NewMessage(body string) *Message {
	return &Message{body: []byte(body), bodyState: bodyChanged}
}

// each visits the payloads of one kind of record, oldest first.
func (m *Message) each(wanted abi.Tag, visit func(payload []byte)) {
	for _, records := range [...][]byte{m.received, m.edits} {
		for len(records) > 0 {
			tag, payload, rest, _ := abi.CutRecord(records)
			if tag == wanted {
				visit(payload)
			}
			records = rest
		}
	}
}

func (m *Message) last(tag abi.Tag) (last []byte) {
	m.each(tag, func(payload []byte) { last = payload })
	return last
}

// Body returns the body, which is copied from the router on first use. A change
// to its bytes counts only if they are then given to [Message.SetBody].
func (m *Message) Body() []byte {
	if m.bodyState == bodyAtRouter {
		m.body, m.bodyState = make([]byte, m.BodySize()), bodyFetched
		readBody(m.body)
	}
	return m.body
}

// BodySize is the length of the body, and costs no copy.
func (m *Message) BodySize() int {
	if m.bodyState == bodyAtRouter {
		return int(m.number(abi.BodySize))
	}
	return len(m.body)
}

// SetBody replaces the body. It keeps the slice, and does not copy it.
func (m *Message) SetBody(body []byte) { m.body, m.bodyState = body, bodyChanged }

// Drop discards the message: the router acknowledges it, and sends it nowhere.
func (m *Message) Drop() { m.dropped = true }

// AddPart splits the message. It returns a copy of the message as it now is,
// with another body. A message that has parts is replaced by them, in order.
func (m *Message) AddPart(body []byte) *Message {
	const mostAtOnce, usualEdits = 64, 64
	room := len(m.edits) + usualEdits
	if len(m.spareParts) == 0 {
		m.spareParts = make([]Message, min(2+len(m.parts), mostAtOnce))
	}
	if len(m.spareEdits) < room {
		m.spareEdits = make([]byte, room*len(m.spareParts))
	}
	part := &m.spareParts[0]
	part.received, part.edits = m.received, append(m.spareEdits[:0:room], m.edits...)
	part.SetBody(body)
	m.spareParts, m.spareEdits = m.spareParts[1:], m.spareEdits[room:]
	m.parts = append(m.parts, part)
	return part
}

// Results returns what the router would pass on: the message, its parts or
// nothing. It is exported for tests.
func (m *Message) Results() []*Message {
	return m.appendResults(slices.Grow([]*Message(nil), len(m.parts)))
}

func (m *Message) appendResults(results []*Message) []*Message {
	if len(m.parts) == 0 && !m.dropped {
		return append(results, m)
	}
	for _, part := range m.parts {
		results = part.appendResults(results)
	}
	return results
}

// Destinations names the only destinations that get the message, or is nil if
// no filter has chosen.
func (m *Message) Destinations() (names []string) {
	for payload := m.last(abi.Destinations); len(payload) > 0; {
		var name []byte
		name, payload, _ = abi.CutName(payload)
		names = append(names, string(name))
	}
	return names
}

// SetDestinations sends the message only to the "to" blocks of these names.
// Naming none fails the message: use [Message.Drop] for that.
func (m *Message) SetDestinations(names ...string) {
	m.edits = abi.AppendNames(m.edits, abi.Destinations, names...)
}

// Property returns a property, or a value that does not [Value.Exists].
func (m *Message) Property(name string) Value { return m.value(abi.Property, name) }

// PropertyNames lists the properties.
func (m *Message) PropertyNames() []string { return m.names(abi.Property) }

// SetProperty adds or replaces a property. A value that does not exist deletes it.
func (m *Message) SetProperty(name string, value Value) { m.setValue(abi.Property, name, value) }

// DeleteProperty removes a property, if it is there.
func (m *Message) DeleteProperty(name string) { m.SetProperty(name, Value{}) }

// Annotation returns an AMQP message annotation, or a value that does not [Value.Exists].
func (m *Message) Annotation(name string) Value { return m.value(abi.Annotation, name) }

// AnnotationNames lists the annotations.
func (m *Message) AnnotationNames() []string { return m.names(abi.Annotation) }

// SetAnnotation adds or replaces an annotation. A value that does not exist deletes it.
func (m *Message) SetAnnotation(name string, value Value) { m.setValue(abi.Annotation, name, value) }

// DeleteAnnotation removes an annotation, if it is there.
func (m *Message) DeleteAnnotation(name string) { m.SetAnnotation(name, Value{}) }

func (m *Message) value(tag abi.Tag, wanted string) Value {
	if m.isWorthIndexing() {
		return decodeValue(m.indexed(tag)[wanted])
	}
	var last []byte
	m.each(tag, func(payload []byte) {
		if name, value, _ := abi.CutName(payload); string(name) == wanted {
			last = value
		}
	})
	return decodeValue(last)
}

func (m *Message) names(tag abi.Tag) (names []string) {
	exists := map[string]bool{}
	m.each(tag, func(payload []byte) {
		name, value, _ := abi.CutName(payload)
		if _, seen := exists[string(name)]; !seen {
			names = append(names, string(name))
		}
		exists[string(name)] = len(value) > 0
	})
	return slices.DeleteFunc(names, func(name string) bool { return !exists[name] })
}

func (m *Message) setValue(tag abi.Tag, name string, value Value) {
	if value.exists {
		m.edits = abi.AppendValue(m.edits, tag, name, uint8(value.typ), value.number, value.text)
	} else {
		m.edits = abi.AppendNames(m.edits, tag, name)
	}
}
