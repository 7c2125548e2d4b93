package stomp_test

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

func TestConformance(t *testing.T) {
	for _, kind := range []testbroker.Kind{testbroker.ActiveMQ, testbroker.RabbitSTOMP, testbroker.RabbitSTOMPQuorum} {
		// Over STOMP, RabbitMQ too declares a queue on first use.
		kind.CreatesQueues = true
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			bridgetest.Suite{Kind: kind, New: stomp.New, Settles: kind.Name == testbroker.ActiveMQ.Name, CommitText: "COMMIT\n"}.Run(t)
		})
	}
}
