package selector

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// pattern is a LIKE pattern, cut at each %:
//
//	a_c%__d%e    {a, _c} {__d} {e}
//
// A segment spans a fixed number of characters. The first must fit at the start
// and the last at the end, and the leftmost fit of each other one is always as
// good as any. So nothing is taken back, and the worst case is the length of
// the text times that of the longest middle segment with a _ in it.
type pattern []segment

type segment struct {
	pieces     []piece
	characters int
}

// piece is a number of _ and the literal text after them.
type piece struct {
	skip    int
	literal string
}

// noEscape is the escape character of a pattern that has none.
const noEscape rune = -1

func compilePattern(text string, escape rune) pattern {
	var (
		compiled pattern
		current  segment
		skip     int
		literal  []rune
	)
	endPiece := func() {
		current.pieces = append(current.pieces, piece{skip, string(literal)})
		current.characters += skip + len(literal)
		skip, literal = 0, literal[:0]
	}
	for rest := []rune(text); len(rest) > 0; rest = rest[1:] {
		switch r := rest[0]; {
		case r == escape && len(rest) > 1 && (rest[1] == '%' || rest[1] == '_' || rest[1] == escape):
			rest = rest[1:]
			literal = append(literal, rest[0])
		case r == '%':
			endPiece()
			compiled, current = append(compiled, current), segment{}
		case r == '_':
			if len(literal) > 0 {
				endPiece()
			}
			skip++
		default:
			literal = append(literal, r)
		}
	}
	endPiece()
	return append(compiled, current)
}

// isTooCostly reports whether a search could compare more than [MaxSearch] characters at each place in the text.
func (p pattern) isTooCostly() bool {
	return len(p) > 2 && slices.ContainsFunc(p[1:len(p)-1], func(s segment) bool { return len(s.pieces) > 1 && s.characters > MaxSearch })
}

func (p pattern) matches(text string) bool {
	text, ok := cutPieces(text, p[0].pieces)
	if !ok || len(p) == 1 {
		return ok && text == ""
	}
	last := p[len(p)-1]
	middle, ok := dropLast(text, last.characters)
	if ok {
		_, ok = cutPieces(text[len(middle):], last.pieces)
	}
	for i := 1; ok && i < len(p)-1; i++ {
		middle, ok = p[i].find(middle)
	}
	return ok
}

// find returns what follows the segment's leftmost fit.
func (s segment) find(text string) (rest string, found bool) {
	first := s.pieces[0]
	for text, ok := dropFirst(text, first.skip); ok; text, ok = dropFirst(text, 1) {
		at := strings.Index(text, first.literal)
		if at < 0 {
			break
		}
		text = text[at:]
		if rest, found = cutPieces(text[len(first.literal):], s.pieces[1:]); found {
			return rest, true
		}
	}
	return "", false
}

// cutPieces returns what follows the pieces, if text starts with them.
func cutPieces(text string, pieces []piece) (rest string, ok bool) {
	for _, piece := range pieces {
		if text, ok = dropFirst(text, piece.skip); !ok {
			return "", false
		}
		if text, ok = strings.CutPrefix(text, piece.literal); !ok {
			return "", false
		}
	}
	return text, true
}

// dropFirst removes characters from the start of text, if it has that many.
func dropFirst(text string, characters int) (rest string, ok bool) {
	for ; characters > 0 && text != ""; characters-- {
		_, size := utf8.DecodeRuneInString(text)
		text = text[size:]
	}
	return text, characters == 0
}

// dropLast removes characters from the end of text, if it has that many.
func dropLast(text string, characters int) (rest string, ok bool) {
	for ; characters > 0 && text != ""; characters-- {
		_, size := utf8.DecodeLastRuneInString(text)
		text = text[:len(text)-size]
	}
	return text, characters == 0
}
