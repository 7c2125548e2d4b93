// Jsonselect is a filter that keeps messages by what their JSON body holds, and
// drops the others.
//
//	config = { path = "order.region", equals = "EU" }
//	config = { path = "order.region", one_of = ["EU", "UK"] }
//	config = { path = "order.coupon", exists = true }
//
// A body that is not JSON fails, and is not dropped.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

type config struct {
	Path   string            `json:"path"`
	Equals json.RawMessage   `json:"equals"`
	OneOf  []json.RawMessage `json:"one_of"`
	Exists *bool             `json:"exists"`
}

func init() { sdk.RegisterWithConfig(start) }
func main() {}

func start(c config) (sdk.Filter, error) {
	if c.Path == "" {
		return nil, errors.New(`config needs a "path", such as "order.region"`)
	}
	if err := sdk.CheckReadPath(c.Path); err != nil {
		return nil, err
	}
	keep, err := c.condition()
	if err != nil {
		return nil, err
	}
	return func(m *sdk.Message) error {
		value, err := m.JSON(c.Path)
		if err == nil && !keep(value) {
			m.Drop()
		}
		return err
	}, nil
}

func (c config) condition() (func(sdk.JSON) bool, error) {
	switch {
	case c.Exists != nil && c.Equals == nil && c.OneOf == nil:
		return func(value sdk.JSON) bool { return value.Exists() == *c.Exists }, nil
	case c.Equals != nil && c.Exists == nil && c.OneOf == nil:
		return oneOf(c.Equals)
	case c.OneOf != nil && c.Exists == nil && c.Equals == nil:
		return oneOf(c.OneOf...)
	}
	return nil, errors.New(`config needs exactly one of "equals", "one_of" and "exists"`)
}

func oneOf(choices ...json.RawMessage) (func(sdk.JSON) bool, error) {
	if len(choices) == 0 {
		return nil, errors.New(`"one_of" is empty, which would drop every message`)
	}
	var wanted []sdk.JSON
	for _, choice := range choices {
		if choice[0] == '{' || choice[0] == '[' {
			return nil, fmt.Errorf("cannot compare with %s: use a string, number, boolean or null", choice)
		}
		wanted = append(wanted, sdk.JSON(choice))
	}
	return func(value sdk.JSON) bool {
		return slices.ContainsFunc(wanted, func(choice sdk.JSON) bool { return equal(choice, value) })
	}, nil
}

// equal looks past spelling: 1.0 is 1, and "\u0041" is "A".
func equal(a, b sdk.JSON) bool {
	switch {
	case a.IsString() && b.IsString():
		return a.Text() == b.Text()
	case isInteger(a) && isInteger(b): // as floats, long IDs that differ could be equal
		return a == b
	case a.IsNumber() && b.IsNumber():
		x, xFits := a.Float()
		y, yFits := b.Float()
		return xFits && yFits && x == y
	}
	return a == b
}

func isInteger(value sdk.JSON) bool {
	return value.IsNumber() && !strings.ContainsAny(string(value), ".eE")
}
