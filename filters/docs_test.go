package filters_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// inManual returns the groups of each match in the manual's page, which must have one.
func inManual(t *testing.T, pattern string) [][]string {
	page, err := os.ReadFile("../docs/filters.md")
	if err != nil {
		t.Fatal(err)
	}
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(strings.ReplaceAll(string(page), "\r\n", "\n"), -1)
	if len(matches) == 0 {
		t.Fatalf("the page has nothing like %s", pattern)
	}
	return matches
}

func loadOrFail(t *testing.T, host *wasm.Host, module, config []byte) *wasm.Filter {
	filter, err := host.Load(t.Context(), wasm.Spec{Module: module, Config: config})
	if err != nil {
		t.Fatalf("%s: %v", config, err)
	}
	return filter
}

func applyToOne(t *testing.T, filter *wasm.Filter, m *message.Message) *message.Message {
	out, err := filter.Apply(m, nil)
	if err != nil || len(out) != 1 {
		t.Fatalf("%s: got %d messages and error %v", m.Body, len(out), err)
	}
	return out[0]
}

// startManualBlocks starts the module with the config of each filter block that names it.
func startManualBlocks(t *testing.T, host *wasm.Host, name string, module []byte) {
	for _, block := range inManual(t, "(?s)```hcl\n(.*?)```") {
		if !strings.Contains(block[1], `"`+name+`"`) {
			continue
		}
		file, problems := hclsyntax.ParseConfig([]byte(block[1]), name, hcl.InitialPos)
		if problems.HasErrors() {
			t.Fatal(problems)
		}
		value, problems := file.Body.(*hclsyntax.Body).Blocks[0].Body.Attributes["config"].Expr.Value(nil)
		config, err := ctyjson.SimpleJSONValue{Value: value}.MarshalJSON()
		if problems.HasErrors() || err != nil {
			t.Fatal(problems, err)
		}
		loadOrFail(t, host, module, config)
	}
}

// checkManual holds a built-in filter to what the page says of it.
func checkManual(t *testing.T, host *wasm.Host, name string, module []byte) {
	inManual(t, "(?m)^\\| \\[?`"+name+"`")
	startManualBlocks(t, host, "builtin:"+name, module)
	if name != "xmltojson" {
		return
	}
	filter := loadOrFail(t, host, module, nil)
	for _, row := range inManual(t, "\\| `(<.*>)` \\| `(\\{.*\\})` \\|") {
		if got := applyToOne(t, filter, &message.Message{Body: []byte(row[1])}).Body; string(got) != row[2] {
			t.Errorf("%s: got %s, and the page has %s", row[1], got, row[2])
		}
	}
}

func TestManualsGoExample(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := wasm.WriteGoModule(dir); err != nil {
		t.Fatal(err)
	}
	for _, file := range inManual(t, "(?s)Replace `large/(\\S+)` with:\n\n```go\n(.*?)```") {
		if err := os.WriteFile(filepath.Join(dir, file[1]), []byte(file[2]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	test := exec.CommandContext(t.Context(), "go", "test", "-v", "-vet=off")
	test.Dir = dir
	test.Env = append(test.Environ(), "GOWORK=off", "GOFLAGS=")
	if said, err := test.CombinedOutput(); err != nil || !strings.Contains(string(said), "--- PASS") {
		t.Fatalf("go test: %v\n%s", err, said)
	}

	output := filepath.Join(dir, "filter.wasm")
	if err := wasm.BuildGo(t.Context(), dir, output); err != nil {
		t.Fatal(err)
	}
	module, err := os.ReadFile(output)
	if err != nil {
		t.Fatal(err)
	}
	host := wasm.NewHost(t.Context(), wasm.HostOptions{})
	defer host.Close()
	session := inManual(t, `echo '(.*)' \| router filter run large --config '(.*)'\n(.*)`)[0]
	var m message.Message
	if err := m.UnmarshalJSON([]byte(session[1])); err != nil {
		t.Fatal(err)
	}
	got, err := applyToOne(t, loadOrFail(t, host, module, []byte(session[2])), &m).MarshalJSON()
	if err != nil || string(got) != session[3] {
		t.Errorf("got %s and error %v, and the page has %s", got, err, session[3])
	}
	startManualBlocks(t, host, "large/filter.wasm", module)
}
