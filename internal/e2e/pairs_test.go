package e2e

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

func TestEveryPairDeliversABacklogWholeOnceAndInOrder(t *testing.T) {
	t.Parallel()
	for _, source := range testbroker.Kinds {
		for _, sink := range testbroker.Kinds {
			t.Run(source.Name+" to "+sink.Name, func(t *testing.T) {
				from, to := source.Shared(t).Queue(t), sink.Shared(t).Queue(t)
				backlog := traffic{count: 1000, units: 50}
				backlog.fill(t, from)

				router := startRouter(t, routeConfig(from, to))
				audit := backlog.watch(t, to)
				audit.await(backlog.count)
				router.stop()
				audit.endOnce()
				expectEmpty(t, to)
				expectEmpty(t, from)
			})
		}
	}
}

func TestSIGTERMDrainsSoThatNothingIsRepeated(t *testing.T) {
	t.Parallel()
	for _, source := range testbroker.Kinds {
		t.Run(source.Name, func(t *testing.T) {
			// RabbitMQ has no duplicate detection to hide a repeat.
			from, to := source.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
			backlog := traffic{count: 3000, units: 50}
			backlog.fill(t, from)

			router := startRouter(t, withWindow(routeConfig(from, slowed(t, to)), 200))
			audit := backlog.watch(t, to)
			audit.await(300)
			router.stop()
			router.start()
			audit.await(backlog.count)
			router.stop()
			audit.endOnce()
			expectEmpty(t, to)
		})
	}
}
