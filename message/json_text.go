package message

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"
)

// deepestJSON is how deeply encoding/json lets a text nest.
const deepestJSON = 10_000

// ValidJSON is [json.Valid] at two or three times its speed.
func ValidJSON(text []byte) bool {
	// gjson recurses as deep as the text nests, with no limit.
	if len(text) > deepestJSON && bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > deepestJSON && nestsTooDeep(text) {
		return false
	}
	return gjson.ValidBytes(text)
}

// nesting is what a byte outside a string does to the depth.
var nesting = [256]int8{'[': 1, '{': 1, ']': -1, '}': -1}

func nestsTooDeep(text []byte) bool {
	for at, depth := 0, 0; at < len(text); at++ {
		if text[at] == '"' {
			for at++; at < len(text) && text[at] != '"'; at++ {
				if text[at] == '\\' {
					at++
				}
			}
		} else if depth += int(nesting[text[at]]); depth > deepestJSON {
			return true
		}
	}
	return false
}

// checkJSON leaves it to encoding/json to explain a fault.
func checkJSON(text []byte) error {
	if ValidJSON(text) {
		return nil
	}
	return json.Unmarshal(text, new(json.RawMessage))
}

// escapes has the letter after the backslash, for each byte that needs one.
var escapes = func() (letters [256]byte) {
	for c := range ' ' {
		letters[c] = 'u'
	}
	for c, letter := range map[byte]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'} {
		letters[c] = letter
	}
	return letters
}()

// appendQuoted appends a JSON string. Unlike gjson it leaves < > and & readable.
// A byte that is not UTF-8 becomes U+FFFD, and the two separators that some
// readers take for the end of a line are escaped.
func appendQuoted(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	copied := 0
	for at := 0; at < len(text); {
		c := text[at]
		letter := escapes[c]
		if letter == 0 && c < utf8.RuneSelf {
			at++
			continue
		}
		r, size := rune(c), 1
		if c >= utf8.RuneSelf {
			r, size = utf8.DecodeRuneInString(text[at:])
			if size > 1 && r != '\u2028' && r != '\u2029' {
				at += size
				continue
			}
			letter = 'u'
		}
		if out = append(append(out, text[copied:at]...), '\\', letter); letter == 'u' {
			out = append(out, hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		}
		at += size
		copied = at
	}
	return append(append(out, text[copied:]...), '"')
}

// borrow reads bytes as a string, of which nothing may be kept.
func borrow(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }
