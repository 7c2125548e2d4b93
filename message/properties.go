package message

import "slices"

// Property is a named value.
type Property struct {
	Name  string
	Value Value
}

// Properties is a set of named values. Names are case-sensitive and unique.
// It is a slice because messages have few, and a map would cost more to build
// than it saves.
type Properties []Property

// Get returns the value of that name.
func (p Properties) Get(name string) (Value, bool) {
	for i := range p {
		if p[i].Name == name {
			return p[i].Value, true
		}
	}
	return Value{}, false
}

// Set adds or replaces a value. It searches, so append instead where the name
// is known to be new.
func (p *Properties) Set(name string, value Value) {
	for i := range *p {
		if (*p)[i].Name == name {
			(*p)[i].Value = value
			return
		}
	}
	*p = append(*p, Property{Name: name, Value: value})
}

// Delete removes the value of that name, if there is one.
func (p *Properties) Delete(name string) {
	*p = slices.DeleteFunc(*p, func(property Property) bool { return property.Name == name })
}

func (p Properties) size() int {
	size := 0
	for i := range p {
		size += len(p[i].Name) + p[i].Value.size()
	}
	return size
}
