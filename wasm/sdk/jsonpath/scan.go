package jsonpath

import (
	"bytes"
	"encoding/json"
)

// member is a member of an object or an item of an array, by its offsets in the
// document. An item has an empty key, at start.
type member struct {
	position                  int
	start, keyEnd, valueStart int
}

// eachMember visits what the value at doc[at] contains, if anything, and returns
// where that value ends. The visitor returns where the member's value ends, so
// that nothing is scanned twice.
func eachMember(doc []byte, at int, visit func(member) (end int)) int {
	opening := doc[at]
	if opening != '{' && opening != '[' {
		return skipValue(doc, at)
	}
	at = skipSpace(doc, at+1)
	for position := 0; doc[at] != '}' && doc[at] != ']'; position++ {
		next := member{position: position, start: at, keyEnd: at, valueStart: at}
		if opening == '{' {
			next.keyEnd = skipString(doc, at)
			next.valueStart = skipSpace(doc, skipSpace(doc, next.keyEnd)+1)
		}
		if at = skipSpace(doc, visit(next)); doc[at] == ',' {
			at = skipSpace(doc, at+1)
		}
	}
	return at + 1
}

// key is empty for an item of an array.
func (m member) key(doc []byte) []byte {
	quoted := doc[m.start:m.keyEnd]
	switch {
	case m.isItem():
		return nil
	case bytes.IndexByte(quoted, '\\') < 0:
		return quoted[1 : len(quoted)-1]
	}
	var key string
	_ = json.Unmarshal(quoted, &key) // the document is valid
	return []byte(key)
}

func (m member) isItem() bool { return m.start == m.keyEnd }

func (s step) matches(doc []byte, m member) bool {
	switch {
	case s.every:
		return true
	case m.isItem():
		return s.index == m.position
	}
	return string(m.key(doc)) == s.key
}

func skipSpace(doc []byte, at int) int {
	for at < len(doc) && doc[at] <= ' ' {
		at++
	}
	return at
}

func skipString(doc []byte, at int) int {
	for at++; doc[at] != '"'; at++ {
		if doc[at] == '\\' {
			at++
		}
	}
	return at + 1
}

func skipValue(doc []byte, at int) int {
	switch doc[at] {
	case '"':
		return skipString(doc, at)
	case '{', '[':
		return skipContainer(doc, at)
	}
	for at < len(doc) && doc[at] > ' ' && doc[at] != ',' && doc[at] != '}' && doc[at] != ']' {
		at++
	}
	return at
}

func skipContainer(doc []byte, at int) int {
	for depth := 0; ; at++ {
		switch doc[at] {
		case '"':
			at = skipString(doc, at) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return at + 1
			}
		}
	}
}
