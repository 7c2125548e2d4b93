package main

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/try"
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
		{`"equals": 9007199254740992`, `{"a": 9007199254740993.0}`, false},
		{`"equals": 9007199254740993`, `{"a": 9.007199254740993E+15}`, true},
		{`"equals": 0.015`, `{"a": 150e-4}`, true},
		{`"equals": 0`, `{"a": -0}`, true},
		{`"equals": 0`, `{"a": 1e-999}`, false},
		{`"equals": 1`, `{"a": -1}`, false},
		{`"equals": 1`, `{"a": 10}`, false},
		{`"equals": 1`, "\uFEFF" + `{"a": 1}`, true},
		{`"equals": 1`, "\uFEFF" + `{"a": 2}`, false},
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

func TestWhatIsNotUnderstoodIsNotDropped(t *testing.T) {
	const config = `{"path": "a", "equals": "Zürich"}`
	try.Check(t, config, sdk.NewMessage("{\"a\": \"Z\xfcrich\"}"), try.Body, "error: not UTF-8")
	try.Check(t, config, try.Message(`{"map":{"a":"Zürich"}}`, sdk.KindMap, ""), try.Body, "error: JMS map")
}
