//go:build unix

package deploy_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestNoticesHaveTheLibrariesInTheRouterAndNoOthers(t *testing.T) {
	var problem strings.Builder
	script := exec.CommandContext(t.Context(), "../scripts/notices")
	script.Stderr = &problem
	notices, err := script.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &problem)
	}
	for text, want := range map[string]bool{
		"== golang.org/x/sys@":        true,  // which stands for Go's own terms
		"/internal/arenaskl/LICENSE":  true,  // a licence within a module
		"/NOTICE.txt":                 true,  // which the Apache licence says to pass on
		"Mozilla Public License":      true,  // the text of HCL's
		"== pgregory.net/rapid@":      false, // only tests use it
		"/s2/cmd/internal/readahead/": false, // a package that is not built in
	} {
		if strings.Contains(string(notices), text) != want {
			t.Errorf("whether the notices have %q should be %v", text, want)
		}
	}
}
