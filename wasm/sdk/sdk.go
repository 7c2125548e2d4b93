// Package sdk is for writing the router's filters in Go.
//
//	package main
//
//	import "github.com/wasmrouter/wasmrouter/wasm/sdk"
//
//	func init() { sdk.Register(filter) }
//	func main() {}
//
//	func filter(m *sdk.Message) error {
//		if m.Property("region").String() != "EU" {
//			m.Drop()
//		}
//		return nil
//	}
//
// Build it with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o filter.wasm
//
// Under plain "go test" the same code runs with no router: give the filter a
// [NewMessage], and look at what it did.
//
// The router runs several instances of a filter, starts new ones at any time,
// and may show it a message twice. So the ID, the unit and the parts of a split
// must depend only on the message and the config.
package sdk

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Filter looks at a message, and may change, drop or split it. An error fails
// the message, which the router then tries again, dead-letters or holds.
type Filter func(m *Message) error

var registered func(config []byte) (Filter, error)

// Register names the filter of a module that takes no config. Call it from
// init: the router never runs main.
func Register(filter Filter) {
	RegisterWithConfig(func(struct{}) (Filter, error) { return filter, nil })
}

// RegisterWithConfig names the function that makes the module's filter. Call it
// from init. The filter block's config is decoded into a Config by encoding/json,
// and a key that Config lacks is an error. An error stops the router's start.
func RegisterWithConfig[Config any](start func(Config) (Filter, error)) {
	registered = func(text []byte) (Filter, error) {
		var config Config
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&config); err != nil {
			return nil, explainConfigError(err)
		}
		return start(config)
	}
}

func explainConfigError(err error) error {
	var mismatch *json.UnmarshalTypeError
	if errors.As(err, &mismatch) {
		return fmt.Errorf("config: %q has a JSON %s where a %s belongs", mismatch.Field, mismatch.Value, mismatch.Type)
	}
	return errors.New("config: " + strings.TrimPrefix(err.Error(), "json: "))
}

// Start makes the registered filter from a config in JSON, as the router does.
// It is exported for tests.
func Start(config string) (Filter, error) {
	if registered == nil {
		return nil, errors.New("no filter is registered: call sdk.Register from init, not from main")
	}
	return registered([]byte(config))
}

// Level is how much a log entry matters.
type Level uint32

// The levels of the router's log.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Logf writes to the router's log, which cuts long entries and thins out floods.
func Logf(level Level, format string, args ...any) { log(level, fmt.Sprintf(format, args...)) }

// Count adds to one of the filter's counters. A name is up to 64 letters,
// digits and underscores, and a filter has up to 64 names.
func Count(name string, amount uint32) { count(name, amount) }
