package amqp

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

var kinds = []testbroker.Kind{testbroker.RabbitAMQP, testbroker.RabbitAMQPQuorum}

func TestConformance(t *testing.T) {
	for _, kind := range kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			bridgetest.Suite{Kind: kind, New: New}.Run(t)
		})
	}
}
