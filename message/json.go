package message

import (
	"encoding/base64"
	"slices"
	"strconv"
	"unicode/utf8"
)

// MarshalJSON writes the message in the JSON form.
func (m *Message) MarshalJSON() ([]byte, error) { return m.AppendJSON(nil), nil }

// AppendJSON appends the message in the JSON form, on one line. It leaves out
// every field that is not set, but for "persistent".
func (m *Message) AppendJSON(out []byte) []byte {
	const usualHeaders = 256
	form := formWriter{Message: m, properties: m.Properties, out: append(slices.Grow(out, usualHeaders+m.Size()/3*4), '{')}
	form.header("id", IDHeader)
	form.header("unit", GroupIDHeader)
	form.number("group_seq", int64(m.GroupSeq))
	form.header("type", TypeHeader)
	if m.Priority.Stated() {
		form.out = strconv.AppendUint(form.field("priority"), uint64(m.Priority.Level()), 10)
	}
	form.out = strconv.AppendBool(form.field("persistent"), !m.NonPersistent)
	form.header("correlation_id", CorrelationIDHeader)
	form.text("reply_to", m.ReplyTo.String())
	form.header("user_id", UserIDHeader)
	form.number("timestamp", int64(m.Timestamp))
	form.number("expiration", int64(m.Expiration))
	form.number("delivery_time", int64(m.DeliveryTime))
	form.number("redeliveries", int64(m.Redeliveries))
	form.text("content_type", m.ContentType)
	form.text("content_encoding", m.ContentEncoding)
	if len(form.properties) > 0 {
		// People read this form, and would not thank us for a tag on every NATS header.
		form.out = form.properties.appendJSON(form.field("properties"), TypeString)
	}
	if len(m.Annotations) > 0 {
		form.out = m.Annotations.appendJSON(form.field("annotations"), TypeUntyped)
	}
	form.body()
	return append(form.out, '}')
}

type formWriter struct {
	*Message
	// properties lacks those that stand for an empty header.
	properties Properties
	out        []byte
	started    bool
}

// field returns out with the start of a member, for its value to be appended.
func (w *formWriter) field(name string) []byte {
	if w.started {
		w.out = append(w.out, ',')
	}
	w.started = true
	return append(append(append(w.out, '"'), name...), `":`...)
}

func (w *formWriter) header(name string, header TextHeader) {
	text, stated := w.Header(header)
	if stated {
		w.out = appendText(w.field(name), text)
	}
	if stated && text == "" {
		w.properties = slices.Clone(w.properties)
		w.properties.Delete(string(header))
	}
}

func (w *formWriter) text(name, text string) {
	if text != "" {
		w.out = appendText(w.field(name), text)
	}
}

// appendText writes text that is not UTF-8 as {"bytes":"/w=="}, since a JSON string would change it.
func appendText(out []byte, text string) []byte {
	if !utf8.ValidString(text) {
		return BytesValue([]byte(text)).AppendJSON(out)
	}
	return appendQuoted(out, text)
}

func (w *formWriter) number(name string, number int64) {
	if number != 0 {
		w.out = strconv.AppendInt(w.field(name), number, 10)
	}
}

// body leaves out the kind where the field implies it: "body" is text, and "body_base64" is bytes.
func (w *formWriter) body() {
	implied := Bytes
	switch {
	case len(w.Body) == 0 && (w.Kind == Unstated || w.Kind == None):
		implied = Unstated
	case w.Kind != Bytes && w.Kind != Object && w.ContentEncoding == "" && utf8.Valid(w.Body):
		implied = Text
	}
	if w.Kind != implied {
		w.text("kind", w.Kind.String())
	}
	switch implied {
	case Text:
		w.out = appendQuoted(w.field("body"), borrow(w.Body))
	case Bytes:
		w.out = append(base64.StdEncoding.AppendEncode(append(w.field("body_base64"), '"'), w.Body), '"')
	}
}
