package filters_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/filters"
	"github.com/wasmrouter/wasmrouter/filters/internal/rebuild"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// behaviours has, for each built-in filter, what it makes of some bodies (as
// "ID|body", "dropped" or "error: cause"), and why it refuses some configs.
var behaviours = map[string]struct {
	config     string
	bodies     map[string]string
	badConfigs map[string]string
}{
	"jsonid": {
		`{"path":"a.id"}`,
		map[string]string{`{"a":{"id":7}}`: `7|{"a":{"id":7}}`, `{}`: `error: nothing at "a.id"`},
		map[string]string{`{}`: `needs a "path"`, `{"pth":"a"}`: `unknown field "pth"`, `{"path":"$.a"}`: `leave out the "$."`, `{"path":"*"}`: `cannot have a "*"`},
	},
	"jsonselect": {
		`{"path":"a","one_of":[1,2]}`,
		map[string]string{`{"a":2}`: `|{"a":2}`, `{"a":3}`: "dropped", `{}`: "dropped", `{"b":`: "error: not valid JSON"},
		map[string]string{
			`{"path":"a"}`: "exactly one of", `{"path":"a","equals":1,"exists":true}`: "exactly one of",
			`{"path":"a","one_of":[]}`: "is empty", `{"path":"a","equals":[1]}`: "cannot compare",
		},
	},
	"redact": {
		`{"paths":["a.*.b","c"]}`,
		map[string]string{`{"a":[{"b":1}],"c":2}`: `|{"a":[{"b":"[redacted]"}],"c":"[redacted]"}`, `{}`: `|{}`, `{"c":2`: "error: not valid JSON"},
		map[string]string{
			`{}`: `needs "paths"`, `{"paths":"a"}`: `"paths" has a JSON string`,
			`{"paths":["a[0]"]}`: `"items.0.sku"`, `{"paths":["a"],"with":1,"remove":true}`: "not both",
		},
	},
}

func checkBehaviour(t *testing.T, name string, module []byte) {
	host := wasm.NewHost(t.Context(), wasm.HostOptions{})
	defer host.Close()
	behaviour := behaviours[name]
	filter, err := host.Load(t.Context(), wasm.Spec{Name: name, Module: module, Config: []byte(behaviour.config)})
	if err != nil {
		t.Fatal(err)
	}
	if filter.NamesUnits() {
		t.Error("it never sets a unit, but a failure in it would hold the whole route")
	}
	for body, want := range behaviour.bodies {
		out, err := filter.Apply(&message.Message{Body: []byte(body)}, nil)
		got := "dropped"
		if len(out) > 0 {
			got = out[0].ID + "|" + string(out[0].Body)
		}
		if cause, fails := strings.CutPrefix(want, "error: "); fails != (err != nil) || fails && !strings.Contains(err.Error(), cause) || !fails && got != want {
			t.Errorf("%s: got %s and error %v, want %s", body, got, err, want)
		}
	}
	for config, cause := range behaviour.badConfigs {
		if _, err := host.Load(t.Context(), wasm.Spec{Module: module, Config: []byte(config)}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got error %v, want one that says %s", config, err, cause)
		}
	}
}

func TestModulesAreTheirSources(t *testing.T) {
	for _, name := range filters.Names() {
		t.Run(name, func(t *testing.T) {
			embedded, found := filters.Builtin(name)
			rebuilt, sourceHash, err := rebuild.Module(t.Context(), name)
			if err != nil {
				t.Fatal(err)
			}
			recorded, err := os.ReadFile("modules/" + name + ".source.sha256")
			if !found || err != nil || strings.TrimSpace(string(recorded)) != strings.TrimSpace(sourceHash) {
				t.Fatal(`the module was not built from these sources: run "go generate ./filters"`)
			}
			checkBehaviour(t, name, embedded)
			if !bytes.Equal(embedded, rebuilt) {
				t.Log("this Go makes other bytes of the same sources, so the modules are compared by what they do")
				checkBehaviour(t, name, rebuilt)
			}
		})
	}
}

func TestUnknownName(t *testing.T) {
	if _, found := filters.Builtin("nope"); found || filters.WriteSource("nope", t.TempDir()) == nil {
		t.Error("an unknown filter is found")
	}
}

func TestWriteSourceOverwritesNothing(t *testing.T) {
	for _, file := range []string{"/main.go", "/go.mod"} {
		dir := t.TempDir()
		if err := os.WriteFile(dir+file, []byte("mine"), 0o600); err != nil {
			t.Fatal(err)
		}
		err := filters.WriteSource("jsonid", dir)
		if kept, _ := os.ReadFile(dir + file); err == nil || string(kept) != "mine" {
			t.Errorf("%s: got error %v, and it holds %q", file, err, kept)
		}
	}
}
