package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/wasmrouter/wasmrouter/wasm"
	"github.com/wasmrouter/wasmrouter/wasm/rusttest"
)

const guestFile = "guest.wasm"

var (
	//go:embed guest.rs
	guestSource string
	//go:embed filter.rs
	filterSource []byte
)

func findRust() error {
	if err := rusttest.Find(); err != nil {
		return fmt.Errorf("it needs Rust; run scripts/install-rust: %w", err)
	}
	return nil
}

// buildGuest makes Bento's module.
func buildGuest(ctx context.Context, dir string) error {
	if err := findRust(); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, "rustc", "--edition=2021", "--target=wasm32-unknown-unknown", "--crate-type=cdylib",
		"-Copt-level=3", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "-Clink-arg=-zstack-size=65536", "-o", filepath.Join(dir, guestFile), "-")
	command.Stdin = strings.NewReader(guestSource)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building Bento's guest: %w\n%s", err, output)
	}
	return nil
}

// withRustFilter is the router with a filter that is built as a user would build it.
func withRustFilter(name string) contender {
	c := router(name, routerSettings{inRoute: fmt.Sprintf(`filter "id" { module = %q }`, wasm.ModuleFile)})
	start := c.start
	c.start = func(ctx context.Context, j *job) (*worker, error) {
		if err := buildFilter(ctx, j.dir); err != nil {
			return nil, err
		}
		return start(ctx, j)
	}
	return c
}

func buildFilter(ctx context.Context, dir string) error {
	if err := findRust(); err != nil {
		return err
	}
	if err := wasm.NewProject(dir, "rust"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "src", "lib.rs"), filterSource, 0o600); err != nil {
		return err
	}
	module, err := wasm.Build(ctx, dir)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, wasm.ModuleFile), module, 0o600)
}
