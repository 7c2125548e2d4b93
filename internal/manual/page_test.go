//go:build unix

package manual_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

// page is a Markdown file, with its examples apart from its prose.
type page struct {
	path     string // from the root
	prose    string
	examples []example
}

// example is a fenced or indented block.
type example struct {
	place    string
	language string // empty if it is indented or states none
	text     string
	// file is where the sentence before it says to save it, if it does.
	file string
}

var (
	block = regexp.MustCompile("(?m)^ *```(\\w*)\n((?s:.*?))^ *```$|^\n((?:(?:    |\t).*\n)+)")
	// saveAs matches "Save this as `FILE`:" and "Replace `FILE` with:".
	saveAs = regexp.MustCompile("(?:this\\sas\\s`(\\S+)`|Replace\\s`(\\S+)`\\swith):\\s*$")
)

func readPages(t *testing.T) (pages []page) {
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		files, _ := filepath.Glob(filepath.Join(root, pattern))
		if len(files) == 0 {
			t.Fatalf("no page is like %s", pattern)
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			check(t, err)
			pages = append(pages, parsePage(strings.TrimPrefix(file, root+"/"), string(text)))
		}
	}
	return pages
}

func parsePage(path, text string) page {
	p := page{path: path, prose: block.ReplaceAllString(text, "\n")}
	for _, at := range block.FindAllStringIndex(text, -1) {
		before, parts := text[:at[0]], block.FindStringSubmatch(text[at[0]:at[1]])
		e := example{place: fmt.Sprintf("%s:%d", path, strings.Count(before, "\n")+1), language: parts[1], text: parts[2] + parts[3]}
		if name := saveAs.FindStringSubmatch(before); name != nil {
			e.file = name[1] + name[2]
		}
		p.examples = append(p.examples, e)
	}
	return p
}

// step is a file to save, or a command with the lines that the page says it prints.
type step struct {
	example
	command string
	prints  []string
}

func (e example) isShell() bool {
	return e.language == "sh" || e.language == "console" || e.language == ""
}

func (e example) steps() (steps []step) {
	if !e.isShell() {
		return []step{{example: e}}
	}
	for line := range strings.Lines(strings.ReplaceAll(e.text, "\\\n", "")) {
		line = strings.TrimSpace(line)
		command, prompted := strings.CutPrefix(line, "$ ")
		switch {
		case line == "" || line[0] == '#':
		case e.language == "console" && !prompted && len(steps) > 0:
			steps[len(steps)-1].prints = append(steps[len(steps)-1].prints, line)
		default:
			steps = append(steps, step{example: e, command: command})
		}
	}
	return steps
}

// shows reports whether output has the lines, in order. In a line, "..." is any text.
func shows(output string, lines []string) bool {
	pattern := "(?m)"
	for _, line := range lines {
		pattern += `^ *` + strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, `.*`) + `$(?s:.*)`
	}
	return regexp.MustCompile(pattern).MatchString(output)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryKindOfExampleIsFound(t *testing.T) {
	p := parsePage("p.md", "Save this as `a.hcl`:\n\n```hcl\nx\n\n    y\n```\n\nThen:\n\n    one\n    two \\\n    more\n\n"+
		"- item\n  ```console\n  $ three\n  out\n  ```\n")
	var got []string
	for _, e := range p.examples {
		for _, s := range e.steps() {
			got = append(got, strings.Join(strings.Fields(fmt.Sprint(s.file, " ", s.command, s.prints)), " "))
		}
	}
	if got, want := strings.Join(got, "; "), "a.hcl []; one[]; two more[]; three[out]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOutputMustHaveEachLineInOrder(t *testing.T) {
	const output = "a 1\n  b 2\nc 3\n"
	for lines, want := range map[string]bool{"a 1|c 3": true, "b ...": true, "c 3|a 1": false, "a": false, "a...3": false} {
		if shows(output, strings.Split(lines, "|")) != want {
			t.Errorf("%s: want %v", lines, want)
		}
	}
}
