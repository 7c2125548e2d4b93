package wasm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	sdkModulePath = "github.com/wasmrouter/wasmrouter/wasm/sdk"
	// sdkGoVersion is the first Go that can export a function from WebAssembly.
	sdkGoVersion = "go 1.24\n"
)

// WriteGoModule makes dir a Go module in which a filter builds with no
// download: it writes go.mod, and the SDK's sources into dir/sdk. It fails
// rather than overwrite a file.
func WriteGoModule(dir string) error { return goModule().write(dir) }

func goModule() fileSet {
	files := fileSet{
		"go.mod":     "module filter\n\n" + sdkGoVersion + "\nrequire " + sdkModulePath + " v0.0.0\n\nreplace " + sdkModulePath + " => ./sdk\n",
		"sdk/go.mod": "module " + sdkModulePath + "\n\n" + sdkGoVersion,
	}
	files.add("sdk", "sdk")
	maps.DeleteFunc(files, func(name, _ string) bool {
		return strings.HasSuffix(name, "_test.go") || strings.HasPrefix(name, "sdk/rust/")
	})
	return files
}

// BuildGo compiles the Go filter in dir to the file at output, with the go
// command. One version of Go makes the same bytes wherever dir is.
func BuildGo(ctx context.Context, dir, output string) error {
	output, err := filepath.Abs(output)
	if err != nil {
		return err
	}
	build := exec.CommandContext(ctx, "go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -buildid=", "-o", output, ".")
	build.Dir = dir
	build.Env = append(build.Environ(), "GOOS=wasip1", "GOARCH=wasm", "GOWORK=off", "GOFLAGS=")
	said, err := build.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("there is no go command on the PATH: install Go 1.24 or later, from https://go.dev/dl")
	}
	if err != nil {
		return fmt.Errorf("go build in %s: %w\n%s", dir, err, bytes.TrimSpace(said))
	}
	return nil
}
