package e2e

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
)

// A quorum queue discards a message after 20 redeliveries, and each start of a direct route is one.
func TestACrashLoopDoesNotUseUpAHeldMessagesDeliveries(t *testing.T) {
	t.Parallel()
	from, to := testbroker.RabbitAMQPQuorum.Shared(t).Queue(t), testbroker.NATS.Shared(t).Queue(t)
	send(t, from, text("precious"))
	running := newRouter(t, withInTo(routeConfig(from, to), `when = "FALSE"`))
	for range 23 {
		running.start()
		eventually(t, "the message is held, or the route has paused", func() bool {
			route := running.routes()[0]
			return route.Destinations[0].HeldUnits == 1 || route.Paused != ""
		})
		running.kill()
	}

	running.start()
	running.awaitStatus("the route has paused", func(route router.RouteStatus) bool { return route.Paused != "" })
	running.configure(routeConfig(from, to))
	running.awaitLog("reloaded")
	running.operate("resume")
	expectBodies(t, to, "precious")
}
