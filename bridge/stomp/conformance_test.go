package stomp_test

import (
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

func TestConformance(t *testing.T) {
	// The suites mostly wait, so all run at once, which t.Parallel allows only with a core for each.
	var running sync.WaitGroup
	for _, kind := range []testbroker.Kind{testbroker.ActiveMQ, testbroker.RabbitSTOMP, testbroker.RabbitSTOMPQuorum} {
		// Over STOMP, RabbitMQ too declares a queue on first use.
		kind.CreatesQueues = true
		suite := bridgetest.Suite{Kind: kind, New: stomp.New, Settles: kind.Name == testbroker.ActiveMQ.Name, CommitText: "COMMIT\n"}
		running.Go(func() { t.Run(kind.Name, suite.Run) })
	}
	running.Wait()
}
