package cli_test

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/wasmrouter/wasmrouter/bridge/nats"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/jetstream"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

// The script starts with a store in which m1 and m2 are pending for east, and m2 for west.
func TestStoreOnABroker(t *testing.T) {
	endpoint, name := testbroker.NATS.Shared(t).MissingQueue(testbroker.QueueOptions{}).Endpoint(), rand.Text()
	store := jetstream.Open(jetstream.Options{Connect: nats.Connector(endpoint), Name: name})
	defer store.Close()
	spec := storetest.Spec("east", "west")
	spec.Partitions = 2
	replica := store.For(jetstream.Claim{}).Join(spec, router.Pauses{})
	lease, err := replica.Await(t.Context())
	storetest.Must(t, err)
	log, err := lease.OpenLog(t.Context())
	storetest.Must(t, err)
	storetest.Append(t, log, storetest.Entry("m1", "east"), storetest.Entry("m2", "east", "west"))
	storetest.Must(t, log.Close())
	lease.Release()
	replica.Leave()

	testscript.Run(t, testscript.Params{
		Dir: "testdata/store_shared", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("NATS", fmt.Sprintf("nats://%s:%s@%s", testbroker.Username, testbroker.Password, endpoint.URL.Host))
			env.Setenv("STORE", name)
			return nil
		},
	})
}
