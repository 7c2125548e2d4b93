package config

import (
	"bytes"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"

	"github.com/wasmrouter/wasmrouter/internal/terminal"
)

// sources has the text of each file, for quoting it in problems.
type sources map[string][]byte

// sourceLine is a line as it may be shown.
type sourceLine struct {
	text, pointer string
	// secret says that part of the line is hidden.
	secret bool
}

const (
	hidden = "(hidden)"
	// widestLine is how much of a line is shown.
	widestLine = 200
	// longestSearched bounds the search for secrets. A longer line is taken to have one.
	longestSearched = 4 << 10
)

// Secrets are found in the text and not in the syntax tree, because the line
// that must be quoted is often one that did not parse, or has a misspelt name.
const secretName = `(?i)\b\w*(?:pass|pas+w|pwd|secret|token|authorization|auth\b|cookie|signature|key\b|headers\b)\w*"?`

var (
	// secretSetting matches up to the start of a secret's value.
	secretSetting = regexp.MustCompile(secretName + `\s*[=:]\s*|^\s*` + secretName + `\s+(?:[=:]\s*)?`)
	// secretGoesOn matches a line whose secret is on the lines after it.
	secretGoesOn = regexp.MustCompile(secretName + `\s*[=:]\s*(?:<<.*|[^"]*|[^"]*"[^"]*)$`)
	// inSecrets matches the text before a line of headers, or of a variable that is named as a secret.
	inSecrets = regexp.MustCompile(`(?:\bheaders\s*=|\bvariable\s+"` + secretName + `)\s*\{(?:\$\{[^}]*\}|[^}])*$`)
	// reference matches a value that only says where the secret is.
	reference = regexp.MustCompile(`^(?:env|file)\("[\w./\\-]*"\)\s*$`)
	// webhookPath matches what follows the host of an HTTP URL, which is often the key to it.
	webhookPath = regexp.MustCompile(`(?i)https?://[^/?"\s]*[/?]([^"]+)`)
	// startsItem matches a line that is clearly not the rest of a value.
	startsItem = regexp.MustCompile(`^\s*(?:[\w-]+\s*=\s|[\w-]+(?:\s+"[^"]*")*\s*\{|\})`)
)

// line quotes the line on which a range starts. hideValue treats whatever
// follows the range as a secret.
func (s sources) line(at hcl.Range, hideValue bool) sourceLine {
	text := s[at.Filename]
	offset := min(at.Start.Byte, len(text))
	start := bytes.LastIndexByte(text[:offset], '\n') + 1
	whole, _, _ := bytes.Cut(text[start:], []byte("\n"))
	if len(whole) > longestSearched {
		return sourceLine{secret: true}
	}
	line := string(whole)
	from := min(offset-start, len(line))
	to := min(max(at.End.Byte-start, from), len(line))

	var secret bool
	hide := func(first, last int) {
		line, secret = line[:first]+hidden+line[last:], true
		shift := func(index, within int) int {
			if index >= last {
				return index + len(hidden) - (last - first)
			}
			return min(index, within)
		}
		from, to = shift(from, first), shift(to, first+len(hidden))
	}
	if continuesSecret(text[:start], line) || inSecrets.Match(text[max(start-longestSearched, 0):start]) {
		hide(0, len(line))
	} else if value := secretValueStart(line, to, hideValue); value >= 0 {
		hide(value, len(line))
	}
	if first, last := userInfoSpan(line); first >= 0 {
		hide(first, last)
	}
	if match := webhookPath.FindStringSubmatchIndex(line); match != nil {
		hide(match[2], match[3])
	}

	if len(line) > widestLine {
		cut := max(from-widestLine/2, 0)
		line = line[cut:min(cut+widestLine, len(line))]
		from, to = from-cut, min(to-cut, len(line))
	}
	to = max(to, from)
	return sourceLine{
		text:    terminal.Line(line),
		pointer: strings.Repeat(" ", utf8.RuneCountInString(line[:from])) + strings.Repeat("^", max(utf8.RuneCountInString(line[from:to]), 1)),
		secret:  secret,
	}
}

// secretValueStart is where a secret begins in the line, or -1.
func secretValueStart(line string, nameEnd int, valueIsSecret bool) int {
	start := -1
	if match := secretSetting.FindStringIndex(line); match != nil {
		start = match[1]
	}
	if afterName := len(line) - len(strings.TrimLeft(line[nameEnd:], " \t=")); valueIsSecret && (start < 0 || afterName < start) {
		start = afterName
	}
	if start < 0 || start == len(line) || reference.MatchString(line[start:]) {
		return -1
	}
	return start
}

// userInfoSpan finds all that could be the login of a URL. It runs to the last @,
// since people do not escape passwords.
func userInfoSpan(line string) (first, last int) {
	last = strings.LastIndexByte(line, '@')
	if last < 0 {
		return -1, -1
	}
	if scheme := strings.Index(line[:last], "://"); scheme >= 0 {
		return scheme + len("://"), last
	}
	if quote := strings.IndexByte(line[:last], '"'); quote >= 0 && strings.Contains(line[quote:last], ":") {
		return quote + 1, last
	}
	return -1, -1
}

// continuesSecret reports whether line is the rest of a secret that an earlier
// line began: a heredoc, a bracket or a string that was not closed.
func continuesSecret(before []byte, line string) bool {
	for range 100 {
		if startsItem.MatchString(line) || len(before) == 0 {
			return false
		}
		before = before[:len(before)-1]
		start := bytes.LastIndexByte(before, '\n') + 1
		if len(before)-start > longestSearched {
			return true
		}
		line, before = string(before[start:]), before[:start]
		if secretGoesOn.MatchString(line) {
			return true
		}
	}
	return false
}
