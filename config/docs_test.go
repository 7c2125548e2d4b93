package config_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/wasmrouter/wasmrouter/config"
)

var (
	hclExample = regexp.MustCompile("(?s)```hcl\n(.*?)```")
	// A fragment may refer to what the rest of a config would have.
	lacksContext = regexp.MustCompile(`^There is no (broker|file)|needs a (route|from block|to block)$`)
	partOfRoute  = regexp.MustCompile(`^(#.*\n)*(filter|from|to|dead_letter) `)
	variableName = regexp.MustCompile(`env\("(\w+)"\)`)
	noDefault    = regexp.MustCompile(`variable "(\w+)" \{\}`)
)

func TestExamplesInTheDocsAreValid(t *testing.T) {
	var pages []string
	for _, pattern := range []string{"../*.md", "../docs/*.md", "../docs/*/*.md"} {
		found, _ := filepath.Glob(pattern)
		pages = append(pages, found...)
	}
	examples := 0
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range hclExample.FindAllStringSubmatch(string(text), -1) {
			example := match[1]
			if examples++; partOfRoute.MatchString(example) {
				example = "route \"r\" {\n" + example + "}"
			}
			for _, variable := range variableName.FindAllStringSubmatch(example, -1) {
				t.Setenv(variable[1], "a-value-long-enough")
			}
			for _, variable := range noDefault.FindAllStringSubmatch(example, -1) {
				t.Setenv("ROUTER_VAR_"+variable[1], "a-value")
			}
			_, err := load(t, "example.hcl", example)
			problems, listed := errors.AsType[config.Problems](err)
			if err != nil && !listed {
				t.Errorf("%s: %v", page, err)
			}
			for _, problem := range problems {
				if !lacksContext.MatchString(problem.Summary) && !lacksContext.MatchString(problem.Suggestion) {
					t.Errorf("%s: %v", page, problem)
				}
			}
		}
	}
	if examples < 5 {
		t.Errorf("found only %d examples", examples)
	}
}
