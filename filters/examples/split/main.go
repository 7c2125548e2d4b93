// Split is a filter that makes a message of each item in a JSON batch.
//
//	config = {}                       # the body is an array
//	config = { path = "order.items" } # the array is at a path
//	config = { lines = true }         # each line is a JSON value
//
// A batch is split whole or fails whole. One with no items is dropped, logged
// and counted, or fails with on_empty = "fail".
package main

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/body"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

// mostItems is the highest max_parts that a config can set. Stopping there
// gives a better reason than running out of memory would.
const mostItems = 1_000_000

var errTooMany = fmt.Errorf("the batch has more than %d items, which no max_parts allows", mostItems)

type config struct {
	Path    string `json:"path"`
	Lines   bool   `json:"lines"`
	OnEmpty string `json:"on_empty"`
}

func init() { sdk.RegisterWithConfig(start) }
func main() {}

func start(c config) (sdk.Filter, error) {
	if c.Lines && c.Path != "" {
		return nil, errors.New(`config has "path" or "lines", not both: use one filter after another`)
	}
	if c.OnEmpty != "" && c.OnEmpty != "drop" && c.OnEmpty != "fail" {
		return nil, fmt.Errorf(`"on_empty" is "drop" or "fail", not %q`, c.OnEmpty)
	}
	return c.split, sdk.CheckReadPath(c.Path)
}

func (c config) split(m *sdk.Message) error {
	items, err := c.items(m)
	switch {
	case err != nil:
		return err
	case len(items) == 0 && c.OnEmpty == "fail":
		return errors.New("the batch is empty")
	case len(items) == 0:
		sdk.Logf(sdk.Info, "dropped an empty batch, with the ID %q", m.ID())
		sdk.Count("empty_batches", 1)
		m.Drop()
		return nil
	}
	if strings.HasPrefix(m.ContentType(), "application/cloudevents-batch+json") {
		m.SetContentType("application/cloudevents+json")
	} else {
		m.SetContentType("application/json")
	}
	batchID := m.ID()
	for i, item := range items {
		// An ID made of content alone would turn equal items of two batches into repeats.
		if part := m.AddPart(item); batchID != "" {
			part.SetID(partID(batchID, i+1, item))
		}
	}
	return nil
}

// partID has the position, since items may be equal, and a checksum, so that after
// a change of config another item at that position is not taken for a repeat.
func partID(batchID string, position int, item []byte) string {
	id := append(append(make([]byte, 0, 128), batchID...), '-')
	id = append(strconv.AppendInt(id, int64(position), 10), '-')
	return string(strconv.AppendUint(id, uint64(crc32.ChecksumIEEE(item)), 16))
}

func (c config) items(m *sdk.Message) ([][]byte, error) {
	if err := body.CheckPlain(m); err != nil {
		return nil, err
	}
	if !utf8.Valid(m.Body()) {
		return nil, errors.New("the body is not UTF-8, as JSON must be")
	}
	body.CutMark(m)
	if c.Lines {
		return lines(m.Body())
	}
	array, err := c.array(m)
	if err != nil {
		return nil, err
	}
	return elements([]byte(array))
}

// array finds the batch, and checks all of the body.
func (c config) array(m *sdk.Message) (sdk.JSON, error) {
	array, err := m.JSON(c.Path)
	switch {
	case c.Path == "" && err != nil:
		return "", fmt.Errorf("%w (for JSON lines, set lines = true)", err)
	case err != nil:
		return "", err
	case !array.Exists():
		return "", fmt.Errorf("the body has nothing at %q", c.Path)
	case c.Path == "" && array[0] != '[':
		return "", errors.New(`the body is not an array: name one within it by "path"`)
	case array[0] != '[':
		return "", fmt.Errorf("the value at %q is not an array", c.Path)
	case c.Path == "":
		return array, nil
	}
	// A read stops at the first match. An edit reads on, and shows by its size if there is another.
	rest := sdk.NewMessage("")
	rest.SetBody(m.Body())
	if err := rest.ReplaceJSON(c.Path, "0"); err != nil {
		return "", err
	}
	if rest.BodySize() != m.BodySize()-len(array)+len("0") {
		return "", fmt.Errorf("the body has %q more than once", c.Path)
	}
	return array, nil
}

// elements cuts up an array that is known to be valid JSON.
func elements(array []byte) (items [][]byte, err error) {
	depth, from := 0, 1
	for i := 1; i < len(array); i++ {
		switch c := array[i]; {
		case c == '"':
			for i++; array[i] != '"'; i++ {
				if array[i] == '\\' {
					i++
				}
			}
		case c == '[' || c == '{':
			depth++
		case depth > 0 && (c == ']' || c == '}'):
			depth--
		case depth == 0 && (c == ',' || c == ']'):
			if item := bytes.TrimSpace(array[from:i]); len(item) > 0 {
				items = append(items, item)
			}
			if from = i + 1; len(items) > mostItems {
				return nil, errTooMany
			}
		}
	}
	return items, nil
}

func lines(text []byte) (items [][]byte, err error) {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if line = bytes.Trim(line, " \t\r\n"); len(line) == 0 {
			continue
		}
		if _, err := sdk.JSON(line).Get(""); err != nil {
			return nil, fmt.Errorf("line %d is not valid JSON", number)
		}
		if items = append(items, line); len(items) > mostItems {
			return nil, errTooMany
		}
	}
	return items, nil
}
