// Package terminal keeps text from messages, brokers and files from steering
// the terminal that shows it.
package terminal

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Steers reports whether r moves the cursor, starts an escape sequence or reorders the text around it.
func Steers(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Line is text on one line, with one character for each of its own, so that a caret under it stays in place.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case !Steers(r):
			return r
		case unicode.IsSpace(r):
			return ' '
		}
		return utf8.RuneError
	}, text)
}

// Quote quotes text if it could pass for something else, such as two lines or two columns.
func Quote(text string) string {
	if text != strings.TrimSpace(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }) {
		return strconv.Quote(text)
	}
	return text
}

// Escaping writes what steers as \uXXXX, but for line feeds and tabs. JSON keeps its value that way.
// A character that is split between writes is held back until it is whole.
func Escaping(out io.Writer) io.Writer { return &escaper{out: out} }

type escaper struct {
	mu      sync.Mutex
	out     io.Writer
	partial []byte
}

func (e *escaper) Write(given []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	text := given
	if e.partial != nil {
		text, e.partial = append(e.partial, given...), nil
	}
	var escaped []byte
	copied, at := 0, 0
	for at < len(text) {
		if c := text[at]; c >= ' ' && c <= '~' || c == '\n' || c == '\t' {
			at++
			continue
		}
		if !utf8.FullRune(text[at:]) {
			e.partial = append(e.partial, text[at:]...)
			break
		}
		r, size := utf8.DecodeRune(text[at:])
		if size == 1 || Steers(r) { // one byte is a control, or is not UTF-8
			escaped, copied = fmt.Appendf(append(escaped, text[copied:at]...), `\u%04x`, r), at+size
		}
		at += size
	}
	if text = text[copied:at]; escaped != nil {
		text = append(escaped, text...)
	}
	if _, err := e.out.Write(text); err != nil {
		return 0, err
	}
	return len(given), nil
}
