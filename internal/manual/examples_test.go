//go:build unix

package manual_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	// The tests run a binary. This makes a change to its code void their cached results.
	_ "github.com/wasmrouter/wasmrouter/internal/cli"
)

// exception is the examples of a page that have a text, or with oneCommand just the commands that have it.
type exception struct {
	page, text, reason string
	oneCommand         bool
}

// notRun is all that a session leaves out. The tests of package config load every hcl block besides.
var notRun = []exception{
	{"README.md", install, "TestMain runs it", true},
	{"CONTRIBUTING.md", "make lint", "CI runs the first two, and the others take up to an hour", false},
	{"CONTRIBUTING.md", "-fuzz", "it searches for minutes; the fuzzer's own test runs its seeds", false},
	{"CONTRIBUTING.md", "-seeds", "it runs for an hour; the simulation's own test runs fewer seeds", false},
	{"docs/architecture.md", "source -> intake", "a drawing", false},
	{"docs/deployment.md", "make dist", "it compiles everything six times, and replaces dist/", false},
	{"docs/deployment.md", "sudo ", "it needs root, and changes the machine", false},
	{"docs/deployment.md", "docker ", "it needs Docker or buildah, and a registry", false},
	{"docs/deployment.md", "kubectl ", "it needs a cluster", false},
	{"docs/filter-abi.md", "| tag u8 |", "a drawing", false},
	{"docs/performance.md", "make bench", "a long benchmark, which needs Bento; the tests of bench run it small", false},
	{"docs/rust-filters.md", "rustup ", "it changes the user's Rust; scripts/install-rust stands in", true},
	{"docs/rust-filters.md", "wasmrouter::", "TestRustFilterScript in internal/cli runs it from the page", false},
	{"docs/send-receive.md", "<the broker's reason>", "a pattern of output, which TestSendSaysWhichLinesDidNotArrive in internal/cli checks", false},
	{"docs/store-format.md", "parcel  count", "a drawing", false},
	{"docs/store.md", "-bench", "benchmarks of millions of messages", false},
}

func (x exception) covers(p page, s step) bool {
	if x.oneCommand {
		return x.page == p.path && strings.Contains(s.command, x.text)
	}
	return x.page == p.path && strings.Contains(s.text, x.text)
}

func (p page) steps() (steps []step) {
	for _, e := range p.examples {
		steps = append(steps, e.steps()...)
	}
	return steps
}

// install is the README's way to get the router, which puts it into binaries.
const install = "go install ./cmd/router"

var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "manual"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaries)
	command := exec.Command("sh", "-c", install)
	command.Dir, command.Env = root, append(os.Environ(), "GOBIN="+binaries)
	if said, err := command.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s: %v\n%s", install, err, said))
	}
	m.Run()
}

func TestExamplesRun(t *testing.T) {
	for _, p := range readPages(t) {
		steps := slices.DeleteFunc(p.steps(), func(s step) bool {
			return slices.ContainsFunc(notRun, func(x exception) bool { return x.covers(p, s) })
		})
		t.Run(p.path, func(t *testing.T) {
			t.Parallel()
			s := newSession(t, steps)
			if scene, has := scenes[p.path]; has {
				scene(t, s)
			}
			for len(s.steps) > 0 {
				s.next()
			}
		})
	}
}

func TestExceptionsAndScenesAreStillNeeded(t *testing.T) {
	pages := readPages(t)
	for _, x := range notRun {
		if !slices.ContainsFunc(pages, func(p page) bool {
			return slices.ContainsFunc(p.steps(), func(s step) bool { return x.covers(p, s) })
		}) {
			t.Errorf("%s has no example with %q (%s)", x.page, x.text, x.reason)
		}
	}
	for path := range scenes {
		if !slices.ContainsFunc(pages, func(p page) bool { return p.path == path }) {
			t.Errorf("there is a scene for %s, but no such page", path)
		}
	}
}
