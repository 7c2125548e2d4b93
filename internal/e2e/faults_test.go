package e2e

import (
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
)

// linkDelay paces a route, so that a fault finds it in the middle of its backlog.
const linkDelay = 5 * time.Millisecond

func slowed(t *testing.T, queue *testbroker.Queue) *testbroker.Queue {
	proxied, proxy := queue.Proxied(t)
	proxy.SetLatency(linkDelay)
	return proxied
}

// inject spreads the faults over the first part of the backlog.
func (a *audit) inject(faults ...func()) {
	a.t.Helper()
	for i, fault := range faults {
		a.await(min(max(a.count()+1, (i+1)*a.traffic.count/(len(faults)+3)), a.traffic.count))
		// A consumer that has lagged may catch up in one burst, so the last faults are allowed to miss.
		if a.count() == a.traffic.count && i <= (len(faults)-1)/2 {
			a.t.Fatalf("the backlog was gone before fault %d, so the test shows nothing", i+1)
		}
		fault()
	}
}

var sourceKinds = append([]testbroker.Kind{testbroker.NATSLimits, testbroker.RabbitAMQPQuorum}, testbroker.Kinds...)

func TestKillLosesAndReordersNothing(t *testing.T) {
	t.Parallel()
	for _, source := range sourceKinds {
		t.Run(source.Name, func(t *testing.T) {
			from, to := source.Shared(t).Queue(t), testbroker.NATSLimits.Shared(t).Queue(t)
			backlog := traffic{count: 30_000, units: 200}
			backlog.fill(t, from)

			running := startRouter(t, routeConfig(from, slowed(t, to)))
			crash := func() { running.kill(); running.start() }
			audit := backlog.watch(t, to)
			audit.inject(crash, crash, crash)
			t.Logf("%d repeats", audit.end())
		})
	}
}

// brokerFaults cut the connections, silence them, and crash the broker. The
// broker learns that a silent connection is dead only well after the router has.
func brokerFaults(t *testing.T, proxy *testbroker.Proxy, broker *testbroker.Broker) []func() {
	silence := func() {
		proxy.Silence()
		ending := time.AfterFunc(7*time.Second, proxy.EndSilent)
		t.Cleanup(func() { ending.Stop() })
	}
	restart := func() {
		broker.Kill()
		must(t, broker.Start())
	}
	return []func(){proxy.Cut, silence, restart}
}

func TestSourceFaultsLoseAndReorderNothing(t *testing.T) {
	t.Parallel()
	for _, kind := range sourceKinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			source := kind.Private(t)
			queue, to := source.Queue(t), testbroker.NATSLimits.Shared(t).Queue(t)
			backlog := traffic{count: 6000, units: 20}
			backlog.fill(t, queue)

			from, proxy := queue.Proxied(t)
			startRouter(t, impatient(withWindow(routeConfig(from, slowed(t, to)), 500)))
			audit := backlog.watch(t, to)
			audit.inject(brokerFaults(t, proxy, source)...)
			t.Logf("%d repeats", audit.end())
		})
	}
}

func TestSinkFaultsLoseAndReorderNothing(t *testing.T) {
	t.Parallel()
	for _, kind := range testbroker.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			sink := kind.Private(t)
			from, queue := testbroker.NATSLimits.Shared(t).Queue(t), sink.Queue(t)
			backlog := traffic{count: 6000, units: 20}
			backlog.fill(t, from)

			to, proxy := queue.Proxied(t)
			proxy.SetLatency(linkDelay)
			startRouter(t, impatient(withWindow(routeConfig(from, to), 100)))
			audit := backlog.watch(t, queue)
			audit.inject(brokerFaults(t, proxy, sink)...)
			t.Logf("%d repeats", audit.end())
		})
	}
}

func TestRouterWaitsForBrokersThatAreDown(t *testing.T) {
	t.Parallel()
	broker := testbroker.NATS.Private(t)
	from, to := broker.Queue(t), broker.MissingQueue(testbroker.QueueOptions{})
	backlog := traffic{count: 100, units: 5}
	backlog.fill(t, from)
	broker.Stop()

	running := startRouter(t, routeConfig(from, to))
	running.awaitLog("cannot connect")
	must(t, broker.Start())
	running.awaitLog(to.Name + `\"`)
	must(t, to.Declare())
	backlog.watch(t, to).endOnce()
}

func TestAnAckForALostConnectionNeverSettlesANewerMessage(t *testing.T) {
	t.Parallel()
	for _, kind := range testbroker.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			source, to := kind.Shared(t).Queue(t), testbroker.NATS.Shared(t).QueueWith(t, testbroker.QueueOptions{Capacity: 1})
			send(t, to, text("takes the only place"))
			from, proxy := source.Proxied(t)
			unit := traffic{count: 2, units: 1}
			unit.fillPart(t, source, 0, 1)
			running := startRouter(t, routeConfig(from, to))
			running.awaitStatus("the first is put off", func(route router.RouteStatus) bool { return route.Destinations[0].WaitReason != "" })

			running.operate("pause")
			proxy.Cut()
			running.operate("resume")
			unit.fillPart(t, source, 1, 2)
			running.awaitStatus("the first has come again, and the second", func(route router.RouteStatus) bool { return route.Received >= 3 })
			take(t, to, 1)
			running.awaitStatus("the first is sent, and the next put off", func(route router.RouteStatus) bool {
				return route.Destinations[0].Sent > 0 && route.Destinations[0].WaitReason != ""
			})
			running.kill()

			running.start()
			unit.watch(t, to).end()
		})
	}
}
