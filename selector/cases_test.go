package selector_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/jsonl"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/selector"
)

// recordedCase is a line of testdata/cases.jsonl. The answers are those of
// Apache ActiveMQ's selector engine over testdata/messages.jsonl, kept where it
// follows the JMS specification.
type recordedCase struct {
	Selector string
	Matches  []string
	Invalid  bool
}

func recorded(t testing.TB) (cases []recordedCase, messages []*message.Message) {
	t.Helper()
	read := func(name string) string {
		content, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	for line := range strings.Lines(read("cases.jsonl")) {
		var c recordedCase
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	for line, err := range jsonl.Lines(strings.NewReader(read("messages.jsonl"))) {
		if err != nil {
			t.Fatal(err)
		}
		messages = append(messages, line.Message)
	}
	if len(cases) != 967 || len(messages) != 40 {
		t.Fatalf("read %d cases and %d messages", len(cases), len(messages))
	}
	return cases, messages
}

func TestAgreesWithActiveMQ(t *testing.T) {
	cases, messages := recorded(t)
	for _, c := range cases {
		parsed, err := selector.Parse(c.Selector)
		if (err != nil) != c.Invalid {
			t.Errorf("%s: error %v, want invalid = %v", c.Selector, err, c.Invalid)
		}
		if err != nil {
			continue
		}
		// Two at once, for the race detector.
		var both sync.WaitGroup
		for range 2 {
			both.Go(func() {
				var got []string
				for _, m := range messages {
					if parsed.Matches(m) {
						got = append(got, m.ID)
					}
				}
				if !slices.Equal(got, c.Matches) {
					t.Errorf("%s:\n got %v\nwant %v", c.Selector, got, c.Matches)
				}
			})
		}
		both.Wait()
	}
}
