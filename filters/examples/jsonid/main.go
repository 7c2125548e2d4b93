// Jsonid is a filter that takes a message's ID from its JSON body.
//
//	config = { path = "order.id" }
//
// A message fails unless it has a number or a non-empty string at the path.
package main

import (
	"errors"
	"fmt"

	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

type config struct {
	Path string `json:"path"`
}

func init() { sdk.RegisterWithConfig(start) }
func main() {}

func start(c config) (sdk.Filter, error) {
	if c.Path == "" {
		return nil, errors.New(`config needs a "path", such as "order.id"`)
	}
	if err := sdk.CheckReadPath(c.Path); err != nil {
		return nil, err
	}
	return func(m *sdk.Message) error {
		id, err := m.JSON(c.Path)
		switch {
		case err != nil:
			return err
		case !id.Exists():
			return fmt.Errorf("the body has nothing at %q", c.Path)
		case id == `""` || !id.IsString() && !id.IsNumber():
			return fmt.Errorf("the value at %q is not a number or a non-empty string", c.Path)
		}
		m.SetID(id.Text())
		return nil
	}, nil
}
