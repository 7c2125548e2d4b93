package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wasmrouter/wasmrouter/wasm/rusttest"
)

func TestRustFilterScript(t *testing.T) {
	rusttest.Require(t)
	manual, err := os.ReadFile("../../docs/rust-filters.md")
	if err != nil {
		t.Fatal(err)
	}
	var example []byte
	for _, block := range regexp.MustCompile("(?s)```rust(.*?)```").FindAllSubmatch(manual, -1) {
		example = append(example, block[1]...)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/filter_rust", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			for _, name := range []string{"HOME", "XDG_CACHE_HOME", "CARGO_HOME", "RUSTUP_HOME"} {
				if value, set := os.LookupEnv(name); set {
					env.Setenv(name, value)
				}
			}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return os.WriteFile(filepath.Join(env.WorkDir, "manual.rs"), example, 0o666)
		},
	})
}
