package xmlread

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"mime"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/body"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

// charset is an encoding in which ASCII is itself.
type charset uint8

const (
	unknown charset = iota
	utf8Charset
	latin1
	windows1252
)

// windowsRunes are the bytes 0x80 to 0x9F in windows-1252, of which five are undefined.
var windowsRunes = []rune("€\x00‚ƒ„…†‡ˆ‰Š‹Œ\x00Ž\x00\x00‘’“”•–—˜™š›œ\x00žŸ")

func charsetOf(name string) charset {
	switch strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(name), "-", ""), "_", "") {
	// Real UTF-16 shows in its bytes. The name alone is left over from when the XML was a string.
	case "", "utf8", "usascii", "ascii", "utf16", "utf16le", "utf16be":
		return utf8Charset
	case "iso88591", "latin1":
		return latin1
	case "windows1252", "cp1252":
		return windows1252
	}
	return unknown
}

// CheckEncoding says what is wrong with a config's "encoding", if anything.
func CheckEncoding(name string) error {
	if charsetOf(name) == unknown {
		return fmt.Errorf("the encoding %.40q is not UTF-8, UTF-16, ISO-8859-1 or windows-1252", name)
	}
	return nil
}

// decode gives the body in UTF-8. What decides is, in this order: a byte-order
// mark or the zero bytes of UTF-16, that the body is JMS text, the config, the
// content type, and the XML declaration.
func decode(m *sdk.Message, configured string) (string, error) {
	raw := string(m.Body())
	switch {
	case strings.HasPrefix(raw, "\xFF\xFE"), len(raw) > 1 && raw[0] != 0 && raw[1] == 0:
		return fromUTF16(m.Body(), binary.LittleEndian)
	case strings.HasPrefix(raw, "\xFE\xFF"), len(raw) > 1 && raw[0] == 0:
		return fromUTF16(m.Body(), binary.BigEndian)
	case strings.HasPrefix(raw, body.ByteOrderMark), m.Kind() == sdk.KindText:
		return fromCharset(raw, utf8Charset)
	case configured != "":
		return fromCharset(raw, charsetOf(configured))
	}
	name := cmp.Or(contentCharset(m.ContentType()), declaredEncoding(raw))
	if err := CheckEncoding(name); err != nil {
		return "", err
	}
	stated := charsetOf(name)
	text, err := fromCharset(raw, stated)
	if err != nil || len(text) == len(raw) {
		return text, err
	}
	// These are legal, but far more often mislabelled, and a guess would garble the text.
	const doubt = `the body is labelled %s, but looks like %s: set "encoding" in the config to say which it is`
	if utf8.ValidString(raw) {
		return "", fmt.Errorf(doubt, name, "UTF-8")
	}
	if stated == latin1 && strings.ContainsFunc(text, func(r rune) bool { return r >= 0x80 && r <= 0x9F }) {
		return "", fmt.Errorf(doubt, name, "windows-1252")
	}
	return text, nil
}

func contentCharset(contentType string) string {
	if !strings.Contains(contentType, ";") {
		return ""
	}
	_, parameters, _ := mime.ParseMediaType(contentType) // one that is malformed names no charset
	return parameters["charset"]
}

func declaredEncoding(raw string) string {
	declaration, found := strings.CutPrefix(strings.TrimLeft(raw, space), "<?xml")
	if !found || declaration == "" || !isSpace(declaration[0]) {
		return ""
	}
	declaration, _, _ = strings.Cut(declaration, "?>")
	_, name, _ := strings.Cut(declaration, "encoding")
	name = strings.TrimLeft(name, space+`="'`)
	return name[:max(0, strings.IndexAny(name, `"'`))]
}

func fromCharset(raw string, from charset) (string, error) {
	if from == utf8Charset {
		if !utf8.ValidString(raw) {
			return "", errors.New(`the body is not UTF-8: if it is ISO-8859-1 or windows-1252, set "encoding" in the config`)
		}
		return raw, nil
	}
	out := make([]byte, 0, len(raw)+len(raw)/8)
	for i := range len(raw) {
		r := rune(raw[i])
		if from == windows1252 && r >= 0x80 && r <= 0x9F {
			if r = windowsRunes[r-0x80]; r == 0 {
				return "", fmt.Errorf("the byte %#x at offset %d is not windows-1252", raw[i], i)
			}
		}
		out = utf8.AppendRune(out, r)
	}
	return string(out), nil
}

func fromUTF16(raw []byte, order binary.ByteOrder) (string, error) {
	out := make([]byte, 0, len(raw)/2+len(raw)/16)
	for ; len(raw) >= 2; raw = raw[2:] {
		r := rune(order.Uint16(raw))
		if utf16.IsSurrogate(r) {
			if len(raw) < 4 {
				break
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(raw[2:]))); r == utf8.RuneError {
				break
			}
			raw = raw[2:]
		}
		if r == 0 {
			break
		}
		out = utf8.AppendRune(out, r)
	}
	if len(raw) > 0 {
		return "", errors.New("the body is not XML in UTF-8 or UTF-16")
	}
	return string(out), nil
}
