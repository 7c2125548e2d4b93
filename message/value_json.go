package message

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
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
	case TypeBool:
		return strconv.AppendBool(out, v.Bool())
	case TypeLong:
		return strconv.AppendInt(out, v.Int(), 10)
	case TypeList:
		return appendItemsJSON(out, v.Items())
	case TypeString:
		if utf8.ValidString(v.text) {
			return appendQuoted(out, v.text)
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
		return appendText(out, v.text)
	case TypeFloat, TypeDouble:
		if v.isFinite() {
			return append(out, v.String()...)
		}
	case TypeBytes, TypeUUID:
	default:
		return append(out, v.String()...)
	}
	return appendQuoted(out, v.String())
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
	return members.appendJSON(out, TypeUntyped)
}

// appendJSON writes untyped text as that type.
func (p Properties) appendJSON(out []byte, untyped Type) []byte {
	out = append(out, '{')
	for i, property := range p {
		if i > 0 {
			out = append(out, ',')
		}
		if property.Value.typ == TypeUntyped {
			property.Value.typ = untyped
		}
		out = property.Value.AppendJSON(append(appendQuoted(out, property.Name), ':'))
	}
	return append(out, '}')
}

// MarshalJSON writes the value in the JSON form.
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil), nil }

// MarshalJSON writes an object of values in the JSON form.
func (p Properties) MarshalJSON() ([]byte, error) { return p.appendJSON(nil, TypeUntyped), nil }
