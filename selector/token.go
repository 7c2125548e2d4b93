package selector

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	// fixedToken is a keyword, in upper case, or an operator.
	fixedToken
	nameToken
	quotedNameToken
	stringToken
	numberToken
)

type token struct {
	kind tokenKind
	// text is without its quotes, if it had any.
	text       string
	start, end int
}

func (t token) is(fixed string) bool { return t.kind == fixedToken && t.text == fixed }

func (t token) String() string {
	switch t.kind {
	case endToken:
		return "the end of the selector"
	case stringToken:
		return fmt.Sprintf("the string %.40q", t.text)
	case nameToken, quotedNameToken:
		return fmt.Sprintf("the name %.40q", t.text)
	default:
		return fmt.Sprintf("%.40s", t.text)
	}
}

var (
	keywords = []string{"AND", "OR", "NOT", "IN", "IS", "NULL", "LIKE", "ESCAPE", "BETWEEN", "TRUE", "FALSE"}
	// operators has the longer of two that start alike first.
	operators = []string{"<>", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "(", ")", ","}
	// slips are habits from other languages, and what a word processor does to quotes.
	slips = []struct{ text, advice string }{
		{"==", "write = to compare"},
		{"!=", `write <> for "not equal"`},
		{"=>", "write >="},
		{"=<", "write <="},
		{"&&", "write AND"}, {"&", "write AND"},
		{"||", "write OR"}, {"|", "write OR"},
		{"!", "write NOT"},
		{"‘", straightQuotes}, {"’", straightQuotes}, {"“", straightQuotes}, {"”", straightQuotes}, {"`", straightQuotes},
		{"[", "a list goes in parentheses, as in region IN ('EU', 'UK')"},
		{"%", "it is a wildcard only inside a pattern, as in name LIKE 'a%'"},
	}
)

const (
	straightQuotes = "a string goes in straight single quotes, as in 'EU'"
	quoteTheName   = `a name with a hyphen or a dot goes in double quotes, as in "order-id"`
)

// scan reads the first token at or after offset.
func scan(source string, offset int) (token, *SyntaxError) {
	rest := strings.TrimLeft(source[offset:], " \t\f\r\n")
	start := len(source) - len(rest)
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		// The end is just after the last token, where a caret is of use.
		return token{kind: endToken, start: offset, end: offset}, nil
	case first == '\'':
		return scanQuoted(stringToken, rest, start)
	case first == '"':
		return scanQuoted(quotedNameToken, rest, start)
	case isDigit(rest[0]) || first == '.' && len(rest) > 1 && isDigit(rest[1]):
		length := numberLength(rest)
		return token{numberToken, rest[:length], start, start + length}, nil
	case startsName(first):
		return scanWord(rest, start), nil
	}
	for _, slip := range slips {
		if strings.HasPrefix(rest, slip.text) {
			return token{}, errorAt(start, "%s is not part of a selector: %s", slip.text, slip.advice)
		}
	}
	for _, operator := range operators {
		if strings.HasPrefix(rest, operator) {
			return token{fixedToken, operator, start, start + len(operator)}, nil
		}
	}
	if first == '.' {
		return token{}, errorAt(start, "unexpected dot: %s", quoteTheName)
	}
	return token{}, errorAt(start, "unexpected character %q", first)
}

// scanQuoted reads up to the closing quote. A doubled quote stands for one.
func scanQuoted(kind tokenKind, rest string, start int) (token, *SyntaxError) {
	quote := rest[:1]
	for end := 1; ; end++ {
		distance := strings.Index(rest[end:], quote)
		if distance < 0 {
			return token{}, errorAt(start, "this %s is never closed; one inside the text is written twice", quote)
		}
		end += distance + 1
		if !strings.HasPrefix(rest[end:], quote) {
			return token{kind, strings.ReplaceAll(rest[1:end-1], quote+quote, quote), start, start + end}, nil
		}
	}
}

func scanWord(rest string, start int) token {
	word := rest[:len(rest)-len(strings.TrimLeftFunc(rest, continuesName))]
	for _, keyword := range keywords {
		if spells(word, keyword) {
			return token{fixedToken, keyword, start, start + len(word)}
		}
	}
	return token{nameToken, word, start, start + len(word)}
}

// spells reports whether text is an ASCII word, in any case. The lengths keep
// out the other letters that Unicode folds to ASCII.
func spells(text, word string) bool { return len(text) == len(word) && strings.EqualFold(text, word) }

// startsName and continuesName are Java's rules for identifiers, less the invisible characters.
func startsName(r rune) bool {
	return unicode.IsLetter(r) || unicode.In(r, unicode.Pc, unicode.Sc, unicode.Nl)
}

func continuesName(r rune) bool {
	return startsName(r) || unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
