//go:build unix

package manual_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)#\s]*)(?:#([^)\s]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	codeSpan    = regexp.MustCompile("`([^`]+)`")
)

// anchors are made of the headings as GitHub makes them.
func (p page) anchors() (anchors []string) {
	for _, title := range heading.FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return anchors
}

func TestLinksResolve(t *testing.T) {
	pages := map[string]page{}
	for _, p := range readPages(t) {
		pages[p.path] = p
	}
	inREADME := map[string]bool{"README.md": true}
	for _, p := range pages {
		for _, found := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
			target, anchor := p.path, found[2]
			if strings.Contains(found[1], "://") {
				continue
			} else if found[1] != "" {
				target = path.Join(path.Dir(p.path), found[1])
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s: %v", p.path, err)
			} else if anchor != "" && !slices.Contains(pages[target].anchors(), anchor) {
				t.Errorf("%s: %s has no heading for #%s", p.path, target, anchor)
			}
			inREADME[target] = inREADME[target] || p.path == "README.md"
		}
	}
	for path := range pages {
		if !inREADME[path] {
			t.Errorf("the README does not link to %s", path)
		}
	}
}

// command is what a command's help says that it has.
type command struct {
	flags       []string
	subcommands map[string]command
}

var (
	flagName       = regexp.MustCompile(`(?:^|[\s\[])(--[a-z][a-z-]*)`)
	flagInHelp     = regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`)
	commandInHelp  = regexp.MustCompile(`(?m)^  ([a-z-]+) +[A-Z]`)
	subcommandName = regexp.MustCompile(`^[a-z][a-z-]*$`)
	// invocation is the router's name and what follows it, up to the end of that command.
	invocation = regexp.MustCompile(`(?:^|[\s(])router ((?:router )?[a-z-][^|#)&;>]*)`)
)

func readHelp(t *testing.T, names ...string) command {
	help, err := exec.CommandContext(t.Context(), filepath.Join(binaries, "router"), append(slices.Clip(names), "--help")...).Output()
	check(t, err)
	c := command{subcommands: map[string]command{}}
	for _, flag := range flagInHelp.FindAllStringSubmatch(string(help), -1) {
		c.flags = append(c.flags, flag[1])
	}
	if _, listing, has := strings.Cut(string(help), " [command]\n"); has {
		for _, name := range commandInHelp.FindAllStringSubmatch(listing, -1) {
			c.subcommands[name[1]] = readHelp(t, append(slices.Clip(names), name[1])...)
		}
	}
	return c
}

// has reports whether the command, or one below it, has the flag.
func (c command) has(flag string) bool {
	for _, sub := range c.subcommands {
		if sub.has(flag) {
			return true
		}
	}
	return slices.Contains(c.flags, flag)
}

// unknown returns the first subcommand or flag in the arguments that does not exist.
func (c command) unknown(arguments string) string {
	first, rest, _ := strings.Cut(arguments, " ")
	if sub, exists := c.subcommands[first]; exists {
		return sub.unknown(rest)
	}
	if len(c.subcommands) > 0 && subcommandName.MatchString(first) {
		return first
	}
	for _, flag := range flagName.FindAllStringSubmatch(arguments, -1) {
		if !c.has(flag[1]) {
			return flag[1]
		}
	}
	return ""
}

// otherPrograms are the flags that the prose names by themselves, and that are not the router's.
var otherPrograms = []string{"--format docker", "--volume"}

// mistakes are the commands and flags that a command line or a code span names, and that the router lacks.
func (c command) mistakes(text string) (mistakes []string) {
	var calls []string
	for _, call := range invocation.FindAllStringSubmatch(text, -1) {
		// A container or secret may be called router too.
		if arguments := strings.TrimPrefix(strings.TrimPrefix(call[1], "-- "), "router "); !strings.HasPrefix(arguments, "--from-file") {
			calls = append(calls, arguments)
		}
	}
	first, _, _ := strings.Cut(text, " ")
	if _, isCommand := c.subcommands[first]; isCommand && !strings.ContainsAny(text, `{"`) ||
		strings.HasPrefix(text, "--") && !slices.Contains(otherPrograms, text) {
		calls = append(calls, text)
	}
	for _, call := range calls {
		if name := c.unknown(call); name != "" {
			mistakes = append(mistakes, name)
		}
	}
	return mistakes
}

func TestCommandsAndFlagsExist(t *testing.T) {
	router := readHelp(t)
	for text, want := range map[string]string{
		"router walk": "walk", "echo | router run x --peek": "--peek", "held drop": "drop", "--speed 3": "--speed",
		"router held retry --all | sort --unique": "",
	} {
		if got := strings.Join(router.mistakes(text), " "); got != want {
			t.Fatalf("in %q the check finds %q, and should find %q", text, got, want)
		}
	}

	makefile, err := os.ReadFile(filepath.Join(root, "Makefile"))
	check(t, err)
	for _, p := range readPages(t) {
		var texts []string
		for _, span := range codeSpan.FindAllStringSubmatch(p.prose, -1) {
			texts = append(texts, strings.ReplaceAll(span[1], "\n", " "))
		}
		for _, s := range p.steps() {
			texts = append(texts, comment.ReplaceAllString(s.command, ""))
		}
		for _, text := range texts {
			for _, name := range router.mistakes(text) {
				t.Errorf("%s: the router has no %s, in `%s`", p.path, name, text)
			}
			if words := strings.Fields(text); len(words) > 1 && words[0] == "make" && !strings.Contains(string(makefile), "\n"+words[1]+":") {
				t.Errorf("%s: the Makefile has no %s", p.path, words[1])
			}
		}
	}
}
