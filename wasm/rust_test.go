package wasm_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
	"github.com/wasmrouter/wasmrouter/wasm/internal/meter"
	"github.com/wasmrouter/wasmrouter/wasm/rusttest"
)

func newRustProject(t *testing.T, guest string) (dir string) {
	t.Helper()
	rusttest.Require(t)
	dir = t.TempDir()
	wantEqual(t, rustProject(dir, guest), nil)
	return dir
}

func cargo(t *testing.T, dir, rustFlags string, args ...string) (said string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "cargo", args...)
	command.Dir = dir
	command.Env = append(command.Environ(), "CARGO_TARGET_DIR=target", "RUSTFLAGS="+rustFlags)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("cargo %q: %v\n%s", args, err, output)
	}
	return string(output)
}

// debugBuild builds a guest with plain cargo, and not as the router would.
func debugBuild(t *testing.T, guest, rustFlags string) []byte {
	t.Helper()
	dir := newRustProject(t, guest)
	cargo(t, dir, rustFlags, "build", "--target", "wasm32-unknown-unknown")
	module, err := os.ReadFile(filepath.Join(dir, "target", "wasm32-unknown-unknown", "debug", "filter.wasm"))
	wantEqual(t, err, nil)
	return module
}

func TestWhatRustEmitsIsUnderstood(t *testing.T) {
	body := strings.Repeat("to be or not to be ", 20) + "done"
	sum := 0
	for _, c := range body {
		sum += int(c)
	}
	want := fmt.Sprintf(`{"BE": 40, "DONE": 1, "NOT": 20, "OR": 20, "TO": 40} %d %d`, sum, int(math.Log(float64(sum))))
	for name, module := range map[string][]byte{
		"release": rustModule(t),
		"debug":   debugBuild(t, "probe", "-Dwarnings"),
		"simd":    debugBuild(t, "probe", "-Copt-level=3 -Ctarget-feature=+simd128"),
	} {
		t.Run(name, func(t *testing.T) {
			filter := load(t, wasm.Spec{Module: module})
			wantEqual(t, string(applyOne(t, filter, &message.Message{Type: "summarize", Body: []byte(body)}).Body), want)
			wantFailure(t, filter, &message.Message{Type: "panic"}, "panic: out of cheese (src")
		})
	}
}

func TestRustTailCallsAreRefused(t *testing.T) {
	wantLoadError(t, wasm.Spec{Module: debugBuild(t, "plain", "-Copt-level=1 -Ctarget-feature=+tail-call")}, "tail calls")
}

// Even a debug build, in which only the linker leaves anything out.
func TestRustNamesUnitsOnlyIfItSetsThem(t *testing.T) {
	plain := load(t, wasm.Spec{Module: debugBuild(t, "plain", "-Dwarnings")})
	wantEqual(t, applyOne(t, plain, &message.Message{GroupID: "u"}).ID, "u")
	wantEqual(t, plain.NamesUnits(), false)
	wantEqual(t, load(t, wasm.Spec{Module: rustModule(t)}).NamesUnits(), true)
}

// A filter's own tests follow paths with the SDK's code, and the router with its own.
func TestRustTestsSeeWhatTheRouterDoes(t *testing.T) {
	dir := newRustProject(t, "probe")
	inGo, inRust := loadProbe(t, wasm.Limits{}), load(t, wasm.Spec{Module: rustModule(t)})
	outcome := func(filter *wasm.Filter, m *message.Message) string {
		if out, err := filter.Apply(m, nil); err == nil {
			return string(out[0].Body)
		}
		return "error"
	}
	random := rand.New(rand.NewPCG(1, 2))
	var cases []byte
	for range 7500 {
		m := randomPathMessage(random)
		want := outcome(inGo, m)
		wantEqual(t, outcome(inRust, m), want)
		cases = fmt.Appendf(cases, "%x,%x,%x,%x\n", m.ID, m.CorrelationID, m.Body, want)
	}
	wantEqual(t, os.WriteFile(filepath.Join(dir, "cases.txt"), cases, 0o666), nil)
	if said := cargo(t, dir, "-Dwarnings", "test", "--workspace"); !strings.Contains(said, "agrees_with_the_router ... ok") {
		t.Fatal(said)
	}
}

func randomPathMessage(random *rand.Rand) *message.Message {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var value func(depth int) string
	value = func(depth int) string {
		if random.IntN(5) >= depth+1 {
			return pick("0", "-1.5e+3", "true", "null", `""`, `"é\\\"]\n"`, `"\ud83d\ude00\udc00\u0041"`)
		}
		brackets := pick("{}", "{}", "[]")
		items := make([]string, random.IntN(4))
		for i := range items {
			if items[i] = value(depth - 1); brackets == "{}" {
				items[i] = pick(`"a"`, `"b"`, `"\u0061"`, `"0"`, `"a.b"`, `"A"`, `"É"`) + pick(":", " : ") + items[i]
			}
		}
		return brackets[:1] + pick("", " ") + strings.Join(items, pick(",", " ,\n")) + pick("", " ") + brackets[1:]
	}
	steps := make([]string, random.IntN(4))
	for i := range steps {
		if steps[i] = pick("a", "a", "b", "0", "1", "*"); random.IntN(10) == 0 {
			steps[i] = pick("", "é", `a\.b`, "01", "+1", "$", "/", "a[0]", "*a", `\*`, `\0`, `\`, `"`)
		}
	}
	operation, doc := pick("get", "set", "replace", "delete", "mask", "remove"), []rune(pick("", " ")+value(4)+pick("", "\n"))
	// A read may find its value without seeing a fault elsewhere.
	if at := random.IntN(len(doc)); operation != "get" && random.IntN(4) == 0 {
		doc = []rune(string(doc[:at]) + pick("", ",", "0", `"`, "}", `\`, "\t") + string(doc[at+1:]))
	}
	return &message.Message{Type: "path", ID: operation, CorrelationID: strings.Join(steps, "."), Body: []byte(string(doc))}
}

// FuzzRewrite holds that the rewriter understands all that it writes.
func FuzzRewrite(f *testing.F) {
	f.Add(rustModule(f))
	f.Add(echo.Assemble())
	for _, hostile := range hostileGuests {
		f.Add(hostile.Assemble())
	}
	f.Fuzz(func(t *testing.T, module []byte) {
		once, err := meter.Rewrite(module)
		if err != nil {
			return
		}
		twice, err := meter.Rewrite(once.Binary)
		if err != nil && strings.Contains(err.Error(), "too long to compile") {
			return // metering has added branches
		} else if err != nil {
			t.Fatal(err)
		}
		if want := append(once.Imports, meter.Import{Module: meter.RefuelModule, Name: meter.RefuelName}); !reflect.DeepEqual(twice.Imports, want) {
			t.Fatalf("got imports %v, want %v", twice.Imports, want)
		}
	})
}
