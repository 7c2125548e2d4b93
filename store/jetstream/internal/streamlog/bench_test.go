package streamlog

import (
	"crypto/rand"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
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

// BenchmarkTakeover opens a partition that has much of one thing, and reports the memory for each.
func BenchmarkTakeover(b *testing.B) {
	const count, batch = 200_000, 4000
	for _, kind := range []string{"backlog", "identities", "parked_in_one_unit", "parked_units"} {
		b.Run(kind, func(b *testing.B) {
			s, spec := newSite(b), storetest.Spec("a")
			l := s.open(spec, Hold{})
			for first := 0; first < count; first += batch {
				entries, change := make([]*router.Entry, batch), router.Change{}
				for i := range entries {
					entries[i] = storetest.Entry(fmt.Sprint(first+i), "a")
					switch kind {
					case "identities":
						entries[i].Identity, entries[i].To = entries[i].Key, nil
					case "parked_units":
						entries[i].Unit = entries[i].Key.String()
					}
				}
				if storetest.Append(b, l, entries...); strings.HasPrefix(kind, "parked") {
					for _, entry := range storetest.ReadAll(b, l.Queue("a")) {
						storetest.Park(&change, entry)
					}
					must(b, l.Queue("a").Apply(&change))
				}
			}
			must(b, l.Close())
			o := s.options(spec)
			for b.Loop() {
				opened, err := Open(b.Context(), o, Hold{})
				must(b, err)
				must(b, opened.Close())
			}
			before := heapSize()
			openWith(b, o, Hold{}) // and kept until the end
			b.ReportMetric((heapSize()-before)/count, "B/item")
		})
	}
}

func heapSize() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
