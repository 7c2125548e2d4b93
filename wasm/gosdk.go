package wasm

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed sdk/*.go sdk/abi/*.go sdk/jsonpath/*.go
var goSDK embed.FS

const (
	sdkModulePath = "github.com/wasmrouter/wasmrouter/wasm/sdk"
	// sdkGoVersion is the first Go that can export a function from WebAssembly.
	sdkGoVersion = "go 1.24\n"
)

// WriteGoModule makes dir a Go module in which a filter builds with no
// download: it writes go.mod, and the SDK's sources into dir/sdk. It fails
// rather than overwrite a file.
func WriteGoModule(dir string) error {
	files := map[string]string{
		"go.mod":     "module filter\n\n" + sdkGoVersion + "\nrequire " + sdkModulePath + " v0.0.0\n\nreplace " + sdkModulePath + " => ./sdk\n",
		"sdk/go.mod": "module " + sdkModulePath + "\n\n" + sdkGoVersion,
	}
	err := fs.WalkDir(goSDK, "sdk", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, "_test.go") {
			return err
		}
		content, err := goSDK.ReadFile(name)
		files[name] = string(content)
		return err
	})
	if err != nil {
		return err
	}
	for name, content := range files {
		if err := writeNewFile(filepath.Join(dir, name), content); err != nil {
			return err
		}
	}
	return nil
}

func writeNewFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.WriteString(content); err != nil {
		return err
	}
	return file.Close()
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
	if said, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build in %s: %w\n%s", dir, err, said)
	}
	return nil
}
