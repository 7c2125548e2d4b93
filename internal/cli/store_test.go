package cli_test

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/local"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

// Each script starts with a store in "data": m1 is held and m2 pending for east, and m2 and m3 are pending for west.
func TestStoreScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/store", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			store, err := local.Open(local.Options{Dir: filepath.Join(env.WorkDir, "data")})
			if err != nil {
				return err
			}
			log := storetest.OpenLog(t, store, storetest.Spec("east", "west"))
			storetest.Append(t, log, storetest.Entry("m1", "east"), storetest.Entry("m2", "east", "west"), storetest.Entry("m3", "west"))
			change := router.Change{Holds: []router.ParkedUnit{{Hold: router.Hold{Reason: "refused"}}}}
			storetest.Park(&change, storetest.ReadAll(t, log.Queue("east"))[0])
			storetest.Must(t, log.Queue("east").Apply(&change))
			return store.Close()
		},
	})
}
