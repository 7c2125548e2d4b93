package wasm

import (
	"bytes"
	"encoding/json"
	"math"
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/jsonpath"
)

// FuzzJSON holds that the quick way to a value gives what jsonpath gives, which
// is what a filter's own tests run, and that every edit leaves valid JSON.
func FuzzJSON(f *testing.F) {
	for _, doc := range []string{
		` {"a": {"b": [1, {"c": "x\"}"}], "0": null}, "\u0061": {"d": true}} `, `[[0, 1e9], {"a": {}}]`, `"a"`, `{"a":{"b":`,
	} {
		for _, path := range []string{"a", "a.b.1.c", "a.d", "a.0", "0.01", "1.a.z", "*.*", "a.b.-1", "@pretty", "18446744073709551616", ""} {
			f.Add([]byte(doc), []byte(path))
		}
	}
	f.Fuzz(func(t *testing.T, doc, path []byte) {
		quick := findQuickly(doc, path)
		if message.ValidJSON(doc) != json.Valid(doc) || quick != nil && !json.Valid(quick) {
			t.Fatal("encoding/json disagrees about what is valid")
		}
		steps, err := prepareJSON(doc, path)
		if err != nil {
			return
		}
		if slow, _ := steps.Get(doc); quick != nil && !bytes.Equal(quick, slow) {
			t.Fatalf("gjson finds %s, and jsonpath %s", quick, slow)
		}
		for operation := range jsonpath.Redact + 1 {
			if edited, _ := steps.Edit(doc, operation, []byte("7"), 1<<20); edited != nil && !json.Valid(edited) {
				t.Fatalf("operation %d leaves %s", operation, edited)
			}
		}
		checkRedaction(t, steps, doc)
	})
}

// checkRedaction holds that redacting leaves nothing for the plain path to find.
func checkRedaction(t *testing.T, steps jsonpath.Path, doc []byte) {
	edit := func(doc []byte, operation jsonpath.Operation, value string) []byte {
		if edited, _ := steps.Edit(doc, operation, []byte(value), math.MaxInt); edited != nil {
			return edited
		}
		return doc
	}
	if _, err := steps.Edit(doc, jsonpath.Redact, nil, math.MaxInt); err != nil {
		return
	}
	if masked := edit(doc, jsonpath.Redact, "7"); !bytes.Equal(edit(masked, jsonpath.Replace, "7"), masked) {
		t.Fatalf("masking leaves a match in %s", masked)
	}
	if removed := edit(doc, jsonpath.Redact, ""); !json.Valid(removed) {
		t.Fatalf("removing leaves %s", removed)
	}
}
