package amqp

import (
	"slices"

	"github.com/wasmrouter/wasmrouter/message"
)

// stringOf converts the content that has just been read.
func (d *decoder) stringOf(content []byte) string {
	end := len(d.text) + d.textTail - len(d.data)
	if start := end - len(content); start >= 0 && end <= len(d.text) {
		return d.text[start:end]
	}
	return string(content)
}

// maxSharedText bounds the memory that one string can keep alive.
const maxSharedText = 16 << 10

// pairs reads a map whose keys must be text, and all different.
func (d *decoder) pairs() (pairs message.Properties) {
	code := d.code()
	if code == codeNull {
		return nil
	}
	ahead := *d
	if content := ahead.content(code); len(content) <= maxSharedText {
		d.text, d.textTail = string(content), len(ahead.data)
	}
	count := d.count(code)
	if code != codeMap8 && code != codeMap32 || count%2 != 0 {
		d.fail(errCutShort)
	}
	pairs = slices.Grow(pairs, min(count/2, 256))
	var names nameSet
	for ; count > 0 && d.err == nil; count -= 2 {
		if name, value := d.value(1), d.value(1); name.IsText() && names.add(pairs, name.Raw()) {
			pairs = append(pairs, message.Property{Name: name.Raw(), Value: value})
		} else if d.err == nil {
			d.lacks("a property or annotation whose name is repeated or is not text")
		}
	}
	return pairs
}

// nameSet has the names of some properties, once they are too many to search.
type nameSet map[string]struct{}

// add reports whether name is new among those of known, which grows by it between calls.
func (s *nameSet) add(known message.Properties, name string) bool {
	const searchable = 16
	if len(known) < searchable {
		_, repeated := known.Get(name)
		return !repeated
	}
	if *s == nil {
		*s = make(nameSet, cap(known))
		for _, property := range known {
			(*s)[property.Name] = struct{}{}
		}
	}
	before := len(*s)
	(*s)[name] = struct{}{}
	return len(*s) > before
}
