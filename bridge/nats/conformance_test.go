package nats_test

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	natsbridge "github.com/wasmrouter/wasmrouter/bridge/nats"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbroker.Kind{testbroker.NATS, testbroker.NATSLimits} {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			bridgetest.Suite{Kind: kind, New: natsbridge.New, Settles: true}.Run(t)
		})
	}
}
