package message

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// A value in the JSON form:
//
//	null, true, "text"    null, boolean, string
//	3, 1.5                long, double
//	[1, "a"]              list
//	{"int": 7}            any other type, under the name that Type.String gives it
//	{"map": {"a": 1}}     a map whose keys are all strings
//	{"map": [1, "one"]}   any other map: key, value, key, value
//	{"string": {"bytes": "/w=="}}   text that is not UTF-8

// AppendJSON appends the value in the JSON form, which keeps its type.
func (v Value) AppendJSON(out []byte) []byte {
	switch v.typ {
	case TypeNull:
		return append(out, "null"...)
	case TypeBool, TypeLong:
		return append(out, v.String()...)
	case TypeList:
		return appendItemsJSON(out, v.Items())
	case TypeString:
		if utf8.ValidString(v.text) {
			return gjson.AppendJSONString(out, v.text)
		}
	case TypeDouble:
		if v.isFinite() {
			text := v.String()
			if !strings.ContainsAny(text, ".e") {
				text += ".0" // or it would be read back as a long
			}
			return append(out, text...)
		}
	}
	out = append(append(append(out, `{"`...), v.typ.String()...), `":`...)
	return append(v.appendTaggedContent(out), '}')
}

func (v Value) appendTaggedContent(out []byte) []byte {
	switch v.typ {
	case TypeArray:
		return appendItemsJSON(out, v.Items())
	case TypeMap:
		return appendMapJSON(out, v.Items())
	case TypeString, TypeUntyped, TypeSymbol:
		if !utf8.ValidString(v.text) {
			return BytesValue([]byte(v.text)).AppendJSON(out)
		}
	case TypeFloat, TypeDouble:
		if v.isFinite() {
			return append(out, v.String()...)
		}
	case TypeBytes, TypeUUID:
	default:
		return append(out, v.String()...)
	}
	return gjson.AppendJSONString(out, v.String())
}

func (v Value) isFinite() bool { return !math.IsInf(v.Float(), 0) && !math.IsNaN(v.Float()) }

func appendItemsJSON(out []byte, items []Value) []byte {
	out = append(out, '[')
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = item.AppendJSON(out)
	}
	return append(out, ']')
}

func appendMapJSON(out []byte, keysAndValues []Value) []byte {
	members := make(Properties, 0, len(keysAndValues)/2)
	for pair := range slices.Chunk(keysAndValues, 2) {
		if pair[0].typ != TypeString || !utf8.ValidString(pair[0].text) {
			return appendItemsJSON(out, keysAndValues)
		}
		members = append(members, Property{Name: pair[0].text, Value: pair[1]})
	}
	return members.appendJSON(out)
}

func (p Properties) appendJSON(out []byte) []byte {
	out = append(out, '{')
	for i, property := range p {
		if i > 0 {
			out = append(out, ',')
		}
		out = property.Value.AppendJSON(append(gjson.AppendJSONString(out, property.Name), ':'))
	}
	return append(out, '}')
}

// MarshalJSON writes the value in the JSON form.
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil), nil }

// UnmarshalJSON reads a value in the JSON form.
func (v *Value) UnmarshalJSON(text []byte) (err error) {
	*v, err = ParseValueJSON(text)
	return err
}

// MarshalJSON writes an object of values in the JSON form.
func (p Properties) MarshalJSON() ([]byte, error) { return p.appendJSON(nil), nil }

// UnmarshalJSON reads an object of values in the JSON form.
func (p *Properties) UnmarshalJSON(text []byte) (err error) {
	reader := newValueReader(text)
	switch opening, err := reader.Token(); {
	case err != nil || opening == nil:
		return err
	case opening != json.Delim('{'):
		return errors.New("properties and annotations must be a JSON object")
	}
	*p, err = reader.members(0)
	return err
}

// ParseValueJSON reads one value in the JSON form.
func ParseValueJSON(text []byte) (Value, error) {
	reader := newValueReader(text)
	value, err := reader.value(0)
	if err != nil {
		return Value{}, err
	}
	if _, err := reader.Token(); !errors.Is(err, io.EOF) {
		return Value{}, errors.New("more text follows the value")
	}
	return value, nil
}

