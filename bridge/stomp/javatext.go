package stomp

import (
	"bytes"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// ActiveMQ passes the body of a TextMessage between STOMP and Java unconverted,
// so it is in Java's modified UTF-8. That differs from UTF-8 in two ways:
//
//	NUL             C0 80
//	above U+FFFF    ED Ax xx ED Bx xx   (each half of the UTF-16 pair, in three bytes)

// toJavaText converts valid UTF-8. It returns text itself if nothing differs.
func toJavaText(text []byte) []byte {
	if !hasAny(text, 0, 0xF0, 0xF1, 0xF2, 0xF3, 0xF4) {
		return text
	}
	out := make([]byte, 0, len(text)+len(text)/2)
	for _, r := range string(text) {
		switch {
		case r == 0:
			out = append(out, 0xC0, 0x80)
		case r > 0xFFFF:
			high, low := utf16.EncodeRune(r)
			out = appendSurrogate(appendSurrogate(out, high), low)
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}

// hasAny searches for each byte in turn, which is far quicker than one loop for all.
func hasAny(text []byte, wanted ...byte) bool {
	return slices.ContainsFunc(wanted, func(b byte) bool { return bytes.IndexByte(text, b) >= 0 })
}

func appendSurrogate(out []byte, half rune) []byte {
	return append(out, 0xED, 0x80|byte(half>>6)&0x3F, 0x80|byte(half)&0x3F)
}

// fromJavaText converts in place. It leaves all else as it is, since a STOMP
// producer's text arrives in plain UTF-8.
func fromJavaText(text []byte) []byte {
	if !hasAny(text, 0xC0, 0xED) {
		return text
	}
	out := text[:0]
	for len(text) > 0 {
		switch {
		case len(text) >= 2 && text[0] == 0xC0 && text[1] == 0x80:
			out, text = append(out, 0), text[2:]
		case len(text) >= 6 && isSurrogate(text, 0xA0) && isSurrogate(text[3:], 0xB0):
			out, text = utf8.AppendRune(out, utf16.DecodeRune(surrogate(text), surrogate(text[3:]))), text[6:]
		default:
			out, text = append(out, text[0]), text[1:]
		}
	}
	return out
}

func isSurrogate(text []byte, half byte) bool {
	return text[0] == 0xED && text[1]&0xF0 == half && text[2]&0xC0 == 0x80
}

func surrogate(text []byte) rune { return 0xD000 | rune(text[1]&0x3F)<<6 | rune(text[2]&0x3F) }
