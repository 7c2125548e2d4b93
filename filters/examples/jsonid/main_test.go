package main

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/filters/examples/internal/try"
	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

func TestID(t *testing.T) {
	try.Bodies(t, `{"path": "order.id"}`, (*sdk.Message).ID, map[string]string{
		`{"order": {"id": "a\u002d1"}}`:           "a-1",
		`{"order": {"id": 9007199254740993}}`:     "9007199254740993",
		`{"order": {"id": "\ud83d\ude00\uFFFD"}}`: "😀\uFFFD",
		"\uFEFF" + `{"order": {"id": 7}}`:         "7",
		`{"order": {"id": "\ud800"}}`:             "error: surrogate",
		`{"order": {"id": "\\ufffd\ud800"}}`:      "error: surrogate",
		"{\"order\": {\"id\": \"\\/\xe9\"}}":      "error: not UTF-8",
		"\xff\xfe{\x00}\x00":                      "error: UTF-16",
		`{"order": {"id": ""}}`:                   "error: non-empty string",
		`{"order": {"id": null}}`:                 "error: non-empty string",
		`{"order": {}}`:                           "error: nothing at",
		`<order/>`:                                "error: not valid JSON",
	})
}
