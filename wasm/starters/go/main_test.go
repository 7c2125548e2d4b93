package main

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func TestLargeOrderIsMarked(t *testing.T) {
	filter, err := sdk.Start(`{"large_above": 200}`)
	if err != nil {
		t.Fatal(err)
	}
	m := sdk.NewMessage(`{"order": {"id": "A-1", "total": 250}}`)
	if err := filter(m); err != nil {
		t.Fatal(err)
	}
	if m.ID() != "A-1" || m.Property("large") != sdk.Bool(true) {
		t.Errorf("got ID %q, and large is %q", m.ID(), m.Property("large"))
	}
}

func TestOrderWithNoIDFails(t *testing.T) {
	if filter(sdk.NewMessage(`{"order": {}}`), 100) == nil {
		t.Error("it passed")
	}
}
