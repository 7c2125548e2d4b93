// Xmlid is a filter that takes a message's ID from its XML body.
//
//	config = { path = "Envelope/Body/order/id" }
//	config = { path = "//order/@id" }
//
// A message fails unless its body is well-formed, and the path leads to one
// value that is not empty. White space around the value is left out.
package main

import (
	"errors"
	"fmt"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/xmlread"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

type config struct {
	Path     string `json:"path"`
	Encoding string `json:"encoding"`
}

func init() { sdk.RegisterWithConfig(start) }
func main() {}

func start(c config) (sdk.Filter, error) {
	if c.Path == "" {
		return nil, errors.New(`config needs a "path", such as "order/id" or "order/@id"`)
	}
	path, err := xmlread.ParsePath(c.Path)
	if err != nil {
		return nil, err
	}
	return func(m *sdk.Message) error {
		found := finder{path: path, spelt: c.Path}
		if err := xmlread.Read(m, c.Encoding, &found); err != nil {
			return err
		}
		if found.id == "" {
			return fmt.Errorf("the body has nothing at %q", c.Path)
		}
		m.SetID(found.id)
		return nil
	}, xmlread.CheckEncoding(c.Encoding)
}

type finder struct {
	path  xmlread.Path
	spelt string

	within bool // a matching element is open
	text   []byte
	id     string
}

func (f *finder) Start(open []string, attributes []xmlread.Attribute) error {
	switch {
	case f.within:
		return fmt.Errorf("the element at %q has elements within it", f.spelt)
	case !f.path.MatchesElement(open):
	case !f.path.NamesAttribute():
		f.within, f.text = true, f.text[:0]
	default:
		for _, attribute := range attributes {
			if !f.path.MatchesAttribute(attribute) {
				continue
			}
			if err := f.accept(attribute.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *finder) Text(text string) {
	if f.within {
		f.text = append(f.text, text...)
	}
}

func (f *finder) End() error {
	if !f.within {
		return nil
	}
	f.within = false
	return f.accept(string(f.text))
}

// accept does not settle for the first of several values: with a wrong ID, a
// new message can be taken for a repeat.
func (f *finder) accept(value string) error {
	switch value = xmlread.Trim(value); {
	case value == "":
		return fmt.Errorf("the value at %q is empty", f.spelt)
	case f.id != "" && f.id != value:
		return fmt.Errorf("the body has different values at %q", f.spelt)
	}
	f.id = value
	return nil
}
