// Package filters holds the filters that are built into the router: the
// examples, as source and as modules.
//
// Each is a module of its own, so it is just what its source builds, and only
// those that are used cost any memory. They are stored compressed.
package filters

//go:generate go run ./internal/generate

import (
	"bytes"
	"embed"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"weak"

	"github.com/klauspost/compress/gzip"

	"github.com/wasmrouter/wasmrouter/wasm"
)

var (
	//go:embed examples
	examples embed.FS
	//go:embed modules
	modules embed.FS
)

// Names lists the built-in filters, in order.
func Names() []string {
	entries, _ := examples.ReadDir("examples") // it is embedded, so it is there
	var names []string
	for _, entry := range entries {
		if entry.Name() != "internal" {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Builtin returns the module of a built-in filter. Callers share it, and must not change it.
func Builtin(name string) ([]byte, bool) {
	inflated.Lock()
	defer inflated.Unlock()
	module := inflated.modules[name].Value()
	if module == nil {
		content, err := inflate(name)
		if err != nil {
			return nil, false
		}
		module = &content
		inflated.modules[name] = weak.Make(module)
	}
	return *module, true
}

// inflated has the modules that were asked for since the last garbage collection,
// so that hundreds of routes with one filter do not each inflate it.
var inflated = struct {
	sync.Mutex
	modules map[string]weak.Pointer[[]byte]
}{modules: map[string]weak.Pointer[[]byte]{}}

func inflate(name string) ([]byte, error) {
	compressed, err := modules.ReadFile("modules/" + name + ".wasm.gz")
	if err != nil {
		return nil, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	// A gzip file ends in the size of its content.
	module := make([]byte, binary.LittleEndian.Uint32(compressed[len(compressed)-4:]))
	_, err = io.ReadFull(reader, module)
	return module, err
}

// WriteSource writes a built-in filter's source and test into dir, as a Go
// module that builds with no download. It fails rather than overwrite a file.
func WriteSource(name, dir string) error {
	if !slices.Contains(Names(), name) {
		return fmt.Errorf("there is no built-in filter %q", name)
	}
	if err := writePackage(name, dir, dir, map[string]bool{}); err != nil {
		return err
	}
	return wasm.WriteGoModule(dir)
}

// sharedImport matches the import of a package that the examples share.
var sharedImport = regexp.MustCompile(`"github\.com/wasmrouter/wasmrouter/filters/examples/(internal/\w+)"`)

// writePackage writes a folder of the examples into dir. The shared packages
// that it imports become packages of the module at root, which is named "filter".
func writePackage(name, dir, root string, written map[string]bool) error {
	source, err := fs.Sub(examples, "examples/"+name)
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, source); err != nil {
		return err
	}
	return fs.WalkDir(source, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(source, file)
		if err != nil {
			return err
		}
		for _, match := range sharedImport.FindAllSubmatch(content, -1) {
			if shared := string(match[1]); !written[shared] {
				written[shared] = true
				if err := writePackage(shared, filepath.Join(root, shared), root, written); err != nil {
					return err
				}
			}
		}
		return os.WriteFile(filepath.Join(dir, file), sharedImport.ReplaceAll(content, []byte(`"filter/$1"`)), 0o666)
	})
}
