package message

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// UnmarshalJSON reads the JSON form. An unknown field is an error, since a
// misspelt one would otherwise be lost without a word.
func (m *Message) UnmarshalJSON(text []byte) error {
	err := checkJSON(text)
	if err != nil {
		return err
	}
	// Each field is copied by itself, so that an ID does not keep a copy of the body alive.
	parsed := gjson.Parse(borrow(text))
	if !parsed.IsObject() {
		return fmt.Errorf("a message is a JSON object, not %s", describeJSON(parsed))
	}
	*m = Message{}
	reader := formReader{Message: m}
	seen := make([]string, 0, 20)
	parsed.ForEach(func(name, content gjson.Result) bool {
		if slices.Contains(seen, name.Str) {
			reader.err = errors.New("it is given twice")
		}
		seen = append(seen, name.Str)
		if reader.read(name.Str, content); reader.err != nil {
			err = fmt.Errorf("%.40q: %w", name.Str, reader.err)
		}
		return err == nil
	})
	if !reader.kindIsStated {
		m.Kind = reader.impliedKind
	}
	return err
}

// formReader reads fields into a message, and keeps the first error.
type formReader struct {
	*Message
	impliedKind  BodyKind
	kindIsStated bool
	err          error
}

var headerOfField = map[string]TextHeader{
	"id": IDHeader, "unit": GroupIDHeader, "type": TypeHeader, "correlation_id": CorrelationIDHeader, "user_id": UserIDHeader,
}

func (r *formReader) read(field string, content gjson.Result) {
	if content.Type == gjson.Null {
		return
	}
	switch field {
	case "id", "unit", "type", "correlation_id", "user_id":
		r.SetHeader(headerOfField[field], r.text(content))
	case "group_seq":
		r.GroupSeq = uint32(r.number(content, 0, math.MaxUint32))
	case "priority":
		r.Priority = PriorityOf(uint8(r.number(content, 0, math.MaxUint8)))
	case "persistent":
		r.expect(content.IsBool(), "true or false", content)
		r.NonPersistent = !content.Bool()
	case "reply_to":
		r.ReplyTo = ParseAddress(r.text(content))
	case "timestamp":
		r.Timestamp = r.time(content)
	case "expiration":
		r.Expiration = r.time(content)
	case "delivery_time":
		r.DeliveryTime = r.time(content)
	case "redeliveries":
		r.Redeliveries = uint32(r.number(content, 0, math.MaxUint32))
	case "content_type":
		r.ContentType = r.text(content)
	case "content_encoding":
		r.ContentEncoding = r.text(content)
	case "properties":
		emptyHeaders := r.Properties
		r.Properties = r.members(content)
		for _, header := range emptyHeaders {
			r.Properties.Set(header.Name, header.Value)
		}
	case "annotations":
		r.Annotations = r.members(content)
	case "kind":
		r.Kind, r.kindIsStated = ParseBodyKind(r.text(content))
		r.expect(r.kindIsStated, "one of "+strings.Join(bodyKindNames, ", "), content)
	case "body":
		r.setBody(Text, []byte(r.borrowedText(content)))
	case "body_base64":
		body, err := base64.StdEncoding.DecodeString(r.borrowedText(content))
		r.err = cmp.Or(r.err, err)
		r.setBody(Bytes, body)
	default:
		r.err = errors.New(`a message has no such field; a field of your own goes in "properties", or in the text of "body"`)
	}
}

func (r *formReader) setBody(kind BodyKind, body []byte) {
	if r.impliedKind != Unstated {
		r.err = errors.New(`a message has "body" or "body_base64", not both`)
	}
	r.impliedKind, r.Body = kind, body
}

func (r *formReader) expect(holds bool, wanted string, content gjson.Result) {
	if !holds && r.err == nil {
		r.err = fmt.Errorf("it must be %s, not %s", wanted, describeJSON(content))
	}
}

func (r *formReader) text(content gjson.Result) string {
	if content.IsObject() {
		if value, err := (&valueReader{limit: 1}).readValue(content, 0); err == nil && value.typ == TypeBytes {
			return value.text
		}
	}
	return strings.Clone(r.borrowedText(content))
}

func (r *formReader) borrowedText(content gjson.Result) string {
	r.expect(content.Type == gjson.String, "text in quotes", content)
	return content.Str
}

func (r *formReader) number(content gjson.Result, least, most int64) int64 {
	// Tools that keep all numbers as floats write 7.0.
	number, err := strconv.ParseInt(strings.TrimSuffix(content.Raw, ".0"), 10, 64)
	if err != nil || number < least || number > most {
		r.expect(false, fmt.Sprintf("a whole number from %d to %d", least, most), content)
	}
	return number
}

func (r *formReader) time(content gjson.Result) Time {
	r.expect(content.Type == gjson.Number, "milliseconds since 1970", content)
	return Time(r.number(content, math.MinInt64, math.MaxInt64))
}

func (r *formReader) members(content gjson.Result) Properties {
	content.Raw = strings.Clone(content.Raw)
	members, err := readProperties(content)
	r.err = cmp.Or(r.err, err)
	return members
}

func describeJSON(content gjson.Result) string {
	switch {
	case content.IsArray():
		return "a JSON array"
	case content.IsObject():
		return "a JSON object"
	}
	return fmt.Sprintf("%.40s", content.Raw)
}
