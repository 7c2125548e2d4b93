// Package selector parses and evaluates JMS message selectors.
//
// A selector is compiled to a tree of conditions and operands that nothing
// changes afterwards. A chain of one operator is one flat node, so the tree is
// only as deep as the text nests.
package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/wasmrouter/wasmrouter/message"
)

const (
	// MaxLength is the most bytes that a selector may have.
	MaxLength = 1 << 20
	// MaxDepth is how deeply parentheses, NOT and signs may nest.
	MaxDepth = 1000
	// MaxSearch is the most characters that a LIKE pattern may have between two %, if _ is among them.
	MaxSearch = 256
)

// Selector is a compiled selector. It is safe for concurrent use.
type Selector struct {
	source string
	root   condition
	names  names
}

// Parse compiles a selector. An empty one matches every message, as in JMS.
// The error is always a [*SyntaxError].
func Parse(text string) (*Selector, error) {
	root, names, err := parse(text)
	if err != nil {
		err.Column = utf8.RuneCountInString(text[:err.Offset]) + 1
		err.source = text
		return nil, err
	}
	return &Selector{source: text, root: root, names: names}, nil
}

// Matches reports whether the selector is true of m, rather than false or unknown.
func (s *Selector) Matches(m *message.Message) bool { return s.root.test(s.names.narrow(m)) == yes }

// String is the text that the selector was parsed from.
func (s *Selector) String() string { return s.source }

// SyntaxError says where a selector is wrong, and why.
type SyntaxError struct {
	// Column counts characters from the start of the selector, which is column 1.
	Column int
	// Offset counts the bytes before that character.
	Offset int
	// Reason is a sentence without the position.
	Reason string

	source string
}

func errorAt(offset int, format string, values ...any) *SyntaxError {
	return &SyntaxError{Offset: offset, Reason: fmt.Sprintf(format, values...)}
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("column %d: %s", e.Column, e.Reason) }

// Around returns the text on either side of the fault, to draw a caret between:
// at most reach characters each way, and no more than the fault's own line.
func (e *SyntaxError) Around(reach int) (before, after string) {
	before, after = e.source[:e.Offset], e.source[e.Offset:]
	before = before[strings.LastIndexAny(before, "\r\n")+1:]
	if end := strings.IndexAny(after, "\r\n"); end >= 0 {
		after = after[:end]
	}
	if cut, ok := dropLast(before, reach); ok && cut != "" {
		before = "..." + before[len(cut):]
	}
	if cut, ok := dropFirst(after, reach); ok && cut != "" {
		after = after[:len(after)-len(cut)] + "..."
	}
	return before, after
}
