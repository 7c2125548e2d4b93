package config

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wasmrouter/wasmrouter/internal/terminal"
)

// maxTextFile bounds a config file, and one that file() reads.
const maxTextFile = 8 << 20

func readFile(name string, limit int) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if err == nil && len(content) > limit {
		err = fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return content, err
}

// read notes the file among those that a reload must watch, even if it is missing.
func (c *Config) read(name string, limit int) ([]byte, error) {
	if !slices.Contains(c.Files, name) {
		c.Files = append(c.Files, name)
	}
	return readFile(name, limit)
}

// asText is UTF-8 whose lines end in LF. To HCL a CR alone ends no line, so one comment would hide the rest of a file.
func asText(content []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return bytes.ReplaceAll(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), err
}

// LookupEnv reads an environment variable without its final line breaks, which
// `echo` leaves in a Kubernetes Secret, and CRLF in a file of variables.
func LookupEnv(name string) (value string, isSet bool) {
	value, isSet = os.LookupEnv(name)
	return strings.TrimRight(value, "\r\n"), isSet
}

// spellings has the text that was given for each value that is not ASCII. HCL composes
// accents (Unicode's NFC), and a broker compares a password byte by byte.
type spellings map[string]string

func (s spellings) value(text string) cty.Value {
	value := cty.StringVal(text)
	if composed := value.AsString(); len(text) != utf8.RuneCountInString(text) {
		s[composed] = text
	}
	return value
}

func (s spellings) asGiven(text string) string {
	if given, found := s[text]; found {
		return given
	}
	for composed, given := range s {
		text = strings.ReplaceAll(text, composed, given) // it may be part of a URL
	}
	return text
}

// isUnseen reports whether r cannot be seen, or passes for a space. Web pages and word processors add such characters.
func isUnseen(r rune) bool {
	return terminal.Steers(r) || strings.ContainsRune("\u00a0\u00ad\u2007\u200b\u202f\u2060\ufeff", r)
}

// unseenFault says why text cannot name anything, if it cannot.
func unseenFault(text string) string {
	for _, r := range text {
		if isUnseen(r) {
			return fmt.Sprintf("It must have no line break, non-breaking space or other character that cannot be seen, and it has %U.", r)
		}
	}
	return ""
}
