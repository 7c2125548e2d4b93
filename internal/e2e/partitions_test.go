//go:build unix

package e2e

import (
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
)

func TestSuccessorSendsTheDeadReplicasBacklogFirst(t *testing.T) {
	t.Parallel()
	const partitions, stored = 6, 1500
	cluster := testbroker.SharedCluster(t)
	from, queue := cluster.Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	backlog := traffic{count: 2 * stored, units: 30}
	backlog.fillPart(t, from, 0, stored)

	to, proxy := unreachable(t, queue)
	f := newFleet(t, cluster, 1, brokerBlock("to", to)+fleetRoute("test", from, partitions, toBlock("to", to)))
	dead := f.running[0]
	dead.awaitStatus("all is stored", func(route router.RouteStatus) bool { return route.Destinations[0].Pending == stored })
	eventually(t, "the source is empty", func() bool { return depth(t, from) == 0 })
	f.without(dead).kill()

	backlog.fillPart(t, from, stored, backlog.count)
	must(t, proxy.Up())
	f.join()
	backlog.watch(t, queue).end()
}

// loadedFleet has an exactly_once route under load. Its end checks that every message came once, and in order.
func loadedFleet(t *testing.T, size, partitions int) (f *fleet, awaitFlow, end func()) {
	cluster := testbroker.SharedCluster(t)
	from, to := cluster.Queue(t), forgetful(t, cluster)
	f = newFleet(t, cluster, size, fleetRoute("test", from, partitions, `guarantee = "exactly_once"`, toBlock("cluster", to)))
	load := startLoad(t, bridgeTo(t, from), from, endless.watch(t, to))
	f.awaitShares(partitions)
	load.awaitFlow()
	return f, load.awaitFlow, func() {
		sent := load.end()
		f.awaitEmpty()
		expectStoredOnce(t, to, sent)
	}
}

func TestJoiningAndLeavingMovePartitions(t *testing.T) {
	t.Parallel()
	const partitions = 6
	f, awaitFlow, end := loadedFleet(t, 1, partitions)
	join, leave := func() { f.join() }, func() { f.without(f.reader()).stop() }
	for _, change := range []func(){join, join, leave, leave} {
		change()
		f.awaitShares(partitions)
		awaitFlow()
	}
	end()
}

func TestPartitionsAreRecountedUnderLoad(t *testing.T) {
	t.Parallel()
	f, awaitFlow, end := loadedFleet(t, 2, 6)
	for _, recount := range []struct {
		line       string
		partitions int
	}{{"partitions = 2", 2}, {"partitions = 8", 8}} {
		// Until the last has the new count, the replicas disagree.
		for _, r := range f.running {
			r.stop()
			r.configure(r.preamble + strings.Replace(f.routes, "partitions = 6", recount.line, 1))
			r.start()
			r.awaitStatus("it has joined", func(route router.RouteStatus) bool { return route.Role != "" })
			awaitFlow()
		}
		f.awaitShares(recount.partitions)
		awaitFlow()
	}
	end()
}
