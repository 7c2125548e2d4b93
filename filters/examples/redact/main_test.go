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
	}
}

func TestOtherBytesStay(t *testing.T) {
	try.Bodies(t, `{"paths": ["a", "b"], "with": 0}`, try.Body, map[string]string{
		"\uFEFF" + `{"a": 1, "b": 2}`:                  "\uFEFF" + `{"a": 0, "b": 0}`,
		"\uFEFF" + `{"a": 1`:                           "error: not valid JSON",
		`{"\u0061": 1, "n": 9007199254740993, "a": 2}`: `{"\u0061": 0, "n": 9007199254740993, "a": 0}`,
	})
}

func TestAnotherSpellingHidesNothing(t *testing.T) {
	const paths = `{"paths": ["card.pin", "phones.*", "keys.*.secret"], `
	for body, want := range map[string][2]string{
		`{"c\u0061rd":{"\u0070in":1}}`:                 {`{"c\u0061rd":{"\u0070in":0}}`, `{"c\u0061rd":{}}`},
		`{"card":{"pin":1,"pin":1},"card":{"pin":1}}`:  {`{"card":{"pin":0,"pin":0},"card":{"pin":0}}`, `{"card":{},"card":{}}`},
		`{"Card":{"PIN":1,"pine":2}}`:                  {`{"Card":{"PIN":0,"pine":2}}`, `{"Card":{"pine":2}}`},
		`[{"card":[[{"pin":1}],{"pin":1},2]}]`:         {`[{"card":[[{"pin":0}],{"pin":0},2]}]`, `[{"card":[[{}],{},2]}]`},
		`{"phones":1,"keys":{"secret":1,"n":2}}`:       {`{"phones":0,"keys":{"secret":0,"n":2}}`, `{"keys":{"n":2}}`},
		`{"phones":{"a":1},"keys":{"a":{"secret":1}}}`: {`{"phones":{"a":0},"keys":{"a":{"secret":0}}}`, `{"phones":{},"keys":{"a":{}}}`},
		`{"pin":2,"other":{"card":{"pin":2}}}`:         {`{"pin":2,"other":{"card":{"pin":2}}}`, `{"pin":2,"other":{"card":{"pin":2}}}`},
	} {
		try.Check(t, paths+`"with": 0}`, sdk.NewMessage(body), try.Body, want[0])
		try.Check(t, paths+`"remove": true}`, sdk.NewMessage(body), try.Body, want[1])
	}
}

func TestWhatCannotBeReadFails(t *testing.T) {
	encoded := sdk.NewMessage(`{}`)
	encoded.SetContentEncoding("br")
	for _, config := range []string{`{"paths": ["a"]}`, `{"paths": ["a"], "remove": true}`} {
		try.Bodies(t, config, try.Body, map[string]string{
			``:                   "error: not valid JSON",
			`a=1`:                "error: not valid JSON",
			`<a>1</a>`:           "error: not valid JSON",
			`{'a':1}`:            "error: not valid JSON",
			`{} {"a":1}`:         "error: not valid JSON",
			"{}\x00{\"a\":1}":    "error: not valid JSON",
			`{/*"a":1*/}`:        "error: not valid JSON",
			"\uFEFF\uFEFF{}":     "error: not valid JSON",
			"\xff\xfe{\x00}\x00": "error: UTF-16",
			"\x00{\x00}":         "error: UTF-16",
			`"{\"a\":1}"`:        "error: a JSON string",
			`4111111111111111`:   "error: a JSON string, number",
		})
		try.Check(t, config, encoded, try.Body, `error: content encoding "br"`)
		try.Check(t, config, try.Message(`{"map":{"a":1}}`, sdk.KindMap, ""), try.Body, "error: JMS map")
	}
}
