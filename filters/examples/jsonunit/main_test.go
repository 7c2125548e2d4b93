package main

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/try"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func TestUnit(t *testing.T) {
	try.Bodies(t, `{"path": "customer.id"}`, (*sdk.Message).Unit, map[string]string{
		`{"customer": {"id": "c\u00342"}}`:                  "c42",
		"\uFEFF" + `{"customer": {"id": 9007199254740993}}`: "9007199254740993",
		`{"customer": {"id": {}}}`:                          "error: not a number",
		`{"customer": {}}`:                                  "error: nothing at",
		``:                                                  "error: not valid JSON",
	})
}

func TestBadConfig(t *testing.T) {
	try.Refused(t, map[string]string{`{}`: `needs a "path"`, `{"path": "a[0]"}`: "items.0.sku"})
}
