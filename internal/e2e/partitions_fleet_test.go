//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
)

// fleet is routers that share a store on a cluster, which their configs call the broker "cluster".
type fleet struct {
	t       testing.TB
	cluster *testbroker.Cluster
	// store keeps the fleet apart from others on the cluster.
	store  string
	routes string
	// running are those that are meant to work.
	running []*replica
	made    int
}

// replica is a router with a network of its own to the cluster.
type replica struct {
	*routerProcess
	network testbroker.Network
	// preamble is its config but for the routes.
	preamble string
}

// newFleet starts that many routers at the same moment.
func newFleet(t testing.TB, cluster *testbroker.Cluster, size int, routes string) *fleet {
	f := &fleet{t: t, cluster: cluster, store: cluster.Nodes[0].MissingQueue(testbroker.QueueOptions{}).Name, routes: routes}
	for range size {
		f.join()
	}
	return f
}

// join starts a router. Each prefers another node, so that the loss of any node is some router's loss.
func (f *fleet) join() *replica {
	r := &replica{network: f.cluster.Proxied(f.t)}
	urls := r.network.URLs()
	for i := range urls {
		urls[i] = strconv.Quote(urls[i])
	}
	first := f.made % len(urls)
	f.made++
	r.preamble = fmt.Sprintf(`
broker "cluster" {
  url      = [%s]
  username = %q
  password = %q
}
store {
  broker = "cluster"
  name   = %q
  lease  = "3s"
}
`, strings.Join(slices.Concat(urls[first:], urls[:first]), ", "), testbroker.Username, testbroker.Password, f.store)
	r.routerProcess = startRouter(f.t, r.preamble+f.routes)
	f.running = append(f.running, r)
	return r
}

// without stops counting on a replica, and returns it.
func (f *fleet) without(gone *replica) *replica {
	f.running = slices.DeleteFunc(f.running, func(r *replica) bool { return r == gone })
	return gone
}

func (f *fleet) with(back *replica) { f.running = append(f.running, back) }

// fleetRoute is a route from a queue of the cluster. Its consumer is named, since no two replicas have the same URLs.
func fleetRoute(name string, from *testbroker.Queue, partitions int, more ...string) string {
	return fmt.Sprintf(`
route %q {
  from "cluster" {
    queue    = %q
    consumer = %[1]q
  }
  partitions = %[3]d
  %[4]s
}
`, name, from.Name, partitions, strings.Join(more, "\n"))
}

// awaitAll waits for one pass in which every route of every running replica is in some state.
func (f *fleet) awaitAll(what string, holds func(router.RouteStatus) bool) {
	f.t.Helper()
	eventually(f.t, what, func() bool {
		for _, r := range f.running {
			if slices.ContainsFunc(r.routes(), func(route router.RouteStatus) bool { return !holds(route) }) {
				time.Sleep(50 * time.Millisecond)
				return false
			}
		}
		return true
	})
}

// awaitShares waits until each running replica works on an equal share of the partitions, and no other has any.
func (f *fleet) awaitShares(partitions int) {
	f.t.Helper()
	f.awaitAll(fmt.Sprintf("%d replicas share %d partitions", len(f.running), partitions), func(route router.RouteStatus) bool {
		roster := route.Roster
		return route.Role == router.Active && len(route.Partitions) == partitions/len(f.running) &&
			len(roster.Replicas) == len(f.running) && len(roster.Holders) == partitions && !slices.Contains(roster.Holders, "")
	})
}

// awaitEmpty waits until nothing is left that could yet be sent, or is held.
func (f *fleet) awaitEmpty() {
	f.t.Helper()
	f.awaitAll("the store is empty", func(route router.RouteStatus) bool {
		return route.Unacknowledged == 0 &&
			!slices.ContainsFunc(route.Destinations, func(to router.DestinationStatus) bool { return to.Pending > 0 || to.HeldUnits > 0 })
	})
}

// reader is the replica that reads the source of the first route.
func (f *fleet) reader() (found *replica) {
	f.t.Helper()
	eventually(f.t, "a replica reads the source", func() bool {
		at := slices.IndexFunc(f.running, func(r *replica) bool { return r.routes()[0].Source.Connected })
		if at >= 0 {
			found = f.running[at]
		}
		return found != nil
	})
	return found
}

// throughAnyNode reaches a queue of the cluster whichever node is down.
func throughAnyNode(t testing.TB, cluster *testbroker.Cluster) func(*testbroker.Queue) bridge.Broker {
	return func(queue *testbroker.Queue) bridge.Broker {
		var ways []bridge.Broker
		for _, node := range cluster.Nodes {
			there := *queue
			there.URL = node.URL()
			ways = append(ways, bridgeTo(t, &there))
		}
		return bridge.Failover(ways...)
	}
}

// forgetful is a stream that would store a router's second copy of a message, and so show it.
func forgetful(t testing.TB, cluster *testbroker.Cluster) *testbroker.Queue {
	return cluster.Stream(t, testbroker.QueueOptions{DuplicateWindow: 100 * time.Millisecond})
}

// expectStoredOnce goes by the stream's own count, since an audit that loses its connection reads some twice.
func expectStoredOnce(t testing.TB, queue *testbroker.Queue, sent int) {
	t.Helper()
	if stored := int(streamState(t, queue).LastSeq); stored != sent {
		t.Errorf("of %d messages, stream %s has stored %d copies", sent, queue.Name, stored)
	}
}
