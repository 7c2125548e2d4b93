// Package rebuild compiles the built-in filters from their embedded sources,
// for the generator and for the test that checks its work.
package rebuild

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/wasmrouter/wasmrouter/filters"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// Module builds a filter as a user would, outside the checkout. It also returns
// a hash of the sources, which unlike the module is the same with any Go.
func Module(ctx context.Context, name string) (module []byte, sourceHash string, err error) {
	dir, err := os.MkdirTemp("", "filter")
	if err != nil {
		return nil, "", err
	}
	defer os.RemoveAll(dir)
	if err := filters.WriteSource(name, dir); err != nil {
		return nil, "", err
	}
	if sourceHash, err = hashSources(os.DirFS(dir)); err != nil {
		return nil, "", err
	}
	output := filepath.Join(dir, "filter.wasm")
	if err := wasm.BuildGo(ctx, dir, output); err != nil {
		return nil, "", err
	}
	module, err = os.ReadFile(output)
	return module, sourceHash, err
}

func hashSources(sources fs.FS) (string, error) {
	hash := sha256.New()
	err := fs.WalkDir(sources, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, "_test.go") {
			return err
		}
		content, err := fs.ReadFile(sources, name)
		fmt.Fprintf(hash, "%q %q\n", name, strings.ReplaceAll(string(content), "\r\n", "\n"))
		return err
	})
	return fmt.Sprintf("%x\n", hash.Sum(nil)), err
}
