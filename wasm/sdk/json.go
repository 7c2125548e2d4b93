package sdk

import (
	"encoding/json"
	"strconv"
	"strings"
	"unsafe"

	"github.com/wasmrouter/wasmrouter/wasm/sdk/jsonpath"
)

// JSON is the text of a JSON value, such as `"EU"`, `42` or `{"a":1}`. It is
// empty where a path matched nothing.
//
// A path is keys or array indexes joined by dots, such as "items.0.sku". In a
// path that edits, a step "*" is every member or item. A backslash makes a dot,
// or any of * # [ ] ? |, part of a key. The router follows paths natively, which
// is far faster than encoding/json is within a filter.
type JSON string

// Quote makes a JSON string.
func Quote(text string) JSON {
	quoted, _ := json.Marshal(text) // a string always has a JSON form
	return JSON(quoted)
}

// CheckReadPath says what is wrong with a path for [Message.JSON], if anything.
// Use it on a config, so that a mistake shows at the start.
func CheckReadPath(path string) error {
	_, err := JSON("{}").Get(path)
	return err
}

// CheckEditPath is [CheckReadPath] for a path that edits.
func CheckEditPath(path string) error { return NewMessage("{}").ReplaceJSON(path, "null") }

// JSON returns the first value at a path in the body, and does not copy the
// body. It checks the value that it finds. If it finds none it checks the whole
// body, so a body that is not JSON gives an error and never "no match".
func (m *Message) JSON(path string) (JSON, error) { return getJSON(m.document(), path) }

// SetJSON puts a value at a path in the body, adding the member and any objects
// that are missing on the way to it. The rest of the body keeps its bytes.
func (m *Message) SetJSON(path string, value JSON) error { return m.edit(jsonpath.Set, path, value) }

// ReplaceJSON puts a value in the place of every match, and adds nothing.
func (m *Message) ReplaceJSON(path string, value JSON) error {
	return m.edit(jsonpath.Replace, path, value)
}

// DeleteJSON removes every match from the body.
func (m *Message) DeleteJSON(path string) error { return m.edit(jsonpath.Delete, path, "") }

// RedactJSON is ReplaceJSON, or DeleteJSON if mask is empty, for what must not be
// missed. A key matches in any case, and in each item of an array that it meets.
// A "*" or 0 also takes a value that is no array for the only item of one. A body
// that is neither an object nor an array is an error.
func (m *Message) RedactJSON(path string, mask JSON) error {
	return m.edit(jsonpath.Redact, path, mask)
}

func (m *Message) edit(operation jsonpath.Operation, path string, value JSON) error {
	edited, err := editJSON(m.document(), operation, path, value)
	if edited != nil {
		m.SetBody(edited)
	}
	return err
}

// document is JSON text to work on.
type document struct {
	text     []byte
	atRouter bool // it is the body as it was received, and text is not used
}

func (m *Message) document() document {
	return document{text: m.body, atRouter: m.bodyState != bodyChanged}
}

// Get returns the first value at a path within j.
func (j JSON) Get(path string) (JSON, error) {
	return getJSON(document{text: unsafe.Slice(unsafe.StringData(string(j)), len(j))}, path)
}

// Exists reports whether the path matched. A JSON null exists.
func (j JSON) Exists() bool { return j != "" }

// IsString reports whether j is a JSON string.
func (j JSON) IsString() bool { return len(j) >= 2 && j[0] == '"' }

// IsNumber reports whether j is a JSON number.
func (j JSON) IsNumber() bool { return j != "" && (j[0] == '-' || j[0] >= '0' && j[0] <= '9') }

// Text is the content of a string, and the JSON text of anything else.
func (j JSON) Text() string {
	if !j.IsString() {
		return string(j)
	}
	if strings.IndexByte(string(j), '\\') < 0 {
		return string(j[1 : len(j)-1])
	}
	var text string
	if json.Unmarshal([]byte(j), &text) != nil {
		return string(j)
	}
	return text
}

// Int reads a number that is written as an integer.
func (j JSON) Int() (number int64, ok bool) {
	number, err := strconv.ParseInt(string(j), 10, 64)
	return number, err == nil
}

// Float reads a number.
func (j JSON) Float() (number float64, ok bool) {
	number, err := strconv.ParseFloat(string(j), 64)
	return number, err == nil
}
