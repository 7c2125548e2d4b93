package main

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func TestID(t *testing.T) {
	filter, err := sdk.Start(`{"path": "order.id"}`)
	if err != nil {
		t.Fatal(err)
	}
	for body, want := range map[string]string{
		`{"order": {"id": "a\u002d1"}}`:       "a-1",
		`{"order": {"id": 9007199254740993}}`: "9007199254740993",
		// These fail.
		`{"order": {"id": ""}}`:   "",
		`{"order": {"id": null}}`: "",
		`{"order": {}}`:           "",
		`<order/>`:                "",
	} {
		m := sdk.NewMessage(body)
		if err := filter(m); m.ID() != want || (err != nil) != (want == "") {
			t.Errorf("%s: got ID %q and error %v", body, m.ID(), err)
		}
	}
}
