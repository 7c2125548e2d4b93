//go:build unix

package e2e

import (
	"sync"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

// BenchmarkReplicas drains a backlog into a destination that takes 250 kB a second
// on each connection. A partition has a connection of its own, so it also shows what
// one replica does with three. Each case takes about a minute: give it -benchtime 1x.
func BenchmarkReplicas(b *testing.B) {
	for _, kind := range []testbroker.Kind{testbroker.RabbitAMQP, testbroker.NATS} {
		b.Run(kind.Name, func(b *testing.B) {
			var one, onePartitioned, three float64
			for b.Loop() {
				one += drainRate(b, kind, 1, 1)
				onePartitioned += drainRate(b, kind, 1, 3)
				three += drainRate(b, kind, 3, 3)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(one/float64(b.N), "one-msg/s")
			b.ReportMetric(onePartitioned/float64(b.N), "one-with-3-partitions-msg/s")
			b.ReportMetric(three/float64(b.N), "three-msg/s")
			b.ReportMetric(three/one, "three/one")
		})
	}
}

// drainRate is in messages a second, from the first arrival to the last.
func drainRate(b *testing.B, sink testbroker.Kind, replicas, partitions int) float64 {
	cluster := testbroker.SharedCluster(b)
	from, queue := cluster.Queue(b), sink.Shared(b).Queue(b)
	to, proxy := queue.Proxied(b)
	proxy.SetRate(250_000)
	f := newFleet(b, cluster, replicas, brokerBlock("to", to)+fleetRoute("test", from, partitions, toBlock("to", to)))
	f.awaitShares(partitions)

	backlog := traffic{count: 3000 * partitions, units: 1000 * partitions}
	audit := backlog.watch(b, queue)
	var filling sync.WaitGroup
	defer filling.Wait()
	filling.Go(func() {
		if err := transfer.Fill(patient(b), bridgeTo(b, from), from.Address(), backlog.count, backlog.nth); err != nil {
			b.Error(err)
		}
	})
	audit.await(1)
	early, began := audit.count(), time.Now()
	audit.await(backlog.count)
	took := time.Since(began)
	audit.end()
	b.Logf("%d replicas with %d partitions had %d connections to the destination", replicas, partitions, proxy.Connections())
	for _, r := range f.running {
		r.stop()
	}
	return float64(backlog.count-early) / took.Seconds()
}
