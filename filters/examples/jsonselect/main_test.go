package main

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func TestSelect(t *testing.T) {
	for _, test := range []struct {
		condition, body string
		kept            bool
	}{
		{`"equals": "EU"`, `{"a": "E\u0055"}`, true},
		{`"equals": "EU"`, `{"a": "US"}`, false},
		{`"equals": "1"`, `{"a": 1}`, false},
		{`"equals": 1`, `{"a": 1.0}`, true},
		{`"equals": 9007199254740992`, `{"a": 9007199254740993}`, false},
		{`"equals": null`, `{"a": null}`, true},
		{`"equals": null`, `{}`, false},
		{`"one_of": ["EU", true]`, `{"a": true}`, true},
		{`"exists": true`, `{"a": null}`, true},
		{`"exists": false`, `{"a": 0}`, false},
	} {
		filter, err := sdk.Start(`{"path": "a", ` + test.condition + `}`)
		if err != nil {
			t.Fatal(err)
		}
		m := sdk.NewMessage(test.body)
		if err := filter(m); err != nil || (len(m.Results()) == 1) != test.kept {
			t.Errorf("%+v: got %d messages and error %v", test, len(m.Results()), err)
		}
	}
}
