package cli

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/wasmrouter/wasmrouter/filters"
)

//go:embed starter/router.hcl
var starterConfig string

const (
	starterConfigFile = "router.hcl"
	starterFilterDir  = "filter"
	starterFilter     = "redact"
)

const starterHint = `Wrote %s, and a filter with its source in %s. Next:

  router run %[1]s

and in another terminal:

  router send nats://127.0.0.1:4222 --queue orders '{"order":1,"card":"4111"}'
  router receive nats://127.0.0.1:4222 --queue orders.safe
  router status

After editing the filter: router filter build %[2]s
`

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write the demo's config and filter into a folder, to edit and run",
		Args:  arguments(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			dir := "."
			if len(args) == 1 {
				dir = args[0]
			}
			configFile, err := writeStarter(dir, starterConfig)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), starterHint,
				configFile, filepath.Join(dir, starterFilterDir))
			return err
		},
	}
}

// writeStarter writes a config with the starter filter beside it, and overwrites nothing.
func writeStarter(dir, config string) (configFile string, err error) {
	configFile, filterDir := filepath.Join(dir, starterConfigFile), filepath.Join(dir, starterFilterDir)
	for _, path := range []string{configFile, filterDir} {
		if _, err := os.Lstat(path); err == nil {
			return "", fmt.Errorf("%s is there already; move it, or name another folder", path)
		}
	}
	if err := filters.WriteSource(starterFilter, filterDir); err != nil {
		return "", err
	}
	module, _ := filters.Builtin(starterFilter) // its source was there
	if err := os.WriteFile(filepath.Join(filterDir, "filter.wasm"), module, 0o666); err != nil {
		return "", err
	}
	return configFile, os.WriteFile(configFile, []byte(config), 0o666)
}
