// Jsonunit is a filter that takes a message's unit from its JSON body.
//
//	config = { path = "customer.id" }
//
// A message fails unless it has a number or a non-empty string at the path.
package main

import (
	"github.com/wasmrouter/wasmrouter/filters/examples/internal/body"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

type config struct {
	Path string `json:"path"`
}

func init() { sdk.RegisterWithConfig(start) }
func main() {}

func start(c config) (sdk.Filter, error) {
	return func(m *sdk.Message) error {
		unit, err := body.Key(m, c.Path)
		if err == nil {
			m.SetUnit(unit)
		}
		return err
	}, body.CheckPath(c.Path, "customer.id")
}
