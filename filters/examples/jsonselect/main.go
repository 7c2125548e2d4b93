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
	"strconv"
	"strings"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/body"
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
	if err := body.CheckPath(c.Path, "order.region"); err != nil {
		return nil, err
	}
	keep, err := c.condition()
	if err != nil {
		return nil, err
	}
	return func(m *sdk.Message) error {
		value, err := body.JSON(m, c.Path)
		if err != nil || keep(value) {
			return err
		}
		if err := checkUnderstood(m, value); err != nil {
			return err
		}
		m.Drop()
		return nil
	}, nil
}

// checkUnderstood guards a drop, which cannot be undone. A path is read only as
// far as its value, which in JSON lines would let one line decide for all.
func checkUnderstood(m *sdk.Message, value sdk.JSON) error {
	if err := body.CheckPlain(m); err != nil || !value.Exists() { // finding nothing checked it all
		return err
	}
	if _, err := body.Text(value); err != nil {
		return err
	}
	_, err := body.JSON(m, "")
	return err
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
	case a == b:
		return true
	case a.IsString() && b.IsString():
		return a.Text() == b.Text()
	case a.IsNumber() && b.IsNumber():
		return decimalOf(a) == decimalOf(b)
	}
	return false
}

// decimal is a number in one exact spelling. As floats, long IDs that differ could be equal.
type decimal struct {
	negative bool
	digits   string // with no zero at either end
	exponent int64
}

func decimalOf(number sdk.JSON) decimal {
	text, negative := strings.CutPrefix(strings.ToLower(string(number)), "-")
	text, power, _ := strings.Cut(text, "e")
	whole, fraction, _ := strings.Cut(text, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(padded, "0")
	if digits == "" {
		return decimal{}
	}
	var exponent int64
	if power != "" {
		exponent, _ = strconv.ParseInt(power, 10, 62) // one out of range is still far from any in a config
	}
	return decimal{negative, digits, exponent + int64(len(padded)-len(digits)-len(fraction))}
}
