// Package jsonpath reads and edits JSON text in place, by path. The router
// runs it for filters, and so does package sdk under "go test", so that a path
// means the same in both. Filters use package sdk instead.
//
// Documents must already be known to be valid JSON.
package jsonpath

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// These bound the recursion, and what a Set can add.
const (
	maxSteps    = 32
	maxPathSize = 1024
)

// ErrNotJSON is the error for a document that is not valid JSON.
var ErrNotJSON = errors.New("the body or document is not valid JSON")

// Path is the steps from a document to values within it. No steps is the document itself.
type Path []step

type step struct {
	key   string
	index int // the key as an array index, or -1
	every bool
}

// Parse reads keys or array indexes joined by dots, such as "items.0.sku". A
// step "*" is every member or item. A backslash makes the next byte a plain one.
//
// What other path languages give a meaning is refused: taken for a plain key,
// it would match nothing and say nothing.
func Parse(text string) (Path, error) {
	path, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("path %.60q: %w", text, err)
	}
	return path, nil
}

func parse(text string) (Path, error) {
	switch {
	case text == "":
		return nil, nil
	case len(text) > maxPathSize:
		return nil, fmt.Errorf("it is longer than %d bytes", maxPathSize)
	case text == "$" || strings.HasPrefix(text, "$."):
		return nil, errors.New(`leave out the "$."`)
	case text[0] == '/':
		return nil, errors.New(`join steps with dots, as in "order.id"`)
	}
	path := make(Path, 0, 4)
	for more := true; more; {
		end := 0
		for end < len(text) && text[end] != '.' {
			if text[end] == '\\' {
				end++
			}
			end++
		}
		if end > len(text) {
			return nil, errors.New("it ends in a backslash")
		}
		next, err := parseStep(text[:end])
		if err != nil {
			return nil, err
		}
		if path = append(path, next); len(path) > maxSteps {
			return nil, fmt.Errorf("it has more than %d steps", maxSteps)
		}
		if more = end < len(text); more {
			text = text[end+1:]
		}
	}
	return path, nil
}

func parseStep(text string) (step, error) {
	switch text {
	case "":
		return step{}, errors.New("a step is empty")
	case "*":
		return step{every: true}, nil
	}
	key := make([]byte, 0, 64)
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '*', '#', '[', ']', '?', '|':
			return step{}, fmt.Errorf(`%q needs a backslash to be part of a key; for arrays, write "items.0.sku" or "items.*.sku"`, text[i])
		}
		key = append(key, text[i])
	}
	next := step{key: string(key), index: -1}
	if text[0] >= '0' && text[0] <= '9' {
		if index, err := strconv.Atoi(text); err == nil {
			next.index = index
		}
	}
	return next, nil
}

func (p Path) hasWildcard() bool {
	for _, step := range p {
		if step.every {
			return true
		}
	}
	return false
}
