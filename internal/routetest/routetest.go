// Package routetest runs a config's test blocks.
package routetest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/compress"
	"github.com/wasmrouter/wasmrouter/internal/jsonl"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// mostDifferences keeps one missing message from hiding behind all that it shifts.
const mostDifferences = 10

// Run returns how the route's output differs from what the test expects.
func Run(test *config.Test, preview func(*message.Message) []router.Outcome) (differences []string) {
	inputs, err := read(test.Input)
	if err != nil {
		return []string{"input: " + err.Error()}
	}
	arrived := map[string][]*message.Message{}
	var failures []string
	for _, input := range inputs {
		failure := ""
		for _, outcome := range preview(input.Message) {
			if outcome.Failure != "" {
				failure = fmt.Sprintf("input %d failed: %s", input.Number, outcome.Failure)
			} else {
				arrived[outcome.Destination] = append(arrived[outcome.Destination], outcome.Message)
			}
		}
		if failure != "" {
			failures = append(failures, failure)
		}
	}
	if len(failures) != test.Failures {
		differences = append([]string{fmt.Sprintf("%d failed, and %d should", len(failures), test.Failures)}, failures...)
	}

	for _, to := range test.Route.To {
		expected, err := read(test.Expected[to.Name])
		got := arrived[to.Name]
		switch {
		case err != nil:
			differences = append(differences, fmt.Sprintf("expect %q: %v", to.Name, err))
		case len(got) != len(expected):
			differences = append(differences, fmt.Sprintf("%s got %d, and should get %d", to.Name, len(got), len(expected)))
		}
		for i := range min(len(got), len(expected)) {
			for _, difference := range compare(got[i], expected[i]) {
				differences = append(differences, fmt.Sprintf("%s, message %d: %s", to.Name, i+1, difference))
			}
		}
	}
	return differences[:min(len(differences), mostDifferences)]
}

func read(messages config.Messages) (lines []jsonl.Line, err error) {
	var input io.Reader = bytes.NewReader(messages.Lines)
	if messages.File != "" {
		file, err := os.Open(messages.File)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	for line, err := range jsonl.Lines(input) {
		if err != nil {
			return nil, err
		}
		line.Text = slices.Clone(line.Text)
		lines = append(lines, line)
	}
	return lines, nil
}

// compare looks only at the fields that the expected line has. A null there means absent.
func compare(got *message.Message, expected jsonl.Line) (differences []string) {
	gotForm, wantForm := headersJSON(got), headersJSON(expected.Message)
	gjson.ParseBytes(expected.Text).ForEach(func(field, _ gjson.Result) bool {
		differ := func(what string, got, want any) {
			differences = append(differences, fmt.Sprintf("%s is %.200s, and should be %.200s", what, got, want))
		}
		switch field.Str {
		case "body", "body_base64":
			plain, _ := compress.Inflate(got, router.DefaultMaxMessageSize) // a damaged body is compared as it is
			if body := cmp.Or(plain, got).Body; !sameBody(body, expected.Message.Body) {
				differ("the body", body, expected.Message.Body)
			}
		case "kind":
			if got.Kind != expected.Message.Kind {
				differ("kind", got.Kind, expected.Message.Kind)
			}
		case "properties":
			for _, want := range expected.Message.Properties {
				if value, _ := got.Properties.Get(want.Name); !value.Equal(want.Value) {
					differ("the property "+want.Name, value.AppendJSON(nil), want.Value.AppendJSON(nil))
				}
			}
		default:
			if is, should := gjson.GetBytes(gotForm, field.Str), gjson.GetBytes(wantForm, field.Str); is.Raw != should.Raw {
				differ(field.Str, orAbsent(is), orAbsent(should))
			}
		}
		return true
	})
	return differences
}

func headersJSON(m *message.Message) []byte {
	headers := *m
	headers.Body = nil
	return headers.AppendJSON(nil)
}

func orAbsent(field gjson.Result) string {
	if !field.Exists() {
		return "absent"
	}
	return field.Raw
}

// sameBody looks past the spacing and key order of JSON, which jsonencode does not keep.
func sameBody(a, b []byte) bool {
	if same := bytes.Equal(a, b); same || !json.Valid(a) || !json.Valid(b) {
		return same
	}
	var documents [2]any
	for i, body := range [][]byte{a, b} {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		_ = decoder.Decode(&documents[i]) // it is valid
	}
	return reflect.DeepEqual(documents[0], documents[1])
}
