package main

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/try"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func TestRedact(t *testing.T) {
	const body = `{"ssn":"1","cards":[{"n":"2"},{"n":"3","x":4}]}`
	for option, want := range map[string]string{
		``:                 `{"ssn":"[redacted]","cards":[{"n":"[redacted]"},{"n":"[redacted]","x":4}]}`,
		`, "with": null`:   `{"ssn":null,"cards":[{"n":null},{"n":null,"x":4}]}`,
		`, "remove": true`: `{"cards":[{},{"x":4}]}`,
	} {
		filter, err := sdk.Start(`{"paths": ["ssn", "cards.*.n", "absent"]` + option + `}`)
		if err != nil {
			t.Fatal(err)
		}
		m := sdk.NewMessage(body)
		if err := filter(m); err != nil || string(m.Body()) != want {
			t.Errorf("got %s and error %v, want %s", m.Body(), err, want)
		}
		jmsMap := sdk.NewMessage(`{"map":{"ssn":"1"}}`)
		jmsMap.SetKind(sdk.KindMap)
		if filter(sdk.NewMessage(`ssn=1`)) == nil || filter(jmsMap) == nil {
			t.Error("a body that is not JSON passed unread")
		}
	}
}

func TestOtherBytesStay(t *testing.T) {
	try.Bodies(t, `{"paths": ["a", "b"], "with": 0}`, try.Body, map[string]string{
		"\uFEFF" + `{"a": 1, "b": 2}`:                  "\uFEFF" + `{"a": 0, "b": 0}`,
		"\uFEFF" + `{"a": 1`:                           "error: not valid JSON",
		`{"\u0061": 1, "n": 9007199254740993, "a": 2}`: `{"\u0061": 0, "n": 9007199254740993, "a": 0}`,
	})
}
