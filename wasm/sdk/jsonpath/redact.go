package jsonpath

// A path that misses lets a secret through, and says nothing. So for [Redact], a path
// also matches where a sender has written the same thing in another way:
//
//	a key in any case                       card.pin    {"Card":{"PIN":1}}
//	an array where it expects one object    card.pin    {"card":[{"pin":1}]}
//	one value where it expects an array     card.*.pin  {"card":{"pin":1}}
//
// Several steps may thus be due at one value. All are followed together, in one pass.

import (
	"errors"
	"math/bits"
	"strings"
)

// due has bit i set where step i is the next. The bit past the last step is a match.
type due uint64

type redactor struct {
	*splicer
	path Path
	mask []byte // or empty, to remove
}

func (s *splicer) redact(root int, path Path, mask []byte) error {
	switch {
	case len(path) == 0:
		return errors.New("the whole document cannot be redacted")
	case s.doc[root] != '{' && s.doc[root] != '[':
		// It may be plain text, or a document that was encoded twice.
		return errors.New("the body is a JSON string, number or literal, in which no path can find anything")
	}
	r := &redactor{s, path, mask}
	r.within(root, r.skipLists(1, root)&^r.match())
	return nil
}

func (r *redactor) match() due { return 1 << len(r.path) }

// within redacts what the value at doc[at] contains, and returns where that value ends.
func (r *redactor) within(at int, steps due) int {
	var next due
	return r.deleteMembers(at, func(m member) bool {
		if next = r.follow(steps, m); next != 0 {
			next = r.skipLists(next, m.valueStart)
		}
		return next&r.match() != 0 && len(r.mask) == 0
	}, func(m member) int {
		if next != 0 && next&r.match() == 0 {
			return r.within(m.valueStart, next)
		}
		end := skipValue(r.doc, m.valueStart)
		if next != 0 {
			r.splice(m.valueStart, end, r.mask)
		}
		return end
	})
}

// follow returns the steps that are due at a member's value.
func (r *redactor) follow(steps due, m member) (next due) {
	key := m.key(r.doc)
	for ; steps != 0; steps &= steps - 1 {
		i := bits.TrailingZeros64(uint64(steps))
		switch step := &r.path[i]; {
		case step.every, m.isItem() && step.index == m.position, !m.isItem() && sameKey(key, step.key):
			next |= 2 << i
		case m.isItem() && step.index < 0:
			next |= 1 << i
		}
	}
	return next
}

// sameKey tells most keys apart by their first letters, which is quicker than folding them.
func sameKey(key []byte, wanted string) bool {
	const nonASCII, letterCase = 0x80, 0x20
	if len(key) == 0 || (key[0]|wanted[0])&nonASCII == 0 && key[0]|letterCase != wanted[0]|letterCase {
		return false
	}
	return strings.EqualFold(string(key), wanted)
}

// skipLists takes a value that is no array for the only item of one. Where
// the last step is "*", an object still has its members matched one by one.
func (r *redactor) skipLists(steps due, at int) due {
	if r.doc[at] == '[' {
		return steps
	}
	for i, step := range r.path {
		takesMembers := i == len(r.path)-1 && r.doc[at] == '{'
		if steps&(1<<i) != 0 && (step.every && !takesMembers || !step.every && step.index == 0) {
			steps |= 2 << i
		}
	}
	return steps
}
