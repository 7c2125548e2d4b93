// Package try runs the registered filter for the examples' tests.
package try

import (
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/wasm/sdk"
)

// Check runs the filter on m. It must fail with the cause if want is "error: cause",
// and otherwise want is what show makes of each result, joined by spaces.
func Check(t *testing.T, config string, m *sdk.Message, show func(*sdk.Message) string, want string) {
	t.Helper()
	filter, err := sdk.Start(config)
	if err != nil {
		t.Fatalf("%s: %v", config, err)
	}
	before := Body(m)
	if err := filter(m); err != nil {
		if cause, fails := strings.CutPrefix(want, "error: "); !fails || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s on %.200q: got error %q, want %.200s", config, before, err, want)
		}
		return
	}
	var shown []string
	for _, result := range m.Results() {
		shown = append(shown, show(result))
	}
	if got := strings.Join(shown, " "); got != want {
		t.Errorf("%s on %.200q:\ngot  %.400s\nwant %.400s", config, before, got, want)
	}
}

// Bodies is [Check] for each of some bodies.
func Bodies(t *testing.T, config string, show func(*sdk.Message) string, wants map[string]string) {
	t.Helper()
	for body, want := range wants {
		Check(t, config, sdk.NewMessage(body), show, want)
	}
}

// Refused checks that each config stops the start, with its cause.
func Refused(t *testing.T, causes map[string]string) {
	t.Helper()
	for config, cause := range causes {
		if _, err := sdk.Start(config); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got error %v, want one that says %s", config, err, cause)
		}
	}
}

// Message makes a message of a kind and a content type.
func Message(body string, kind sdk.Kind, contentType string) *sdk.Message {
	m := sdk.NewMessage(body)
	m.SetKind(kind)
	m.SetContentType(contentType)
	return m
}

// Body shows a message by its body.
func Body(m *sdk.Message) string { return string(m.Body()) }
