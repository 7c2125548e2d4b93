// Package rusttest gives tests a Rust that can build filters.
package rusttest

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/userdir"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// Find puts such a Rust on the process's PATH. It prefers the user's own to the one from scripts/install-rust.
var Find = sync.OnceValue(func() error {
	if wasm.CheckRust(context.Background(), ".") == nil {
		return nil
	}
	cache, _ := userdir.Path() // without one, nothing is found
	programs := filepath.Join(cmp.Or(os.Getenv("WASMROUTER_BROKERS"), cache), "rust", "bin")
	if err := os.Setenv("PATH", programs+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
		return err
	}
	return wasm.CheckRust(context.Background(), ".")
})

// Require calls Find. If there is none it skips the
// test, or in CI fails it.
func Require(t testing.TB) {
	t.Helper()
	if err := Find(); err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("CI must run every test; run scripts/install-rust (%v)", err)
	} else if err != nil {
		t.Skipf("it needs Rust; run scripts/install-rust (%v)", err)
	}
}
