// Package jsonl reads messages in the JSON form, one a line.
package jsonl

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wasmrouter/wasmrouter/message"
)

// MaxLine is the most bytes that a line may have: a body of 64 MiB with every
// byte escaped to six, and room for its headers.
const MaxLine = (6*64 + 16) << 20

const bufferSize = 64 << 10

// Line is a line that holds a message.
type Line struct {
	// Number counts from 1, blank lines included.
	Number int
	// Text is the line in UTF-8, with its line ending if it had one. It is valid
	// only until the next line is read.
	Text []byte
	// Message is the caller's to keep.
	Message *message.Message
}

// Lines yields the messages of input, and skips blank lines. The first error
// names its line and ends the sequence. Input is read only when no whole line
// is left over from the last read, so a live pipe is never waited on needlessly.
func Lines(input io.Reader) iter.Seq2[Line, error] { return lines(input, MaxLine) }

func lines(input io.Reader, limit int) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		size := bufferSize
		if inMemory, is := input.(*bytes.Reader); is { // most batches over HTTP are small
			size = min(size, inMemory.Len()+1)
		}
		// A UTF-8 decoder in place of Nop would replace invalid bytes.
		decoded := transform.NewReader(bufio.NewReaderSize(input, size), unicode.BOMOverride(transform.Nop))
		reader := bufio.NewReaderSize(decoded, size)
		for number, last := 1, false; !last; number++ {
			text, err := readLine(reader, limit)
			if last = errors.Is(err, io.EOF); last {
				err = nil
			}
			// Files that were joined have a byte-order mark at each seam.
			line := Line{Number: number, Text: bytes.TrimPrefix(text, []byte("\ufeff"))}
			if err == nil {
				if len(bytes.TrimSpace(line.Text)) == 0 {
					continue
				}
				line.Message, err = decode(line.Text)
			}
			if err != nil {
				yield(Line{Number: number}, fmt.Errorf("line %d: %w", number, err))
				return
			}
			if !yield(line, nil) {
				return
			}
		}
	}
}

// readLine is not a bufio.Scanner, which searches a long line again after every read.
func readLine(reader *bufio.Reader, limit int) ([]byte, error) {
	var parts [][]byte
	for length := 0; ; {
		part, err := reader.ReadSlice('\n')
		switch length += len(part); {
		case length > limit:
			return nil, fmt.Errorf("longer than the limit of %d MiB", limit>>20)
		case errors.Is(err, bufio.ErrBufferFull):
			parts = append(parts, bytes.Clone(part))
		case parts == nil:
			return part, err
		default:
			return bytes.Join(append(parts, part), nil), err
		}
	}
}

func decode(text []byte) (*message.Message, error) {
	// encoding/json would put U+FFFD in the place of either fault.
	if !utf8.Valid(text) {
		return nil, errors.New(`not valid UTF-8: save the file as UTF-8, and put bytes in "body_base64"`)
	}
	if escape := loneSurrogate(text); escape != nil {
		return nil, fmt.Errorf("%s is half of a character, which UTF-8 cannot hold", escape)
	}
	m := new(message.Message)
	err := m.UnmarshalJSON(text)
	switch _, malformed := errors.AsType[*json.SyntaxError](err); {
	case err == nil:
		return m, nil
	case bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("it has NUL bytes, as UTF-16 with no byte-order mark does: save the file as UTF-8")
	case bytes.TrimSpace(text)[0] == '[':
		return nil, fmt.Errorf("%w (`jq -c '.[]'` puts each item of an array on a line)", err)
	case malformed:
		return nil, fmt.Errorf("not one whole JSON object: %w (each message takes one line, as `jq -c` writes it)", err)
	}
	return nil, err
}

// loneSurrogate returns the first \uXXXX that is half of a pair and lacks the other.
func loneSurrogate(text []byte) []byte {
	const length = len(`\uXXXX`)
	if !bytes.Contains(text, []byte(`\u`)) { // far quicker than stopping at each \" of a JSON body
		return nil
	}
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return nil
		}
		text = text[at:]
		switch first := escapedUnit(text); {
		case !utf16.IsSurrogate(first):
			text = text[min(2, len(text)):]
		case utf16.DecodeRune(first, escapedUnit(text[length:])) == utf8.RuneError:
			return text[:length]
		default:
			text = text[2*length:]
		}
	}
}

// escapedUnit is the UTF-16 unit of the \uXXXX that text starts with, or else 0.
func escapedUnit(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	unit, _ := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(unit)
}
