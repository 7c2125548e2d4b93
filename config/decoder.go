package config

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// decoder gathers a config and its problems.
type decoder struct {
	config *Config
	// destinations are the destination blocks, and modules the files of filters, by name.
	destinations  map[string]*Place
	modules       map[string]module
	variableNames []string
	spellings     spellings
	// words and spent count toward mostWords and the budget.
	words, spent int

	problems Problems
	// reported keeps a block with for_each from having its problems once for each item.
	reported map[finding]bool
	// incomplete says that a file did not parse. What seems to be missing may then be there.
	incomplete bool
	// gaveUp says that a limit is passed, after which nothing more is worked out or reported.
	gaveUp bool
}

type finding struct {
	at                  hcl.Range
	summary, suggestion string
}

func (d *decoder) problem(at hcl.Range, summary, suggestion string) {
	d.report(finding{at, summary, suggestion}, false)
}

// report records a problem. hideValue treats whatever follows its range as a secret.
func (d *decoder) report(found finding, hideValue bool) {
	if d.gaveUp || d.reported[found] {
		return
	}
	d.reported[found] = true
	d.problems = append(d.problems, Problem{Range: found.at, Summary: found.summary, Suggestion: found.suggestion, line: d.config.sources.line(found.at, hideValue)})
	d.gaveUp = len(d.problems) > maxShown
}

func (d *decoder) giveUp(at hcl.Range, summary, suggestion string) {
	d.problem(at, summary, suggestion)
	d.gaveUp, d.incomplete = true, true
}

// diagnose records HCL's own errors.
func (d *decoder) diagnose(diagnostics hcl.Diagnostics) {
	for _, diagnostic := range diagnostics[:min(len(diagnostics), maxShown+1)] {
		found := finding{*diagnostic.Subject, diagnostic.Summary, diagnostic.Detail}
		if d.gaveUp || d.reported[found] {
			continue
		}
		summary, suggestion := d.reword(diagnostic)
		d.problem(found.at, summary, suggestion)
		d.reported[found] = true
	}
}

func (d *decoder) reword(diagnostic *hcl.Diagnostic) (summary, suggestion string) {
	at := *diagnostic.Subject
	line, word := d.config.sources.line(at, false), strings.ToLower(string(at.SliceBytes(d.config.sources[at.Filename])))
	call, isCall := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](diagnostic)
	switch {
	case isCall && slices.Contains([]string{"env", "file"}, call.CalledFunctionName()): // they name where a secret is, not what
	case line.secret: // HCL quotes what it did not understand
		return diagnostic.Summary, `Put a secret in double quotes, with \" for ", \\ for \, $${ for ${ and %%{ for %{. Better, read it with env("NAME") or file("PATH").`
	case diagnostic.Summary != "Unknown variable":
	case word == "true" || word == "false":
		return "Upper case in " + word, "Write it as " + word + "."
	case !strings.Contains(line.text, "${"):
		return "Text without quotes", "Put the text in double quotes. A variable is written var.NAME."
	}
	return diagnostic.Summary, diagnostic.Detail
}
