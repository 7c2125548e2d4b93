package xmlread

import (
	"fmt"
	"strings"
)

const space = " \t\r\n"

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }

// Trim removes what XML counts as white space from both ends.
func Trim(text string) string { return strings.Trim(text, space) }

// startsName and inName let a name have any character beyond ASCII.
func startsName(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_' || c >= 0x80 }

func inName(c byte) bool { return startsName(c) || c >= '0' && c <= ':' || c == '-' || c == '.' }

// SplitName cuts a name at its colon, if it has one.
func SplitName(name string) (prefix, local string) {
	if colon := strings.IndexByte(name, ':'); colon >= 0 {
		return name[:colon], name[colon+1:]
	}
	return "", name
}

// Declares returns the prefix that the attribute binds, if it declares a namespace.
func (a Attribute) Declares() (prefix string, declares bool) {
	if a.Name == "xmlns" {
		return "", true
	}
	return strings.CutPrefix(a.Name, "xmlns:")
}

func (r *reader) name() string {
	doc, from, end := r.doc, r.at, r.at
	for end < len(doc) && inName(doc[end]) {
		end++
	}
	r.at = end
	return doc[from:end]
}

// skipSpace reports whether there was any.
func (r *reader) skipSpace() bool {
	from := r.at
	for r.at < len(r.doc) && isSpace(r.doc[r.at]) {
		r.at++
	}
	return r.at > from
}

func (r *reader) take(wanted string) bool {
	found := strings.HasPrefix(r.doc[r.at:], wanted)
	if found {
		r.at += len(wanted)
	}
	return found
}

func (r *reader) takeByte(wanted byte) bool {
	found := r.at < len(r.doc) && r.doc[r.at] == wanted
	if found {
		r.at++
	}
	return found
}

// until returns what comes before the end, and moves past both.
func (r *reader) until(end string) (string, error) {
	text, _, found := strings.Cut(r.doc[r.at:], end)
	if !found {
		return "", fmt.Errorf("the body ends before a closing %s", end)
	}
	r.at += len(text) + len(end)
	return text, nil
}

func (r *reader) quoted() (text string, found bool) {
	if !r.takeByte('"') && !r.takeByte('\'') {
		return "", false
	}
	text, err := r.until(r.doc[r.at-1 : r.at])
	return text, err == nil
}
