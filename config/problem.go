package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/wasmrouter/wasmrouter/internal/terminal"
)

// Problem is one thing wrong with a config.
type Problem struct {
	Range   hcl.Range
	Summary string
	// Suggestion says what to do about it.
	Suggestion string

	line sourceLine
}

// Problem describes something wrong at a place in the config, for checks that
// this package cannot make itself.
func (c *Config) Problem(at hcl.Range, summary, suggestion string) Problem {
	return Problem{Range: at, Summary: summary, Suggestion: suggestion, line: c.sources.line(at, false)}
}

func (p Problem) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s:%d: %s\n", terminal.Line(where(p.Range)), p.Range.Start.Column, terminal.Line(p.Summary))
	if p.line.text != "" {
		number := fmt.Sprint(p.Range.Start.Line)
		fmt.Fprintf(&out, "  %s | %s\n", number, p.line.text)
		fmt.Fprintf(&out, "  %*s | %s\n", len(number), "", p.line.pointer)
	}
	for line := range strings.SplitSeq(p.Suggestion, "\n") {
		fmt.Fprintf(&out, "  %s\n", terminal.Line(line))
	}
	return out.String()
}

func where(at hcl.Range) string { return fmt.Sprintf("%s:%d", at.Filename, at.Start.Line) }

// Problems is all that is wrong with a config.
type Problems []Problem

// maxShown keeps a file that is no config at all from filling the screen.
const maxShown = 200

// Error lists the problems in the order of the source.
func (p Problems) Error() string {
	sorted := slices.SortedStableFunc(slices.Values(p), func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Range.Filename, b.Range.Filename), cmp.Compare(a.Range.Start.Byte, b.Range.Start.Byte))
	})
	// Those from other packages come once for each item of a for_each.
	seen := map[Problem]bool{}
	sorted = slices.DeleteFunc(sorted, func(problem Problem) (repeated bool) {
		repeated, seen[problem] = seen[problem], true
		return repeated
	})
	var out strings.Builder
	switch {
	case len(sorted) == 1:
		out.WriteString("the config has a problem\n")
	case len(sorted) > maxShown:
		fmt.Fprintf(&out, "the config has more problems than these %d\n", maxShown)
	default:
		fmt.Fprintf(&out, "the config has %d problems\n", len(sorted))
	}
	for _, problem := range sorted[:min(len(sorted), maxShown)] {
		out.WriteString("\n" + problem.String())
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// OrNil is the problems as an error, which is nil if there are none.
func (p Problems) OrNil() error {
	if len(p) == 0 {
		return nil
	}
	return p
}
