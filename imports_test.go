// Package wasmrouter has only the tests that look at the whole module.
package wasmrouter

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/wasmrouter/wasmrouter/"

// leaves may be used by any package that has no rule of its own against it.
var leaves = []string{"internal/wire", "internal/compress", "internal/wake", "internal/jsonl", "internal/terminal", "internal/userdir"}

// importRule says what the packages in a folder may import from the rest of the module.
// A name means one package, or with "/..." those below it too.
type importRule struct {
	folder string
	may    []string
	// standardOnly forbids other modules too.
	standardOnly bool
}

func withLeaves(packages ...string) []string { return append(packages, leaves...) }

// importRules has the inner folders first, since the first that covers a package decides.
var importRules = []importRule{
	{folder: "message"},
	{folder: "selector", may: []string{"message"}},
	{folder: "config", may: withLeaves("message", "selector")},
	{folder: "bridge/bridgetest", may: withLeaves("message", "bridge", "internal/testbroker", "internal/transfer")},
	{folder: "bridge", may: withLeaves("message")},
	{folder: "wasm/sdk", standardOnly: true},
	{folder: "wasm", may: withLeaves("message")},
	{folder: "filters/examples", may: []string{"wasm/sdk/..."}},
	{folder: "filters", may: []string{"wasm"}},
	{folder: "router", may: withLeaves("message", "selector", "bridge")},
	{folder: "store", may: withLeaves("message", "router", "bridge")},
	{folder: "cmd", may: []string{"internal/cli"}},
	{folder: "internal/soak"}, // it judges the rest
}

func within(folder, pkg string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

// mayImport takes pkg from the module's root, and the whole path of imported.
func mayImport(pkg, imported string) bool {
	ours, isOurs := strings.CutPrefix(imported, module)
	if slices.Contains(leaves, pkg) {
		return !isOurs || ours == "message"
	}
	for _, rule := range importRules {
		if !within(rule.folder, pkg) {
			continue
		}
		if !isOurs {
			host, _, _ := strings.Cut(imported, "/")
			return !rule.standardOnly || !strings.Contains(host, ".")
		}
		return within(rule.folder, ours) || slices.ContainsFunc(rule.may, func(allowed string) bool {
			folder, andBelow := strings.CutSuffix(allowed, "/...")
			return ours == folder || andBelow && within(folder, ours)
		})
	}
	return within("internal", pkg) || within("bench", pkg) || !isOurs
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	output, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil || len(output) == 0 {
		t.Fatalf("go list %q: %v", args, err)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func TestPackagesImportOnlyWhatTheyMay(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		fields := strings.Fields(line)
		for _, imported := range fields[1:] {
			if pkg := strings.TrimPrefix(fields[0], module); imported == "C" || !mayImport(pkg, imported) {
				t.Errorf("%s may not import %s", pkg, imported)
			}
		}
	}
}

func TestImportRulesRefuse(t *testing.T) {
	for pkg, imported := range map[string]string{
		"message":       module + "internal/wire",
		"router":        module + "bridge/nats",
		"bridge/amqp":   module + "router",
		"store/local":   module + "config",
		"wasm/sdk":      "github.com/tidwall/gjson",
		"internal/wire": module + "bridge",
		"internal/soak": module + "message",
		"newfolder":     module + "router",
	} {
		if mayImport(pkg, imported) {
			t.Errorf("%s may import %s", pkg, imported)
		}
	}
}

func TestTheBinaryHasNoTestCode(t *testing.T) {
	for _, pkg := range goList(t, "-deps", "./cmd/router") {
		if ours, isOurs := strings.CutPrefix(pkg, module); isOurs && ours != "internal/routetest" && strings.Contains(ours, "test") {
			t.Errorf("the router links %s", ours)
		}
	}
}

func TestNoModuleIsReplaced(t *testing.T) {
	if replaced := slices.DeleteFunc(goList(t, "-deps", "-f", "{{with .Module}}{{.Path}}={{.Replace}}{{end}}", "./..."),
		func(line string) bool { return strings.HasSuffix(line, "=<nil>") }); len(replaced) > 0 {
		t.Errorf("go install refuses a module with replacements: %q", slices.Compact(replaced))
	}
}
