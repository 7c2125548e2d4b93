package filters_test

import (
	"bytes"
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/filters"
	"github.com/wasmrouter/wasmrouter/filters/internal/rebuild"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// behaviours has, for each built-in filter, what it makes of some bodies (as
// "ID|unit|body" for each result, "dropped" or "error: cause"), and why it
// refuses some configs. Each message comes with the ID "m".
var behaviours = map[string]struct {
	config     string
	bodies     map[string]string
	badConfigs map[string]string
}{
	"jsonid": {
		`{"path":"a.id"}`,
		map[string]string{`{"a":{"id":7}}`: `7||{"a":{"id":7}}`, "\uFEFF{\"a\":{\"id\":7}}": "7||\uFEFF{\"a\":{\"id\":7}}", `{}`: `error: nothing at "a.id"`},
		map[string]string{`{}`: `needs a "path"`, `{"pth":"a"}`: `unknown field "pth"`, `{"path":"$.a"}`: `leave out the "$."`, `{"path":"*"}`: `cannot have a "*"`},
	},
	"jsonselect": {
		`{"path":"a","one_of":[1,2]}`,
		map[string]string{
			`{"a":2}`: `m||{"a":2}`, `{"a":3}`: "dropped", `{}`: "dropped", `{"b":`: "error: not valid JSON",
			`{"a":3,"b":`: "error: not valid JSON", "{\"a\":3}\n{\"a\":1}": "error: not valid JSON",
		},
		map[string]string{
			`{"path":"a"}`: "exactly one of", `{"path":"a","equals":1,"exists":true}`: "exactly one of",
			`{"path":"a","one_of":[]}`: "is empty", `{"path":"a","equals":[1]}`: "cannot compare",
		},
	},
	"redact": {
		`{"paths":["a.*.b","c"]}`,
		map[string]string{
			"\uFEFF{\"c\":2}":       "m||\uFEFF{\"c\":\"[redacted]\"}",
			`{"a":[{"b":1}],"c":2}`: `m||{"a":[{"b":"[redacted]"}],"c":"[redacted]"}`, `{}`: `m||{}`, `{"c":2`: "error: not valid JSON",
			`[{"A":{"b":1}}]`: `m||[{"A":{"b":"[redacted]"}}]`, "\xff\xfe{\x00}\x00": "error: UTF-16",
			nested(9_999, `{"c":2}`): "m||" + nested(9_999, `{"c":"[redacted]"}`), nested(10_000, `{"c":2}`): "error: nests more than 10000 deep",
		},
		map[string]string{
			`{}`: `needs "paths"`, `{"paths":"a"}`: `"paths" has a JSON string`,
			`{"paths":["a[0]"]}`: `"items.0.sku"`, `{"paths":["a"],"with":1,"remove":true}`: "not both",
		},
	},
	"jsonunit": {
		`{"path":"a"}`,
		map[string]string{`{"a":9007199254740993}`: `m|9007199254740993|{"a":9007199254740993}`, `{"a":"\ud800"}`: "error: surrogate"},
		map[string]string{`{}`: `needs a "path"`},
	},
	"split": {
		`{"path":"a"}`,
		map[string]string{
			"\uFEFF{\"a\":[1, 1]}": "m-1-83dcefb7||1 m-2-83dcefb7||1", `{"a":[]}`: "dropped",
			`{"a":[1],"b":`: "error: not valid JSON", `{"a":[1],"a":[2]}`: "error: more than once",
			`{"a":` + nested(1<<20, "") + "}": "error: nests more than 10000 deep",
		},
		map[string]string{`{"lines":"yes"}`: `"lines" has a JSON string`},
	},
	"xmlid": {
		`{"path":"a/@id","encoding":"windows-1252"}`,
		map[string]string{
			"<s:a id='\x80'/>": "€||<s:a id='\x80'/>", `<a id="1">`: "error: ends within",
			"<a" + strings.Repeat(` b=""`, 10_001) + "/>": "error: more than 10000 attributes",
		},
		map[string]string{`{"path":"a.id"}`: `join names with "/"`},
	},
	"xmltojson": {
		`{"arrays":["//b"]}`,
		map[string]string{
			`<a n="1"><b>&lt;</b></a>`:                                 `m||{"a":{"@n":"1","b":["<"]}}`,
			strings.Repeat("<a>", 1000) + strings.Repeat("</a>", 1000): "m||" + strings.Repeat(`{"a":`, 1000) + `""` + strings.Repeat("}", 1000),
			strings.Repeat("<a>", 100_000):                             "error: more than 1000 deep",
		},
		map[string]string{`{"arrays":["a/@n"]}`: "cannot be an array"},
	},
	"cloudevent": {
		`{"source":"/s","type":"t"}`,
		map[string]string{
			`[1]`:  `m||{"specversion":"1.0","source":"/s","type":"t","id":"m","datacontenttype":"application/json","data":[1]}`,
			"\xff": `m||{"specversion":"1.0","source":"/s","type":"t","id":"m","datacontenttype":"application/octet-stream","data_base64":"/w=="}`,
		},
		map[string]string{`{"type":"t"}`: `needs a "source"`},
	},
}

func nested(depth int, core string) string {
	return strings.Repeat("[", depth) + core + strings.Repeat("]", depth)
}

func checkBehaviour(t *testing.T, name string, module []byte) {
	host := wasm.NewHost(t.Context(), wasm.HostOptions{})
	defer host.Close()
	behaviour, listed := behaviours[name]
	if !listed {
		t.Fatal("nothing says how it should behave")
	}
	filter, err := host.Load(t.Context(), wasm.Spec{Name: name, Module: module, Config: []byte(behaviour.config)})
	if err != nil {
		t.Fatal(err)
	}
	if filter.NamesUnits() != (name == "jsonunit") {
		t.Error("only a filter that sets units may say so, since a failure in it holds the whole route")
	}
	for body, want := range behaviour.bodies {
		out, err := filter.Apply(&message.Message{ID: "m", Body: []byte(body)}, nil)
		var results []string
		for _, m := range out {
			results = append(results, m.ID+"|"+m.GroupID+"|"+string(m.Body))
		}
		got := cmp.Or(strings.Join(results, " "), "dropped")
		if cause, fails := strings.CutPrefix(want, "error: "); fails != (err != nil) || fails && !strings.Contains(err.Error(), cause) || !fails && got != want {
			t.Errorf("%.200s: got %.200s and error %v, want %.200s", body, got, err, want)
		}
	}
	checkManual(t, host, name, module)
	for config, cause := range behaviour.badConfigs {
		if _, err := host.Load(t.Context(), wasm.Spec{Module: module, Config: []byte(config)}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got error %v, want one that says %s", config, err, cause)
		}
	}
}

func TestModulesAreTheirSources(t *testing.T) {
	for _, name := range filters.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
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
