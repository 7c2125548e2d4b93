package jetstream_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	client "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	natsbridge "github.com/wasmrouter/wasmrouter/bridge/nats"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/jetstream"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

const (
	shortLease = 2 * time.Second
	// longLease outlasts the patience of a test, so what happens under it owes nothing to expiry.
	longLease = 5 * time.Minute
)

// fleet is the routers of one store.
type fleet struct {
	*testing.T
	name  string
	lease time.Duration
	hosts []string
}

func newFleet(t *testing.T, lease time.Duration, hosts ...string) *fleet {
	if hosts == nil {
		hosts = []string{testbroker.NATS.Shared(t).URL().Host}
	}
	return &fleet{T: t, name: "s" + rand.Text()[:10], lease: lease, hosts: hosts}
}

func (f *fleet) options(hosts ...string) jetstream.Options {
	if hosts == nil {
		hosts = f.hosts
	}
	var urls []*url.URL
	for _, host := range hosts {
		urls = append(urls, &url.URL{Scheme: "nats", Host: strings.TrimPrefix(host, "nats://")})
	}
	endpoint := bridge.Endpoint{URL: urls[0], Username: testbroker.Username, Password: testbroker.Password}
	return jetstream.Options{Connect: natsbridge.Connector(endpoint, urls[1:]...), Name: f.name, Lease: f.lease, Logger: slog.New(slog.DiscardHandler)}
}

func (f *fleet) open(options jetstream.Options) *jetstream.Store {
	store := jetstream.Open(options)
	f.Cleanup(store.Close)
	return store
}

func (f *fleet) proxy() *testbroker.Proxy {
	proxy, err := testbroker.NewProxy(f.hosts[0])
	storetest.Must(f, err)
	f.Cleanup(proxy.Close)
	return proxy
}

func (f *fleet) client() (*nats.Conn, client.JetStream) {
	core, err := f.options().Connect(f.Context())
	storetest.Must(f, err)
	f.Cleanup(core.Close)
	js, err := client.New(core)
	storetest.Must(f, err)
	return core, js
}

func (f *fleet) admin() *jetstream.Admin {
	admin, err := jetstream.OpenAdmin(f.Context(), f.options())
	storetest.Must(f, err)
	f.Cleanup(admin.Close)
	return admin
}

func spec(partitions int) router.LogSpec {
	spec := storetest.Spec("out")
	spec.Partitions = partitions
	return spec
}

// worker holds leases as the engine does.
type worker struct {
	router.Replica
	// stop releases every lease and leaves.
	stop func()

	mu   sync.Mutex
	held map[int]router.Lease
	// won counts the leases that it has ever had.
	won int
}

func (f *fleet) join(partitions int, hosts ...string) *worker {
	return f.work(f.open(f.options(hosts...)).For(jetstream.Claim{}).Join(spec(partitions), router.Pauses{}), nil)
}

// work calls use, if it is set, with each lease, and gives up the lease if that returns false.
func (f *fleet) work(replica router.Replica, use func(router.Lease) bool) *worker {
	w := &worker{Replica: replica, held: map[int]router.Lease{}}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	w.stop = sync.OnceFunc(func() { cancel(); running.Wait(); replica.Leave() })
	f.Cleanup(w.stop)
	running.Go(func() {
		for {
			lease, err := replica.Await(ctx)
			if err != nil {
				return
			}
			w.update(func() { w.held[lease.Partition()] = lease; w.won++ })
			running.Go(func() {
				defer lease.Release()
				defer w.update(func() { delete(w.held, lease.Partition()) })
				if use == nil || use(lease) {
					select {
					case <-lease.Recalled():
					case <-lease.Lost():
					case <-ctx.Done():
					}
				}
			})
		}
	})
	return w
}

func (w *worker) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *worker) wins() (won int) {
	w.update(func() { won = w.won })
	return won
}

func (w *worker) lease(partition int) (lease router.Lease) {
	w.update(func() { lease = w.held[partition] })
	return lease
}

// partitions lists those for which it has a valid lease.
func (w *worker) partitions() (valid []int) {
	w.update(func() {
		for partition, lease := range w.held {
			if lease.IsValid() {
				valid = append(valid, partition)
			}
		}
	})
	slices.Sort(valid)
	return valid
}

// awaitShares waits until the workers have all the partitions, evenly.
func (f *fleet) awaitShares(partitions int, workers ...*worker) {
	f.Helper()
	defer func() {
		for _, w := range workers {
			if f.Failed() {
				f.Logf("%+v has %v", w.Roster(), w.partitions())
			}
		}
	}()
	storetest.Eventually(f, "the partitions are shared out", func() bool {
		var all []int
		for _, w := range workers {
			own := w.partitions()
			if all = append(all, own...); len(own) < partitions/len(workers) || len(own) > (partitions+len(workers)-1)/len(workers) {
				return false
			}
		}
		slices.Sort(all)
		return len(all) == partitions && len(slices.Compact(all)) == partitions
	})
}

func (f *fleet) awaitTrouble(w *worker, text string) {
	f.Helper()
	storetest.Eventually(f, "the roster says "+text, func() bool { return strings.Contains(w.Roster().Trouble, text) })
}

// alone returns a check for [fleet.work] that no partition ever has two valid leases.
func (f *fleet) alone() func(router.Lease) bool {
	var last sync.Map
	return func(lease router.Lease) bool {
		if earlier, had := last.Swap(lease.Partition(), lease); had && earlier.(router.Lease).IsValid() {
			f.Errorf("partition %d has two valid leases", lease.Partition())
		}
		return true
	}
}
