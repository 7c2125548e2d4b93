package streamlog

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// BenchmarkForward appends, reads and finishes messages of 1 KiB that do not compress.
func BenchmarkForward(b *testing.B) {
	for _, c := range []struct {
		replicas, partitions int
		exactlyOnce          bool
	}{{1, 1, false}, {1, 4, false}, {1, 1, true}, {3, 1, false}, {3, 4, false}, {3, 4, true}} {
		b.Run(fmt.Sprintf("replicas=%d/partitions=%d/exactly_once=%v", c.replicas, c.partitions, c.exactlyOnce), func(b *testing.B) {
			s := newSite(b)
			if c.replicas > 1 {
				s = siteAt(b, strings.Join(testbroker.SharedCluster(b).URLs(), ","))
			}
			logs := make([]waitingLog, c.partitions)
			for partition := range logs {
				o := s.options(partitioned(c.partitions, "a"))
				o.Replicas = c.replicas
				logs[partition] = openWith(b, o, Hold{Partition: partition})
			}
			forward(b, logs, c.exactlyOnce)
		})
	}
}

func forward(b *testing.B, logs []waitingLog, exactlyOnce bool) {
	const batch = 256
	noise, units, to := make([]byte, 1<<20), make([]string, 1000), []string{"a"}
	_, _ = rand.Read(noise)
	for i := range units {
		units[i] = fmt.Sprint("customer-", i)
	}
	var unsent, senders sync.WaitGroup
	unsent.Add(b.N)
	for _, l := range logs {
		senders.Go(func() {
			queue, buffer := l.Log.Queue("a"), make([]*router.Entry, 0, 2048)
			for {
				entries, err := queue.Read(buffer, 4<<20)
				if len(entries) > 0 {
					err = queue.Apply(&router.Change{Finished: entries, Sync: exactlyOnce})
					unsent.Add(-len(entries))
				} else if err == nil {
					<-queue.Ready()
				}
				if err != nil {
					return
				}
			}
		})
	}
	b.ReportAllocs()
	b.ResetTimer()
	for first := 0; first < b.N; first += batch {
		entries := make([]*router.Entry, min(batch, b.N-first))
		for i := range entries {
			n := first + i
			entries[i] = &router.Entry{Unit: units[n%len(units)], Key: bridge.Key{1}.At(uint64(n)), To: to, Message: &message.Message{Body: noise[n%1024<<10:][:1<<10]}}
			if exactlyOnce {
				entries[i].Identity = entries[i].Key
			}
		}
		must(b, logs[0].Append(b.Context(), entries, func(error) {}))
	}
	unsent.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
	for _, l := range logs {
		must(b, l.Close())
	}
	senders.Wait()
}
