package message

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// jsonForm is a message as it is written. Every field is optional.
type jsonForm struct {
	ID              *string    `json:"id,omitempty"`
	Unit            *string    `json:"unit,omitempty"`
	GroupSeq        uint32     `json:"group_seq,omitempty"`
	Type            *string    `json:"type,omitempty"`
	Priority        *uint8     `json:"priority,omitempty"`
	Persistent      *bool      `json:"persistent,omitempty"`
	CorrelationID   *string    `json:"correlation_id,omitempty"`
	ReplyTo         string     `json:"reply_to,omitempty"`
	UserID          *string    `json:"user_id,omitempty"`
	Timestamp       Time       `json:"timestamp,omitempty"`
	Expiration      Time       `json:"expiration,omitempty"`
	DeliveryTime    Time       `json:"delivery_time,omitempty"`
	Redeliveries    uint32     `json:"redeliveries,omitempty"`
	ContentType     string     `json:"content_type,omitempty"`
	ContentEncoding string     `json:"content_encoding,omitempty"`
	Properties      Properties `json:"properties,omitempty"`
	Annotations     Properties `json:"annotations,omitempty"`
	// Kind is left out where the body's field implies it: "body" is text, and
	// "body_base64" is bytes.
	Kind       string  `json:"kind,omitempty"`
	Body       *string `json:"body,omitempty"`
	BodyBase64 *[]byte `json:"body_base64,omitempty"`
}

func (f *jsonForm) impliedKind() BodyKind {
	switch {
	case f.Body != nil:
		return Text
	case f.BodyBase64 != nil:
		return Bytes
	default:
		return Unstated
	}
}

// MarshalJSON writes the message in the JSON form.
func (m *Message) MarshalJSON() ([]byte, error) {
	form := jsonForm{
		GroupSeq: m.GroupSeq, Persistent: new(!m.NonPersistent),
		ReplyTo:   m.ReplyTo.String(),
		Timestamp: m.Timestamp, Expiration: m.Expiration, DeliveryTime: m.DeliveryTime, Redeliveries: m.Redeliveries,
		ContentType: m.ContentType, ContentEncoding: m.ContentEncoding,
		Properties: slices.Clone(m.Properties), Annotations: m.Annotations,
	}
	for header, field := range map[TextHeader]**string{
		IDHeader: &form.ID, GroupIDHeader: &form.Unit, TypeHeader: &form.Type, CorrelationIDHeader: &form.CorrelationID, UserIDHeader: &form.UserID,
	} {
		if text, stated := m.Header(header); stated {
			if *field = &text; text == "" {
				form.Properties.Delete(string(header))
			}
		}
	}
	if m.Priority.Stated() {
		form.Priority = new(m.Priority.Level())
	}
	// People read this form, and would not thank us for a tag on every NATS header.
	for i, property := range form.Properties {
		if property.Value.typ == TypeUntyped {
			form.Properties[i].Value.typ = TypeString
		}
	}
	switch {
	case len(m.Body) == 0 && (m.Kind == Unstated || m.Kind == None):
	case m.Kind != Bytes && m.Kind != Object && m.ContentEncoding == "" && utf8.Valid(m.Body):
		form.Body = new(string(m.Body))
	default:
		form.BodyBase64 = new(append([]byte{}, m.Body...))
	}
	if m.Kind != form.impliedKind() {
		form.Kind = m.Kind.String()
	}

	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(form)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}
