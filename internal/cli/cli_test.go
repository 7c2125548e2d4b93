package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wasmrouter/wasmrouter/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"router": func() { os.Exit(cli.Main()) }})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// With the user's caches, a module is compiled once and not in every script.
			for _, name := range []string{"HOME", "XDG_CACHE_HOME", "GOCACHE"} {
				env.Setenv(name, os.Getenv(name))
			}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			examples, err := filepath.Abs("../../config/examples")
			env.Setenv("EXAMPLES", examples)
			return err
		},
	})
}
