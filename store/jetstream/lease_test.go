package jetstream_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/jetstream"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

func (f *fleet) joinUsing(use func(router.Lease) bool, partitions int, hosts ...string) *worker {
	return f.work(f.open(f.options(hosts...)).For(jetstream.Claim{}).Join(spec(partitions), router.Pauses{}), use)
}

func TestJoiningAndLeavingMoveFewPartitionsAndWaitForNoExpiry(t *testing.T) {
	t.Parallel()
	f := newFleet(t, longLease)
	alone := f.alone()
	a := f.joinUsing(alone, 6)
	f.awaitShares(6, a)
	b := f.joinUsing(alone, 6)
	f.awaitShares(6, a, b)
	c := f.joinUsing(alone, 6)
	f.awaitShares(6, a, b, c)
	storetest.Eventually(t, "the roster has them all", func() bool {
		roster, holders := a.Roster(), make([]string, 6)
		for _, w := range []*worker{a, b, c} {
			for _, partition := range w.partitions() {
				holders[partition] = w.Roster().Self
			}
		}
		return len(roster.Replicas) == 3 && slices.Equal(roster.Holders, holders)
	})

	a.stop()
	f.awaitShares(6, b, c)
	// One more moves if the leaver lets go of partition zero last, and its heir has taken the other by then.
	if won := a.wins() + b.wins() + c.wins(); won > 6+3+2+2+1 {
		t.Errorf("%d leases were won", won)
	}
}

func TestAPauseReachesEveryReplicaAndOutlastsTheOneThatWasTold(t *testing.T) {
	t.Parallel()
	f := newFleet(t, longLease)
	a := f.join(2)
	f.awaitShares(2, a)
	a.SetPauses(router.Pauses{Destinations: []string{"out"}})
	isPaused := func(w *worker) bool {
		pauses, _ := w.Pauses()
		return len(pauses.Destinations) == 1
	}
	b := f.join(2)
	if f.awaitShares(2, a, b); !isPaused(b) {
		t.Error("a replica has a lease, and has not heard of the pause")
	}
	a.stop()
	c := f.join(2)
	if f.awaitShares(2, b, c); !isPaused(c) {
		t.Error("the pause left with the replica that was told")
	}
	_, changed := b.Pauses()
	c.SetPauses(router.Pauses{})
	if <-changed; isPaused(b) {
		t.Error("the pause has not ended")
	}
}

func TestNoPartitionHasTwoLeasesWhileReplicasComeAndGo(t *testing.T) {
	t.Parallel()
	f := newFleet(t, longLease)
	alone := f.alone()
	workers := []*worker{f.joinUsing(alone, 12), f.joinUsing(alone, 12)}
	for range 8 {
		workers = append(workers, f.joinUsing(alone, 12), f.joinUsing(alone, 12))
		workers[0].stop()
		workers[1].stop()
		workers = workers[2:]
		f.awaitShares(12, workers...)
	}
}

func TestAReplicaThatIsCutOffStopsBeforeAnotherStarts(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shortLease)
	alone, proxy := f.alone(), f.proxy()
	a := f.joinUsing(alone, 2, proxy.Address())
	f.awaitShares(2, a)
	b := f.joinUsing(alone, 2)
	f.awaitShares(2, a, b)

	lease := a.lease(a.partitions()[0])
	proxy.Isolate()
	<-lease.Lost()
	f.awaitShares(2, b)
	f.awaitTrouble(a, " ")
	if _, err := lease.OpenLog(t.Context()); err == nil {
		t.Error("a lost lease opened its log")
	}

	proxy.Rejoin()
	f.awaitShares(2, a, b)
}

func TestALeaseOutlivesARenewalWhoseAnswerWasLost(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 6*time.Second)
	proxy := f.proxy()
	a := f.join(1, proxy.Address())
	f.awaitShares(1, a)

	_, js := f.client()
	bucket, err := js.KeyValue(t.Context(), f.name+"_leases")
	storetest.Must(t, err)
	watcher, err := bucket.Watch(t.Context(), "*.p.0")
	storetest.Must(t, err)
	<-watcher.Updates()
	<-watcher.Updates() // the end of what was there

	proxy.HoldFrom(".p.0")
	storetest.Eventually(t, "a renewal is held", func() bool { return proxy.Holds(".p.0") })
	proxy.DeliverLate()
	proxy.EndSilent()
	first := <-watcher.Updates()
	for range 2 {
		if next := <-watcher.Updates(); string(next.Value()) != string(first.Value()) {
			t.Fatalf("the lease went from %s to %s", first.Value(), next.Value())
		}
	}
	if a.wins() != 1 || len(a.partitions()) != 1 {
		t.Errorf("it has won %d leases, and has %v", a.wins(), a.partitions())
	}
}

