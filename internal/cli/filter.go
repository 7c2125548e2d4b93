package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/internal/app"
	"github.com/wasmrouter/wasmrouter/wasm"
)

func filterCommand() *cobra.Command {
	command := group("filter", "Write, build and try filters, with no broker")
	command.AddCommand(filterNewCommand(), filterBuildCommand(), filterRunCommand())
	return command
}

func filterNewCommand() *cobra.Command {
	var language string
	command := &cobra.Command{
		Use:   "new DIR",
		Short: "Write a small filter, with its test, its SDK and sample messages",
		Args:  arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			dir := args[0]
			if err := wasm.NewProject(dir, language); err != nil {
				return err
			}
			_, err := fmt.Fprintf(command.OutOrStdout(), "Wrote a filter in %s. Try it with:\n  router filter build %[1]s\n  router filter run %[1]s < %s\n",
				dir, filepath.Join(dir, "sample.jsonl"))
			return err
		},
	}
	command.Flags().StringVar(&language, "lang", "go", "the `language`: go or rust")
	return command
}

func filterBuildCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "build DIR",
		Short: "Compile a Go or Rust filter to DIR/" + wasm.ModuleFile,
		Args:  arguments(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			dir := args[0]
			module, err := wasm.Build(command.Context(), dir)
			if err != nil {
				return err
			}
			host := app.NewFilterHost(command.Context(), warningLogger(command))
			defer host.Close()
			if _, err := host.Load(command.Context(), wasm.Spec{Name: dir, Module: module}); errors.Is(err, wasm.ErrCannotStart) {
				command.PrintErrf("The module loads, but with no config, %v\n", err)
			} else if err != nil {
				return err
			}
			path := filepath.Join(dir, wasm.ModuleFile)
			if err := replaceFile(path, module); err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "Wrote %s\nsha256 = \"%x\"\n", path, sha256.Sum256(module))
			return err
		},
	}
}

// replaceFile never lets a router that is starting see half of the file.
func replaceFile(path string, content []byte) error {
	draft := fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	defer os.Remove(draft)
	if err := os.WriteFile(draft, content, 0o666); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
