//go:build unix

package e2e

import (
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// BenchmarkReplicas drains a backlog into a destination that takes 500 kB a second
// on each connection. Each run takes about half a minute, so give it -benchtime 1x.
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

// drainRate is in messages a second, from the first one's being sent to the source until the last one has arrived.
func drainRate(b *testing.B, sink testbroker.Kind, replicas, partitions int) float64 {
	cluster := testbroker.SharedCluster(b)
	from, queue := cluster.Queue(b), sink.Shared(b).Queue(b)
	to, proxy := queue.Proxied(b)
	proxy.SetRate(500_000)
	f := newFleet(b, cluster, replicas, brokerBlock("to", to)+fleetRoute("test", from, partitions, toBlock("to", to)))
	f.awaitShares(partitions)

	backlog := traffic{count: 9000, units: 1000}
	audit, began := backlog.watch(b, queue), time.Now()
	backlog.fill(b, from)
	audit.await(backlog.count)
	took := time.Since(began)
	audit.end()
	b.Logf("%d replicas with %d partitions had %d connections to the destination", replicas, partitions, proxy.Connections())
	for _, r := range f.running {
		r.stop()
	}
	return float64(backlog.count) / took.Seconds()
}
