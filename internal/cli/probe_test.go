package cli_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

func TestProbe(t *testing.T) {
	queue := testbroker.NATS.Shared(t).MissingQueue(testbroker.QueueOptions{})
	dead, proxy := queue.Proxied(t)
	proxy.Close()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/probe", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("LIVE", queue.URL.Host)
			env.Setenv("DEAD", dead.URL.Host)
			env.Setenv("LOGIN", testbroker.Username+":"+testbroker.Password)
			return nil
		},
	})
}