type valueReader struct{ *json.Decoder }

func newValueReader(text []byte) valueReader {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return valueReader{decoder}
}

func (r valueReader) value(depth int) (Value, error) {
	if depth > MaxDepth {
		return Value{}, fmt.Errorf("values nest more than %d deep", MaxDepth)
	}
	token, err := r.Token()
	if err != nil {
		return Value{}, err
	}
	switch token := token.(type) {
	case bool:
		return BoolValue(token), nil
	case string:
		return StringValue(token), nil
	case json.Number:
		if strings.ContainsAny(string(token), ".eE") {
			return ParseValue(TypeDouble, string(token))
		}
		return ParseValue(TypeLong, string(token))
	case json.Delim:
		if token == '{' {
			return r.tagged(depth)
		}
		items, err := r.items(depth + 1)
		return ListValue(items...), err
	}
	return Value{}, nil
}

// items reads up to and including the closing bracket.
func (r valueReader) items(depth int) ([]Value, error) {
	var items []Value
	for r.More() {
		item, err := r.value(depth)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := r.Token()
	return items, err
}

// members reads up to and including the closing brace.
func (r valueReader) members(depth int) (Properties, error) {
	var members Properties
	seen := map[string]bool{}
	for r.More() {
		token, err := r.Token()
		if err != nil {
			return nil, err
		}
		name, _ := token.(string)
		if seen[name] {
			return nil, fmt.Errorf("%.40q is given twice", name)
		}
		seen[name] = true
		value, err := r.value(depth)
		if err != nil {
			return nil, fmt.Errorf("%.40q: %w", name, err)
		}
		members = append(members, Property{Name: name, Value: value})
	}
	_, err := r.Token()
	return members, err
}

var errNotTagged = errors.New(`an object must name one type, as in {"int":7} or {"map":{"key":"value"}}`)

// tagged reads what follows the opening brace of {"type": content}.
func (r valueReader) tagged(depth int) (Value, error) {
	token, err := r.Token()
	if err != nil {
		return Value{}, err
	}
	tag, _ := token.(string)
	typ, known := ParseType(tag)
	if !known {
		return Value{}, errNotTagged
	}
	value, err := r.content(typ, depth)
	if err != nil {
		return Value{}, err
	}
	if closing, err := r.Token(); err != nil || closing != json.Delim('}') {
		return Value{}, errNotTagged
	}
	return value, nil
}

func (r valueReader) content(typ Type, depth int) (Value, error) {
	token, err := r.Token()
	if err != nil {
		return Value{}, err
	}
	switch {
	case token == json.Delim('[') && typ >= TypeList:
		items, err := r.items(depth + 1)
		if err != nil {
			return Value{}, err
		}
		return collection(typ, items)
	case token == json.Delim('{') && typ == TypeMap:
		members, err := r.members(depth + 1)
		items := make([]Value, 0, 2*len(members))
		for _, member := range members {
			items = append(items, StringValue(member.Name), member.Value)
		}
		return MapValue(items...), err
	case token == json.Delim('{') && Value{typ: typ}.IsText() && depth <= MaxDepth:
		raw, err := r.tagged(depth + 1)
		if err == nil && raw.typ != TypeBytes {
			err = errNotTagged
		}
		return Value{typ: typ, text: raw.text}, err
	}
	if _, nested := token.(json.Delim); nested || token == nil || typ >= TypeList {
		return Value{}, fmt.Errorf("the content of a %s has the wrong shape", typ)
	}
	return ParseValue(typ, fmt.Sprint(token))
}

// collection checks the rules of a list, array or map that came from outside.
func collection(typ Type, items []Value) (Value, error) {
	if typ == TypeMap && len(items)%2 != 0 {
		return Value{}, errors.New("a map's last key has no value")
	}
	if typ == TypeArray && slices.ContainsFunc(items, func(item Value) bool { return item.typ != items[0].typ }) {
		return Value{}, errors.New("an array's items must all have one type")
	}
	return Value{typ: typ, items: &items}, nil
}
