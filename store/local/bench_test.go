package local

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

// An operation is one message of 1 KiB, so -benchtime=10000000x makes a store of ten million.

const benchBatch = 256

// benchBodies compress to about a half.
var benchBodies = sync.OnceValue(func() (bodies [][]byte) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 4096 {
		var body []byte
		for len(body) < 1024 {
			body = fmt.Appendf(body, `{"article":"%08x","quantity":%d,"price":%.2f},`, random.Uint32(), random.IntN(100), random.Float64()*1000)
		}
		bodies = append(bodies, body[:1024])
	}
	return bodies
})

type load struct {
	level      router.Reliability
	identities bool
}

// produce appends count messages, with a source's window of them unacknowledged at most.
func (l load) produce(b *testing.B, log router.Log, count int) {
	window, bodies := make(chan struct{}, 4096/benchBatch), benchBodies()
	for sent := 0; sent < count; {
		entries := make([]*router.Entry, min(benchBatch, count-sent))
		for i := range entries {
			sent++
			id := fmt.Sprint("ID:", sent)
			entries[i] = &router.Entry{To: []string{"a"}, Unit: id, Reliability: l.level, Message: &message.Message{ID: id, Body: bodies[sent%len(bodies)]}}
			if binary.BigEndian.PutUint64(entries[i].Key[:], rand.Uint64()); l.identities {
				entries[i].Identity = bridge.KeyOf(id)
			}
		}
		window <- struct{}{}
		must(b, log.Append(b.Context(), entries, func(error) { <-window }))
	}
	for range cap(window) {
		window <- struct{}{}
	}
}

func consume(b *testing.B, queue router.Queue, count int, decide func(*router.Change, *router.Entry)) {
	buffer := make([]*router.Entry, 0, benchBatch)
	for count > 0 {
		entries, err := queue.Read(buffer, math.MaxInt)
		if must(b, err); len(entries) == 0 {
			<-queue.Ready()
			continue
		}
		var change router.Change
		for _, entry := range entries {
			if _, err := queue.IsParked(entry.Unit + "?"); err != nil {
				b.Fatal(err)
			}
			decide(&change, entry)
		}
		must(b, queue.Apply(&change))
		count -= len(entries)
	}
}

func finish(change *router.Change, entry *router.Entry) {
	change.Finished = append(change.Finished, entry)
}

// measure reports the rate of work on b.N messages, and the most memory that Go held meanwhile.
func measure(b *testing.B, name string, work func()) {
	done, began := make(chan struct{}), time.Now()
	var peak uint64
	var watcher sync.WaitGroup
	watcher.Go(func() {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		for {
			metrics.Read(samples)
			peak = max(peak, samples[0].Value.Uint64()-samples[1].Value.Uint64())
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	work()
	b.ReportMetric(float64(b.N)/time.Since(began).Seconds(), name+"-msg/s")
	close(done)
	watcher.Wait()
	b.ReportMetric(float64(peak)/1e6, name+"-MB")
}

func (l load) forward(b *testing.B, log router.Log) {
	b.ResetTimer()
	measure(b, "forward", func() {
		var consumer sync.WaitGroup
		consumer.Go(func() { consume(b, log.Queue("a"), b.N, finish) })
		l.produce(b, log, b.N)
		consumer.Wait()
	})
	b.StopTimer()
}

func isSync(op errorfs.Op) bool {
	return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData
}

func BenchmarkForward(b *testing.B) {
	slow := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if isSync(op) {
			time.Sleep(5 * time.Millisecond)
		}
		return nil
	}))
	for _, c := range []struct {
		name string
		fs   vfs.FS
		load load
	}{
		{"assured", nil, load{level: router.Assured}},
		{"assured-5ms", slow, load{level: router.Assured}},
		{"identities", nil, load{level: router.Assured, identities: true}},
		{"reliable", nil, load{level: router.Reliable}},
		{"express", nil, load{level: router.Express}},
	} {
		b.Run(c.name, func(b *testing.B) {
			c.load.forward(b, storetest.OpenLog(b, mustOpen(b, Options{Dir: b.TempDir(), FS: c.fs}), storetest.Spec("a")))
		})
	}
}

func BenchmarkBacklog(b *testing.B) {
	for _, identities := range []bool{false, true} {
		b.Run(fmt.Sprint("identities=", identities), func(b *testing.B) {
			options := Options{Dir: b.TempDir()}
			store := mustOpen(b, options)
			measure(b, "fill", func() {
				load{router.Assured, identities}.produce(b, storetest.OpenLog(b, store, storetest.Spec("a")), b.N)
			})
			must(b, store.Close())
			summary, err := Summarize(options)
			must(b, err)
			b.ReportMetric(float64(summary.DiskBytes)/float64(b.N), "disk-B/msg")

			began := time.Now()
			log := storetest.OpenLog(b, mustOpen(b, options), storetest.Spec("a"))
			b.ReportMetric(time.Since(began).Seconds(), "open-s")
			measure(b, "drain", func() { consume(b, log.Queue("a"), b.N, finish) })
		})
	}
}

func BenchmarkForwardPastHeldUnits(b *testing.B) {
	held, assured := min(b.N, 1_000_000), load{level: router.Assured}
	log := storetest.OpenLog(b, mustOpen(b, Options{Dir: b.TempDir()}), storetest.Spec("a"))
	assured.produce(b, log, held)
	began := time.Now()
	consume(b, log.Queue("a"), held, func(change *router.Change, entry *router.Entry) {
		storetest.Park(change, entry)
		change.Holds = append(change.Holds, router.ParkedUnit{Unit: entry.Unit, Hold: router.Hold{Reason: "refused", Since: began}})
	})
	parking := time.Since(began)
	assured.forward(b, log)
	b.ReportMetric(float64(held)/parking.Seconds(), "park-msg/s")
}

// An operation here is one route that has forwarded a message and is now idle.
func BenchmarkIdleRoutes(b *testing.B) {
	store := mustOpen(b, Options{Dir: b.TempDir()})
	liveHeap := func() float64 {
		runtime.GC()
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return float64(sample[0].Value.Uint64())
	}
	before := liveHeap()
	for i := range b.N {
		log := storetest.OpenLog(b, store, router.LogSpec{Route: fmt.Sprint(i), Destinations: []string{"a"}})
		storetest.Append(b, log, storetest.Entry("1", "a"))
		consume(b, log.Queue("a"), 1, finish)
	}
	b.ReportMetric((liveHeap()-before)/float64(b.N), "live-B/route")
}
