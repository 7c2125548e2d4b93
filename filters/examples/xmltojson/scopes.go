package main

import "github.com/wasmrouter/wasmrouter/filters/examples/internal/xmlread"

// scopes knows what each prefix stands for. A namespace is a number, and 0 is none.
type scopes struct {
	numbers  map[string]int32 // by URI
	bound    map[string]int32 // by prefix
	shadowed []binding
	entered  []int // the length of shadowed as each open element began
}

type binding struct {
	prefix    string
	namespace int32
}

func newScopes() *scopes {
	return &scopes{numbers: map[string]int32{"": 0}, bound: map[string]int32{}}
}

func (s *scopes) enter(attributes []xmlread.Attribute) {
	s.entered = append(s.entered, len(s.shadowed))
	for _, attribute := range attributes {
		if prefix, declares := attribute.Declares(); declares {
			s.shadowed = append(s.shadowed, binding{prefix, s.bound[prefix]})
			s.bound[prefix] = s.number(attribute.Value)
		}
	}
}

func (s *scopes) leave() {
	from := s.entered[len(s.entered)-1]
	for _, earlier := range s.shadowed[from:] {
		s.bound[earlier.prefix] = earlier.namespace
	}
	s.shadowed, s.entered = s.shadowed[:from], s.entered[:len(s.entered)-1]
}

// namespace lets a prefix that was never declared stand for itself, as happens
// in XML that was cut out of an envelope.
func (s *scopes) namespace(prefix string) int32 {
	if namespace := s.bound[prefix]; namespace != 0 || prefix == "" {
		return namespace
	}
	return s.number(prefix)
}

func (s *scopes) number(uri string) int32 {
	number, known := s.numbers[uri]
	if !known {
		number = int32(len(s.numbers))
		s.numbers[uri] = number
	}
	return number
}
