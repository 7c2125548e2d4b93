package wasm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

const (
	rustTarget = "wasm32-unknown-unknown"

	rustManifest = `[package]
name = "filter"
version = "0.1.0"
edition = "2021"
publish = false

[lib]
crate-type = ["cdylib"]

[dependencies]
wasmrouter = { path = "sdk" }

[profile.release]
lto = true
codegen-units = 1
strip = true

# With this, it builds inside another workspace too.
[workspace]
`
)

func rustCrate() fileSet {
	files := fileSet{"Cargo.toml": rustManifest, ".gitignore": "/target/\n"}
	files.add("sdk/rust", "sdk")
	return files
}

// CheckRust says what to install if Rust cannot build a filter in dir, where a
// rust-toolchain.toml may choose the compiler.
func CheckRust(ctx context.Context, dir string) error {
	for _, program := range []string{"cargo", "rustc"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("there is no %s command on the PATH: install Rust from https://rustup.rs, then run: rustup target add %s", program, rustTarget)
		}
	}
	library, err := runRustTool(ctx, dir, "rustc", "--print", "target-libdir", "--target", rustTarget)
	if err != nil {
		return err
	}
	if _, err := os.Stat(string(bytes.TrimSpace(library))); err != nil {
		return fmt.Errorf("this Rust lacks the %s target: install it with: rustup target add %[1]s", rustTarget)
	}
	return nil
}

func buildRust(ctx context.Context, dir, output string) error {
	if err := CheckRust(ctx, dir); err != nil {
		return err
	}
	// Cargo's settings can move what it builds, so it is asked where that is.
	events, err := runRustTool(ctx, dir, "cargo", "rustc", "--lib", "--release", "--target", rustTarget,
		"--message-format=json-render-diagnostics", "--", "-Clink-arg=--export="+exportStackPointer)
	if err != nil {
		return err
	}
	var built string
	for line := range bytes.Lines(events) {
		var event struct{ Filenames []string }
		_ = json.Unmarshal(line, &event) // a macro may print anything in between
		for _, name := range event.Filenames {
			if strings.HasSuffix(name, ".wasm") {
				built = name
			}
		}
	}
	if built == "" {
		return errors.New(`cargo made no module: Cargo.toml needs crate-type = ["cdylib"] under [lib]`)
	}
	module, err := os.ReadFile(built)
	if err != nil {
		return err
	}
	return os.WriteFile(output, module, 0o666)
}

func runRustTool(ctx context.Context, dir, program string, args ...string) ([]byte, error) {
	var said bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Stderr = dir, &said
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s in %s: %w\n%s", program, dir, err, bytes.TrimSpace(said.Bytes()))
	}
	return output, nil
}
