package jsonpath

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Operation is a kind of edit. The numbers are part of the filter ABI.
type Operation uint32

const (
	// Set is Replace, but where nothing matches it adds the member, and any
	// objects that are missing on the way to it.
	Set Operation = iota
	// Replace puts a value in the place of every match.
	Replace
	// Delete removes every match.
	Delete
	// Redact is Replace, or Delete if the value is empty, but matches loosely: see redact.go.
	Redact
)

// NeedsJSON reports whether the operation uses the value, which must then be valid JSON.
func (o Operation) NeedsJSON(value []byte) bool {
	return o != Delete && (o != Redact || len(value) > 0)
}

var (
	// ErrTooLarge is the error for an edit whose result would pass its limit.
	ErrTooLarge = errors.New("the edited JSON is too large")
	// ErrBadValue is the error for a new value that is not valid JSON.
	ErrBadValue = errors.New("the new value is not valid JSON")
)

// Get returns the first value at the path, or nil.
func (p Path) Get(doc []byte) ([]byte, error) {
	if p.hasWildcard() {
		return nil, errors.New(`a path that is read names one value, so it cannot have a "*"`)
	}
	var first []byte
	p.walk(doc, skipSpace(doc, 0), func(start, end int) {
		if first == nil {
			first = doc[start:end]
		}
	})
	return first, nil
}

// walk reports every match within the value at doc[at], and returns where that value ends.
func (p Path) walk(doc []byte, at int, found func(start, end int)) int {
	if len(p) == 0 {
		end := skipValue(doc, at)
		found(at, end)
		return end
	}
	return eachMember(doc, at, func(m member) int {
		if p[0].matches(doc, m) {
			return p[1:].walk(doc, m.valueStart, found)
		}
		return skipValue(doc, m.valueStart)
	})
}

// Edit returns a changed copy of doc, or nil if nothing matched. A key that is
// given twice matches twice, and the bytes around the matches stay as they are.
func (p Path) Edit(doc []byte, operation Operation, value []byte, limit int) ([]byte, error) {
	edit := splicer{doc: doc, limit: limit}
	root := skipSpace(doc, 0)
	switch {
	case operation > Redact:
		return nil, fmt.Errorf("there is no JSON operation %d", operation)
	case operation == Redact:
		if err := edit.redact(root, p, value); err != nil {
			return nil, err
		}
	case operation == Delete && len(p) == 0:
		return nil, errors.New("the whole document cannot be deleted")
	case operation == Delete:
		last := len(p) - 1
		p[:last].walk(doc, root, func(start, _ int) {
			edit.deleteMembers(start, func(m member) bool { return p[last].matches(doc, m) }, func(m member) int { return skipValue(doc, m.valueStart) })
		})
	default:
		p.walk(doc, root, func(start, end int) { edit.splice(start, end, value) })
	}
	if operation == Set && edit.out == nil && !p.hasWildcard() {
		if err := edit.add(root, p, value); err != nil {
			return nil, err
		}
	}
	if edit.out == nil {
		return nil, nil
	}
	if edit.splice(len(doc), len(doc), nil); edit.tooLarge {
		return nil, ErrTooLarge
	}
	return edit.out, nil
}

// splicer copies a document from left to right, with changes.
type splicer struct {
	doc, out []byte
	copied   int
	limit    int
	tooLarge bool
}

func (s *splicer) splice(start, end int, replacement []byte) {
	if s.out == nil {
		s.out = make([]byte, 0, min(len(s.doc)+len(replacement), s.limit))
	}
	if s.tooLarge = s.tooLarge || len(s.out)+start-s.copied+len(replacement) > s.limit; !s.tooLarge {
		s.out = append(append(s.out, s.doc[s.copied:start]...), replacement...)
	}
	s.copied = end
}

// deleteMembers removes the doomed from the container at doc[at], and visits the others, as
// [eachMember] does. Each takes the comma before it, and the first member to stay loses the one before it.
func (s *splicer) deleteMembers(at int, doomed func(member) bool, visit func(member) (end int)) int {
	previousEnd, anyStays := 0, false
	return eachMember(s.doc, at, func(m member) (end int) {
		if m.position == 0 {
			previousEnd = m.start
		}
		if doomed(m) {
			end = skipValue(s.doc, m.valueStart)
			s.splice(previousEnd, end, nil)
		} else {
			if !anyStays && m.position > 0 {
				s.splice(previousEnd, m.start, nil)
			}
			anyStays, end = true, visit(m)
		}
		previousEnd = end
		return end
	})
}

// add follows a path that has no match as far as it goes, and builds the rest.
func (s *splicer) add(at int, path Path, value []byte) error {
	within, members, lastEnd := 0, 0, at+1
	eachMember(s.doc, at, func(m member) int {
		if within == 0 && path[0].matches(s.doc, m) {
			within = m.valueStart
		}
		members, lastEnd = members+1, skipValue(s.doc, m.valueStart)
		return lastEnd
	})
	if within != 0 {
		return s.add(within, path[1:], value)
	}
	if s.doc[at] != '{' {
		return fmt.Errorf("%q cannot be added to a value that is not an object", path[0].key)
	}
	var added []byte
	if members > 0 {
		added = append(added, ',')
	}
	for i, step := range path {
		if i > 0 {
			added = append(added, '{')
		}
		key, _ := json.Marshal(step.key) // a string always has a JSON form
		added = append(append(added, key...), ':')
	}
	added = append(added, value...)
	for range path[1:] {
		added = append(added, '}')
	}
	s.splice(lastEnd, lastEnd, added)
	return nil
}
