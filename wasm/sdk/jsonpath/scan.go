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

func (s step) matches(doc []byte, m member) bool {
	quoted := doc[m.start:m.keyEnd]
	switch {
	case s.every:
		return true
	case len(quoted) == 0:
		return s.index == m.position
	case bytes.IndexByte(quoted, '\\') < 0:
		return string(quoted[1:len(quoted)-1]) == s.key
	}
	var key string
	return json.Unmarshal(quoted, &key) == nil && key == s.key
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
