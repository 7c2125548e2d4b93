// This filter drops heartbeats, takes each order's ID from its JSON body, and
// marks the large orders.
//
//	config = { large_above = 500 }
package main

import (
	"errors"

	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

type config struct {
	LargeAbove *float64 `json:"large_above"`
}

func init() { sdk.RegisterWithConfig(start) }
func main() {}

func start(c config) (sdk.Filter, error) {
	largeAbove := 100.0
	if c.LargeAbove != nil {
		largeAbove = *c.LargeAbove
	}
	return func(m *sdk.Message) error { return filter(m, largeAbove) }, nil
}

func filter(m *sdk.Message, largeAbove float64) error {
	if m.Type() == "heartbeat" {
		m.Drop()
		return nil
	}

	id, err := m.JSON("order.id")
	if err != nil {
		return err // fails the message
	}
	if !id.IsString() && !id.IsNumber() {
		return errors.New("the order has no ID")
	}
	m.SetID(id.Text())

	total, err := m.JSON("order.total")
	if amount, ok := total.Float(); ok && amount > largeAbove {
		m.SetProperty("large", sdk.Bool(true))
		sdk.Count("large_orders", 1)
	}
	return err
}
