package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// jsonForm is a message as users read and write it. Every field is optional.
type jsonForm struct {
	ID              string     `json:"id,omitempty"`
	Unit            string     `json:"unit,omitempty"`
	GroupSeq        uint32     `json:"group_seq,omitempty"`
	Type            string     `json:"type,omitempty"`
	Priority        *uint8     `json:"priority,omitempty"`
	Persistent      *bool      `json:"persistent,omitempty"`
	CorrelationID   string     `json:"correlation_id,omitempty"`
	ReplyTo         string     `json:"reply_to,omitempty"`
	UserID          string     `json:"user_id,omitempty"`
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
		ID: m.ID, Unit: m.GroupID, GroupSeq: m.GroupSeq, Type: m.Type, Persistent: new(!m.NonPersistent),
		CorrelationID: m.CorrelationID, ReplyTo: m.ReplyTo.String(), UserID: m.UserID,
		Timestamp: m.Timestamp, Expiration: m.Expiration, DeliveryTime: m.DeliveryTime, Redeliveries: m.Redeliveries,
		ContentType: m.ContentType, ContentEncoding: m.ContentEncoding,
		Properties: slices.Clone(m.Properties), Annotations: m.Annotations,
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

// UnmarshalJSON reads the JSON form. An unknown field is an error, since a
// misspelt one would otherwise be lost without a word.
func (m *Message) UnmarshalJSON(text []byte) error {
	var form jsonForm
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&form); err != nil {
		return explainJSONError(err)
	}
	*m = Message{
		ID: form.ID, GroupID: form.Unit, GroupSeq: form.GroupSeq, Type: form.Type,
		NonPersistent: form.Persistent != nil && !*form.Persistent,
		CorrelationID: form.CorrelationID, ReplyTo: ParseAddress(form.ReplyTo), UserID: form.UserID,
		Timestamp: form.Timestamp, Expiration: form.Expiration, DeliveryTime: form.DeliveryTime, Redeliveries: form.Redeliveries,
		ContentType: form.ContentType, ContentEncoding: form.ContentEncoding,
		Properties: form.Properties, Annotations: form.Annotations, Kind: form.impliedKind(),
	}
	if form.Priority != nil {
		m.Priority = PriorityOf(*form.Priority)
	}
	switch {
	case form.Body != nil && form.BodyBase64 != nil:
		return errors.New(`a message has "body" or "body_base64", not both`)
	case form.Body != nil:
		m.Body = []byte(*form.Body)
	case form.BodyBase64 != nil:
		m.Body = *form.BodyBase64
	}
	if form.Kind != "" {
		var known bool
		if m.Kind, known = ParseBodyKind(form.Kind); !known {
			return fmt.Errorf(`"kind" is %.40q, which is not one of %s`, form.Kind, strings.Join(bodyKindNames, ", "))
		}
	}
	return nil
}

// explainJSONError words a type mismatch without the names of Go types.
func explainJSONError(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return err
	case mismatch.Field == "":
		return fmt.Errorf("a message is a JSON object, not a JSON %s", mismatch.Value)
	case mismatch.Field == "body":
		return fmt.Errorf(`"body" must be a string, not a JSON %s: put the text in quotes`, mismatch.Value)
	default:
		return fmt.Errorf("%q cannot be the JSON %s", mismatch.Field, mismatch.Value)
	}
}
