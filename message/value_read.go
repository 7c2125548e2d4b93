package message

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

func parseJSON(text []byte) (gjson.Result, error) {
	if err := checkJSON(text); err != nil {
		return gjson.Result{}, err
	}
	return gjson.ParseBytes(text), nil
}

// ParseValueJSON reads one value in the JSON form.
func ParseValueJSON(text []byte) (Value, error) {
	parsed, err := parseJSON(text)
	if err != nil {
		return Value{}, err
	}
	return (&valueReader{limit: MaxValues}).readValue(parsed, 0)
}

// UnmarshalJSON reads a value in the JSON form.
func (v *Value) UnmarshalJSON(text []byte) (err error) {
	*v, err = ParseValueJSON(text)
	return err
}

// UnmarshalJSON reads an object of values in the JSON form.
func (p *Properties) UnmarshalJSON(text []byte) error {
	parsed, err := parseJSON(text)
	if err == nil && parsed.Type != gjson.Null {
		*p, err = readProperties(parsed)
	}
	return err
}

// valueReader counts the values that it reads, since two bytes of JSON make forty in memory.
type valueReader struct{ count, limit int }

func readProperties(from gjson.Result) (Properties, error) {
	return (&valueReader{limit: MaxProperties}).readMembers(from, 0)
}

func (r *valueReader) readValue(from gjson.Result, depth int) (Value, error) {
	switch r.count++; {
	case r.count > r.limit:
		return Value{}, fmt.Errorf("there are more than %d values", r.limit)
	case depth > MaxDepth:
		return Value{}, fmt.Errorf("values nest more than %d deep", MaxDepth)
	case from.IsBool():
		return BoolValue(from.Bool()), nil
	case from.Type == gjson.String:
		return StringValue(from.Str), nil
	case from.Type == gjson.Number && strings.ContainsAny(from.Raw, ".eE"):
		return ParseValue(TypeDouble, from.Raw)
	case from.Type == gjson.Number:
		return ParseValue(TypeLong, from.Raw)
	case from.IsArray():
		return r.readCollection(TypeList, from, depth)
	case from.IsObject():
		return r.readTagged(from, depth)
	}
	return Value{}, nil
}

// fewMembers is up to how many names a search for a repeat beats a map.
const fewMembers = 32

func (r *valueReader) readMembers(from gjson.Result, depth int) (members Properties, err error) {
	if !from.IsObject() {
		return nil, errors.New("it must be a JSON object")
	}
	from.ForEach(func(name, content gjson.Result) bool {
		var value Value
		if value, err = r.readValue(content, depth); err != nil {
			err = fmt.Errorf("%.40q: %w", name.Str, err)
		}
		if len(members) == cap(members) {
			members = slices.Grow(members, max(4, 2*len(members)))
		}
		members = append(members, Property{Name: name.Str, Value: value})
		return err == nil
	})
	if name, found := members.firstRepeat(); found && err == nil {
		err = fmt.Errorf("%.40q is given twice", name)
	}
	return members, err
}

func (p Properties) firstRepeat() (name string, found bool) {
	var seen map[string]struct{}
	if len(p) > fewMembers {
		seen = make(map[string]struct{}, len(p))
	}
	for i, member := range p {
		if seen == nil {
			_, found = p[:i].Get(member.Name)
		} else {
			seen[member.Name] = struct{}{}
			found = len(seen) == i
		}
		if found {
			return member.Name, true
		}
	}
	return "", false
}

var errNotTagged = errors.New(`an object must name one type, as in {"int":7} or {"map":{"key":"value"}}`)

// readTagged reads {"type": content}.
func (r *valueReader) readTagged(from gjson.Result, depth int) (Value, error) {
	var tag, content gjson.Result
	members := 0
	from.ForEach(func(name, value gjson.Result) bool {
		tag, content = name, value
		members++
		return members == 1
	})
	typ, known := ParseType(tag.Str)
	switch {
	case !known || members != 1:
		return Value{}, errNotTagged
	case content.IsArray() && typ >= TypeList:
		return r.readCollection(typ, content, depth)
	case content.IsObject() && typ == TypeMap:
		members, err := r.readMembers(content, depth+1)
		items := make([]Value, 0, 2*len(members))
		for _, member := range members {
			items = append(items, StringValue(member.Name), member.Value)
		}
		return MapValue(items...), err
	case content.IsObject() && Value{typ: typ}.IsText():
		raw, err := r.readValue(content, depth+1)
		if err == nil && raw.typ != TypeBytes {
			err = errNotTagged
		}
		return Value{typ: typ, text: raw.text}, err
	case content.Type == gjson.JSON || content.Type == gjson.Null || typ >= TypeList:
		return Value{}, fmt.Errorf("the content of a %s has the wrong shape", typ)
	case content.Type == gjson.String:
		return ParseValue(typ, content.Str)
	}
	return ParseValue(typ, content.Raw)
}

func (r *valueReader) readCollection(typ Type, from gjson.Result, depth int) (_ Value, err error) {
	var items []Value
	from.ForEach(func(_, content gjson.Result) bool {
		var item Value
		item, err = r.readValue(content, depth+1)
		items = append(items, item)
		return err == nil
	})
	switch {
	case err != nil:
		return Value{}, err
	case typ == TypeMap && len(items)%2 != 0:
		return Value{}, errors.New("a map's last key has no value")
	case typ == TypeArray && slices.ContainsFunc(items, func(item Value) bool { return item.typ != items[0].typ }):
		return Value{}, errors.New("an array's items must all have one type")
	}
	return Value{typ: typ, items: &items}, nil
}
