package selector

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestPatternsAgreeWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(parts ...string) (text string) {
		for range random.IntN(7) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	translate := strings.NewReplacer("!%", "%", "!_", "_", "!!", "!", "%", ".*", "_", ".")
	for range 2000 {
		like := draw("a", "a", "東", "%", "%", "_", "!")
		compiled, oracle := compilePattern(like, '!'), regexp.MustCompile("(?s)^"+translate.Replace(like)+"$")
		for range 40 {
			text := draw("a", "a", "a", "東", "東", "\n", "%", "_", "!", "\xff")
			if got := compiled.matches(text); got != oracle.MatchString(text) {
				t.Fatalf("%q LIKE %q is %v", text, like, got)
			}
		}
	}
}

// A matcher that backtracks would never finish this.
func TestPatternWithManyWildcards(t *testing.T) {
	compiled, text := compilePattern(strings.Repeat("%a_", 500)+"%b%", noEscape), strings.Repeat("a", 100_000)
	if compiled.matches(text) || !compiled.matches(text+"b") {
		t.Error("wrong answer")
	}
}
