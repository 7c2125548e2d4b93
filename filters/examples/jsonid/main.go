// Jsonid is a filter that takes a message's ID from its JSON body.
//
//	config = { path = "order.id" }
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
		id, err := body.Key(m, c.Path)
		if err == nil {
			m.SetID(id)
		}
		return err
	}, body.CheckPath(c.Path, "order.id")
}
