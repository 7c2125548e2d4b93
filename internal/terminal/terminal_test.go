package terminal_test

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/wasmrouter/wasmrouter/internal/terminal"
)

func TestEachWayToShowText(t *testing.T) {
	const text = "é\x1b[2J\u009b\u202e\r\x9b\t😀\n"
	var escaped strings.Builder
	_, _ = io.WriteString(terminal.Escaping(&escaped), text)
	for got, want := range map[string]string{
		escaped.String():      `é\u001b[2J\u009b\u202e\u000d\ufffd` + "\t😀\n",
		terminal.Line(text):   "é\ufffd[2J\ufffd\ufffd \ufffd 😀 ",
		terminal.Quote(text):  `"é\x1b[2J\u009b\u202e\r\x9b\t😀\n"`,
		terminal.Quote("é 😀"): "é 😀",
	} {
		if got != want {
			t.Errorf("got %q, not %q", got, want)
		}
	}
}

func TestEscapedJSONKeepsItsValueHoweverItIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.RuneFrom([]rune("\\\x7f\u0085\u202e\u2066")))).Draw(t, "text")
		encoded, _ := json.Marshal(text)
		var shown strings.Builder
		out := terminal.Escaping(&shown)
		for part := range slices.Chunk(encoded, rapid.IntRange(1, 5).Draw(t, "size")) {
			_, _ = out.Write(part)
		}
		var decoded string
		if err := json.Unmarshal([]byte(shown.String()), &decoded); err != nil || decoded != text || strings.ContainsFunc(shown.String(), terminal.Steers) {
			t.Fatalf("%q is shown as %q: %v", text, &shown, err)
		}
	})
}
