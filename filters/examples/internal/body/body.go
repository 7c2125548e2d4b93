// Package body is what the examples share for reading and writing bodies.
package body

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

// ByteOrderMark is what Windows programs often put before UTF-8.
const ByteOrderMark = "\uFEFF"

// CheckPlain refuses a body whose bytes are not the document that was sent.
func CheckPlain(m *sdk.Message) error {
	// These read as JSON, but with type tags that a path would miss.
	if kind := m.Kind(); kind == sdk.KindMap || kind == sdk.KindStream || kind == sdk.KindValue {
		return errors.New("the body is a JMS map or stream or an AMQP value, not text or bytes")
	}
	if encoding := m.ContentEncoding(); encoding != "" {
		return fmt.Errorf("the body has the content encoding %.40q, which the router cannot undo", encoding)
	}
	return nil
}

// CutMark takes a byte-order mark off the body, and reports whether it had one.
func CutMark(m *sdk.Message) bool {
	rest, found := bytes.CutPrefix(m.Body(), []byte(ByteOrderMark))
	if found {
		m.SetBody(rest)
	}
	return found
}

// JSON is [sdk.Message.JSON], but reads past a byte-order mark. The body is
// copied from the router only if the first try fails.
func JSON(m *sdk.Message, path string) (sdk.JSON, error) {
	value, err := m.JSON(path)
	if err == nil {
		return value, nil
	}
	if err := CheckPlain(m); err != nil {
		return "", err
	}
	if rest, found := bytes.CutPrefix(m.Body(), []byte(ByteOrderMark)); found {
		return sdk.JSON(rest).Get(path)
	}
	return "", Explain(m, err)
}

// Explain adds the likely cause to an error from reading the body as JSON, if there is one.
func Explain(m *sdk.Message, err error) error {
	if err != nil && bytes.IndexByte(m.Body()[:min(4, m.BodySize())], 0) >= 0 {
		return fmt.Errorf("%w: it is binary or UTF-16, and JSON must be UTF-8", err)
	}
	return err
}

// CheckPath says what is wrong with a config's required "path", if anything.
func CheckPath(path, example string) error {
	if path == "" {
		return fmt.Errorf(`config needs a "path", such as %q`, example)
	}
	return sdk.CheckReadPath(path)
}

// Key reads a value that names something: a non-empty string, or a number as it is written.
func Key(m *sdk.Message, path string) (string, error) {
	value, err := JSON(m, path)
	switch {
	case err != nil:
		return "", err
	case !value.Exists():
		return "", fmt.Errorf("the body has nothing at %q", path)
	case value == `""` || !value.IsString() && !value.IsNumber():
		return "", fmt.Errorf("the value at %q is not a number or a non-empty string", path)
	}
	return Text(value)
}

// Text is [sdk.JSON.Text], but refuses what is not Unicode. Decoding would turn
// that into U+FFFD, and so make different strings equal.
func Text(value sdk.JSON) (string, error) {
	if value.IsString() && isPlainASCII(string(value)) {
		return string(value[1 : len(value)-1]), nil
	}
	text := value.Text()
	if !strings.ContainsRune(text, utf8.RuneError) {
		return text, nil
	}
	source := strings.ToLower(strings.ReplaceAll(string(value), `\\`, "/"))
	written := strings.Count(source, `\ufffd`) + strings.Count(source, "\uFFFD")
	if !utf8.ValidString(string(value)) || strings.Count(text, "\uFFFD") > written {
		return "", errors.New("the string at the path is not UTF-8, or has half of a surrogate pair")
	}
	return text, nil
}

func isPlainASCII(text string) bool {
	for i := range len(text) {
		if text[i] == '\\' || text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// AppendString appends UTF-8 text as a JSON string.
func AppendString(out []byte, text string) []byte {
	return append(AppendEscaped(append(out, '"'), text), '"')
}

// AppendEscaped is [AppendString] without the quotes. It is several times as
// fast as encoding/json, and leaves < > and & as they are.
func AppendEscaped(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	copied := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		out, copied = append(out, text[copied:i]...), i+1
		switch c {
		case '"', '\\':
			out = append(out, '\\', c)
		case '\n':
			out = append(out, '\\', 'n')
		case '\t':
			out = append(out, '\\', 't')
		default:
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(out, text[copied:]...)
}