func TestAStoreWaitsForItsBrokerAndSaysWhy(t *testing.T) {
	t.Parallel()
	broker := testbroker.NATS.Private(t)
	broker.Stop()
	f := newFleet(t, shortLease, broker.URL().Host)
	a, b := f.join(4), f.join(4)
	f.awaitTrouble(a, "cannot connect to NATS at "+broker.URL().Host)
	storetest.Must(t, broker.Start())
	f.awaitShares(4, a, b)

	broker.Kill()
	storetest.Eventually(t, "the leases run out", func() bool {
		if trouble := a.Roster().Trouble; strings.Contains(trouble, "buffer") {
			t.Fatalf("the roster says %q", trouble)
		}
		return len(a.partitions())+len(b.partitions()) == 0
	})
	f.awaitTrouble(a, "connect")
	storetest.Must(t, broker.Start())
	f.awaitShares(4, a, b)
	storetest.Eventually(t, "the trouble is over", func() bool { return a.Roster().Trouble == "" })
}

func TestLeasesGoOnAfterTheirBucketIsDeleted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shortLease)
	a := f.join(1)
	f.awaitShares(1, a)
	_, js := f.client()
	storetest.Must(t, js.DeleteKeyValue(t.Context(), f.name+"_leases"))
	storetest.Eventually(t, "it has a new lease", func() bool { return a.wins() > 1 && len(a.partitions()) == 1 })
}

func TestAReplicaThatKeepsFailingRestsAndLetsAnotherWork(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shortLease)
	attempts := make(chan time.Time, 100)
	f.joinUsing(func(router.Lease) bool { attempts <- time.Now(); return false }, 1)
	first := <-attempts
	for range 3 {
		<-attempts
	}
	if took := (<-attempts).Sub(first); took < (1+2+4+8)*shortLease/40 {
		t.Errorf("five attempts took only %s", took)
	}
	f.awaitShares(1, f.join(1))
}

func TestManyRoutesShareOneWatchAndWriteLittle(t *testing.T) {
	t.Parallel()
	const routes = 70
	f := newFleet(t, longLease)
	core, js := f.client()
	var writes atomic.Int64
	_, err := core.Subscribe("$KV."+f.name+"_leases.>", func(*nats.Msg) { writes.Add(1) })
	storetest.Must(t, err)
	store := f.open(f.options())
	var workers []*worker
	for i := range routes {
		workers = append(workers, f.work(store.For(jetstream.Claim{}).Join(router.LogSpec{Route: fmt.Sprint("r/", i), Destinations: []string{"out"}}, router.Pauses{}), nil))
	}
	for _, w := range workers {
		f.awaitShares(1, w)
	}
	if writes.Load() > 6*routes {
		t.Errorf("%d routes took %d writes", routes, writes.Load())
	}
	storetest.Eventually(t, "there is one watch", func() bool {
		stream, err := js.Stream(t.Context(), "KV_"+f.name+"_leases")
		return err == nil && stream.CachedInfo().State.Consumers == 1
	})
}

func TestReplicasAreNeverFewerThanWasAsked(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shortLease)
	options := f.options()
	options.Replicas = 3
	f.awaitTrouble(f.work(f.open(options).For(jetstream.Claim{}).Join(spec(1), router.Pauses{}), nil), "fewer than 3 servers")
}

func TestARunningFleetKeepsItsLeaseTime(t *testing.T) {
	t.Parallel()
	f := newFleet(t, longLease)
	_, js := f.client()
	ttl := func() time.Duration {
		stream, err := js.Stream(t.Context(), "KV_"+f.name+"_leases")
		storetest.Must(t, err)
		return stream.CachedInfo().Config.MaxAge
	}
	a := f.join(2)
	f.awaitShares(2, a)
	f.lease = shortLease
	b := f.join(2)
	if f.awaitShares(2, a, b); ttl() != longLease {
		t.Errorf("the TTL became %s", ttl())
	}
	a.stop()
	b.stop()
	if f.awaitShares(2, f.join(2)); ttl() != shortLease {
		t.Errorf("the TTL stayed %s", ttl())
	}
}

func TestLeasesOutliveTheLossOfTheirLeader(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(*testbroker.Cluster, *testbroker.Node){
		"killed":   func(_ *testbroker.Cluster, leader *testbroker.Node) { leader.Kill() },
		"isolated": (*testbroker.Cluster).Isolate,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testbroker.PrivateCluster(t)
			f := newFleet(t, shortLease, cluster.URLs()...)
			alone := f.alone()
			var workers []*worker
			for i := range f.hosts {
				workers = append(workers, f.joinUsing(alone, 3, slices.Concat(f.hosts[i:], f.hosts[:i])...))
			}
			f.awaitShares(3, workers...)
			bucket := "KV_" + f.name + "_leases"
			_, js := f.client()
			if stream, err := js.Stream(t.Context(), bucket); err != nil || stream.CachedInfo().Config.Replicas != 3 {
				t.Fatalf("the bucket lacks three replicas: %v", err)
			}
			storetest.Must(t, cluster.AwaitReplicas(bucket))

			lease := workers[0].lease(workers[0].partitions()[0])
			harm(cluster, cluster.MustLeader(t, bucket))
			<-lease.Lost() // an election takes longer than this lease
			f.awaitShares(3, workers...)
		})
	}
}
