//go:build unix

package e2e

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

var clusterLaps = flag.Int("cluster-laps", 1, "how often the cluster test goes through its faults")

// TestFleetSurvivesEachFault has one load go four ways. It is not parallel: elections
// and leases go by the clock, and a starved machine would add faults of its own.
func TestFleetSurvivesEachFault(t *testing.T) {
	const partitions = 6
	cluster := testbroker.PrivateCluster(t)
	anyNode := throughAnyNode(t, cluster)
	from, atLeastOnce := cluster.Stream(t, testbroker.QueueOptions{}), forgetful(t, cluster)
	// Doubts are settled by reading the streams, and by ActiveMQ's markers. A work queue would leave some to an operator after an election.
	kept, deduplicating, activeMQ := forgetful(t, cluster), cluster.Stream(t, testbroker.QueueOptions{}), testbroker.ActiveMQ.Shared(t).Queue(t)

	f := newFleet(t, cluster, 3, strings.Replace(brokerBlock("activemq", slowed(t, activeMQ)), "60s", "6s", 1)+
		fleetRoute("exactly", from, partitions, `guarantee = "exactly_once"`, toBlock("cluster", kept), toBlock("cluster", deduplicating), toBlock("activemq", activeMQ))+
		fleetRoute("least", from, partitions, toBlock("cluster", atLeastOnce)))
	for _, r := range f.running {
		// Every step then takes so long that a fault finds messages at each.
		for _, proxy := range r.network {
			proxy.SetLatency(2 * linkDelay)
		}
	}
	audits := []*audit{endless.watch(t, activeMQ)}
	for _, queue := range []*testbroker.Queue{kept, deduplicating, atLeastOnce} {
		audits = append(audits, endless.watchThrough(t, anyNode, queue))
	}
	load := startLoad(t, anyNode(from), from, audits...)
	f.awaitShares(partitions)
	load.awaitFlow()

	ofRouter := func(harm, mend func(*replica)) func() func() {
		return func() func() {
			victim := f.without(f.reader())
			harm(victim)
			return func() { mend(victim); f.with(victim) }
		}
	}
	ofLeader := func(stream *testbroker.Queue, harm, mend func(*testbroker.Node)) func() func() {
		return func() func() {
			victim := cluster.MustLeader(t, stream.Name)
			harm(victim)
			return func() { mend(victim); must(t, cluster.AwaitReplicas(stream.Name)) }
		}
	}
	faults := []struct {
		name   string
		inject func() (mend func())
	}{
		{"a killed router", ofRouter((*replica).kill, (*replica).start)},
		{"a killed leader", ofLeader(deduplicating, (*testbroker.Node).Kill, func(node *testbroker.Node) { must(t, node.Start()) })},
		{"a frozen router", ofRouter((*replica).freeze, (*replica).thaw)},
		{"a router cut off", ofRouter(func(r *replica) { r.network.Isolate() }, func(r *replica) { r.network.Rejoin() })},
		{"a leader cut off", ofLeader(kept, cluster.Isolate, cluster.Rejoin)},
	}
	for range *clusterLaps {
		for _, fault := range faults {
			mend := fault.inject()
			began := time.Now()
			load.awaitFlow()
			flowing := time.Now()
			mend()
			f.awaitShares(partitions)
			load.awaitFlow()
			t.Logf("caught up %.1f s after %s, and was even again %.1f s after it was mended", flowing.Sub(began).Seconds(), fault.name, time.Since(flowing).Seconds())
		}
	}

	sent := load.end()
	f.awaitEmpty()
	for _, r := range f.running {
		r.stop()
	}
	expectStoredOnce(t, kept, sent)
	expectStoredOnce(t, deduplicating, sent)
	audits[0].endOnce()
	expectEmpty(t, activeMQ)
	t.Logf("%d messages; at_least_once repeated %d", sent, int(streamState(t, atLeastOnce).LastSeq)-sent)
}
