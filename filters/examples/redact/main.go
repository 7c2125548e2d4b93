// Redact is a filter that hides values in a JSON body.
//
//	config = { paths = ["customer.ssn", "cards.*.number"] }
//
// Each value becomes "[redacted]", or the JSON value given as "with". With
// remove = true it is taken out instead. A body that is not a JSON object or
// array fails, so that nothing passes unread.
package main

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/body"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

type config struct {
	Paths  []string        `json:"paths"`
	With   json.RawMessage `json:"with"`
	Remove bool            `json:"remove"`
}

func init() { sdk.RegisterWithConfig(start) }
func main() {}

func start(c config) (sdk.Filter, error) {
	if len(c.Paths) == 0 || slices.Contains(c.Paths, "") {
		return nil, errors.New(`config needs "paths" that are not empty, such as ["customer.ssn"]`)
	}
	for _, path := range c.Paths {
		if err := sdk.CheckEditPath(path); err != nil {
			return nil, err
		}
	}
	mask := sdk.JSON(`"[redacted]"`)
	if c.With != nil {
		if c.Remove {
			return nil, errors.New(`config has "with" or "remove", not both`)
		}
		mask = sdk.JSON(c.With)
	}
	if c.Remove {
		mask = ""
	}
	hideAll := func(m *sdk.Message) error {
		for _, path := range c.Paths {
			if err := m.RedactJSON(path, mask); err != nil {
				return err
			}
		}
		return nil
	}
	return func(m *sdk.Message) error {
		if err := body.CheckPlain(m); err != nil {
			return err
		}
		err := hideAll(m)
		if err != nil && body.CutMark(m) { // only now, since looking copies the body
			err = hideAll(m)
			m.SetBody(append([]byte(body.ByteOrderMark), m.Body()...))
		}
		return body.Explain(m, err)
	}, nil
}
