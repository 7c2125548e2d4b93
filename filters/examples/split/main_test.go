package main

import (
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/try"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func TestArray(t *testing.T) {
	try.Bodies(t, `{}`, try.Body, map[string]string{
		` [ {"a":[1,{}]} , "x,]\"\\", 9007199254740993,null, [] ] `: `{"a":[1,{}]} "x,]\"\\" 9007199254740993 null []`,
		"\uFEFF[1]":     "1",
		`[1,2`:          "error: not valid JSON",
		"[1]\n[2]":      "error: lines = true",
		`{"items":[1]}`: `error: by "path"`,
		"[\"\xe9\"]":    "error: not UTF-8",
		"[" + strings.Repeat("1,", mostItems) + "1]": "error: more than 1000000 items",
	})
	try.Bodies(t, `{"path": "a.items"}`, try.Body, map[string]string{
		`{"a":{"items":[1,2]},"b":[3]}`:   "1 2",
		`{"a":{"items":[1],"items":[2]}}`: "error: more than once",
		`{"a":{"items":null}}`:            "error: not an array",
		`{"a":{}}`:                        "error: nothing at",
	})
	try.Check(t, `{}`, try.Message(`[{"int":1}]`, sdk.KindStream, ""), try.Body, "error: JMS map or stream")
}

func TestLines(t *testing.T) {
	try.Bodies(t, `{"lines": true}`, try.Body, map[string]string{
		"\uFEFF{\"a\":1}\r\n\r\n [2]\n3": `{"a":1} [2] 3`,
		"1\n\n{\"a\":\n":                 "error: line 3",
	})
}

func TestEmpty(t *testing.T) {
	before := sdk.Counted("empty_batches")
	try.Check(t, `{}`, sdk.NewMessage(`[ ]`), try.Body, "")
	try.Check(t, `{"lines": true}`, sdk.NewMessage("\n"), try.Body, "")
	try.Check(t, `{"on_empty": "fail"}`, sdk.NewMessage(`[]`), try.Body, "error: empty")
	if counted := sdk.Counted("empty_batches") - before; counted != 2 {
		t.Errorf("counted %d empty batches, want 2", counted)
	}
}

func TestHeaders(t *testing.T) {
	show := func(m *sdk.Message) string { return m.ID() + "|" + m.Unit() + "|" + m.ContentType() }
	m := try.Message("1\n1", sdk.KindText, "application/x-ndjson")
	m.SetID("b")
	m.SetUnit("u")
	try.Check(t, `{"lines": true}`, m, show, "b-1-83dcefb7|u|application/json b-2-83dcefb7|u|application/json")
	try.Check(t, `{}`, try.Message("[{}]", sdk.KindText, "application/cloudevents-batch+json"), show, "||application/cloudevents+json")
}

func TestBadConfig(t *testing.T) {
	try.Refused(t, map[string]string{
		`{"path": "a", "lines": true}`: "not both", `{"on_empty": "keep"}`: `"drop" or "fail"`, `{"path": "a.*"}`: `cannot have a "*"`,
	})
}
