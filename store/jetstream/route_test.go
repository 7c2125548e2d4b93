package jetstream_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/jetstream"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

// claim has destinations as NAME=PLACE.
func claim(owner, from string, to ...string) jetstream.Claim {
	c := jetstream.Claim{Owner: owner, Ends: jetstream.Ends{From: []string{from}, To: map[string][]string{}}}
	for _, destination := range to {
		name, place, _ := strings.Cut(destination, "=")
		c.Ends.To[name] = []string{place}
	}
	return c
}

func (f *fleet) joinAs(claim jetstream.Claim) *worker {
	return f.work(f.open(f.options()).For(claim).Join(spec(2), router.Pauses{}), nil)
}

// store appends entries through the worker that has partition zero.
func (f *fleet) store(w *worker, ids ...string) {
	log, err := w.lease(0).OpenLog(f.Context())
	storetest.Must(f, err)
	for _, id := range ids {
		storetest.Append(f, log, storetest.Entry(id, "out"))
	}
	storetest.Must(f, log.Close())
}

func TestAReplicaThatLacksADestinationOfTheReaderStandsBy(t *testing.T) {
	t.Parallel()
	f := newFleet(t, longLease)
	reader := f.joinAs(claim("one", "in", "out=x", "audit=y"))
	f.awaitShares(2, reader)
	edited := f.joinAs(claim("two", "in", "out=x"))
	storetest.Eventually(t, "they know of each other", func() bool { return len(edited.Roster().Replicas) == 2 && len(reader.Roster().Replicas) == 2 })
	// That one comes later, and is given its share.
	like := f.joinAs(claim("three", "in", "out=x", "audit=y"))
	if f.awaitShares(2, reader, like); edited.wins() > 0 || edited.Roster().Trouble != "" {
		t.Errorf("it has won %d leases, and sees %+v", edited.wins(), edited.Roster())
	}
	reader.stop()
	like.stop()
	f.awaitShares(2, edited)
}

func TestOnlyKinBecomeReplicas(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		second  jetstream.Claim
		trouble string
	}{
		"the same":       {claim("two", "in", "out=x", "audit=y"), ""},
		"another source": {claim("two", "other", "out=x", "audit=y"), "reads another source"},
		"one redirected": {claim("two", "in", "out=z", "audit=y"), `another place for "out"`},
		"none in common": {claim("one", "in", "new=z"), "other destinations"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, longLease)
			first := f.joinAs(claim("one", "in", "out=x", "audit=y"))
			f.awaitShares(2, first)
			second := f.joinAs(c.second)
			if c.trouble == "" {
				f.awaitShares(2, first, second)
				return
			}
			f.awaitTrouble(second, c.trouble)
			if roster := first.Roster(); second.wins() > 0 || len(roster.Replicas) != 1 || roster.Trouble != "" || len(first.partitions()) != 2 {
				t.Errorf("the second has won %d leases, and the first sees %+v", second.wins(), roster)
			}
			first.stop()
			f.awaitShares(2, second)
		})
	}
}

func TestABacklogGoesToAnotherPlaceOnlyWithLeave(t *testing.T) {
	t.Parallel()
	f := newFleet(t, longLease)
	first := f.joinAs(claim("one", "in", "out=x"))
	f.awaitShares(2, first)
	f.store(first, "m1")
	first.stop()

	edited := f.joinAs(claim("one", "in", "out=y"))
	f.awaitShares(2, edited)
	edited.stop()

	elsewhere := claim("two", "in", "out=z")
	stranger := f.joinAs(elsewhere)
	if f.awaitTrouble(stranger, "router store adopt"); stranger.wins() > 0 {
		t.Error("it has had a lease")
	}
	storetest.Must(t, f.admin().Adopt(t.Context(), "orders", elsewhere))
	f.awaitShares(2, stranger)
}

func TestTheCountOfPartitionsChangesOnceAllAskForIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, longLease)
	ids := make(chan bridge.Key, 100)
	hold := func(lease router.Lease) bool {
		log, err := lease.OpenLog(t.Context())
		if err != nil {
			return false
		}
		ids <- lease.ID()
		select {
		case <-lease.Recalled():
		case <-t.Context().Done():
		}
		_ = log.Close() // the next holder may have it by now
		return false
	}
	old := f.join(2)
	f.awaitShares(2, old)
	updated := f.joinUsing(hold, 4)
	f.awaitShares(2, old, updated)
	old.stop()
	f.awaitShares(4, updated)

	distinct := map[bridge.Key]bool{}
	for range 4 {
		distinct[<-ids] = true
	}
	if len(distinct) != 4 {
		t.Errorf("four partitions have %d IDs", len(distinct))
	}
}

func TestCommandsChangeOnlyWhatNoReplicaHolds(t *testing.T) {
	t.Parallel()
	f := newFleet(t, longLease)
	running, admin := f.join(2), f.admin()
	f.awaitShares(2, running)
	f.store(running, "m1", "m2")
	export := func(route string, secure func() error) (ids []string, err error) {
		err = admin.Export(t.Context(), route, "", func(m *message.Message) error { ids = append(ids, m.ID); return nil }, secure)
		return ids, err
	}
	expect := func(route string, secure func() error, want ...string) {
		t.Helper()
		if ids, err := export(route, secure); err != nil || !slices.Equal(ids, want) {
			t.Fatalf("exported %q, want %q: %v", ids, want, err)
		}
	}

	expect("orders", nil, "m1", "m2")
	_, removing := export("orders", func() error { return nil })
	for _, err := range []error{removing, admin.Move(t.Context(), "orders", "", "sales", ""), admin.Adopt(t.Context(), "orders", jetstream.Claim{})} {
		if err == nil || !strings.Contains(err.Error(), "in use by "+running.Roster().Self) {
			t.Errorf("got %v", err)
		}
	}
	if routes, err := admin.Routes(t.Context()); err != nil || len(routes) != 1 || !slices.Equal(routes[0].Replicas, running.Roster().Replicas) || running.wins() != 2 {
		t.Errorf("the routes are %v (%v), and the replica has won %d leases", routes, err, running.wins())
	}
	running.stop()

	full := errors.New("the disk is full")
	if _, err := export("orders", func() error { return full }); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	var latecomer *worker
	expect("orders", func() error {
		latecomer = f.join(2)
		if f.awaitTrouble(latecomer, "is changing the route"); latecomer.wins() > 0 {
			t.Error("a replica took a lease during the command")
		}
		return nil
	}, "m1", "m2")
	expect("orders", nil)
	f.awaitShares(2, latecomer)
}

func TestProbeLeavesNoRouteBehind(t *testing.T) {
	t.Parallel()
	f := newFleet(t, longLease)
	if probed, err := jetstream.Probe(t.Context(), f.options()); err != nil || probed != (jetstream.Probed{Replicas: 1, Lease: longLease}) {
		t.Fatalf("got %+v, %v", probed, err)
	}
	_, js := f.client()
	claims, err := js.Stream(t.Context(), "KV_"+f.name+"_routes")
	storetest.Must(t, err)
	if routes, err := f.admin().Routes(t.Context()); err != nil || len(routes) > 0 || claims.CachedInfo().State.Msgs > 0 {
		t.Errorf("it left %v and %d claims: %v", routes, claims.CachedInfo().State.Msgs, err)
	}
}

func TestProbeNamesAMissingPermission(t *testing.T) {
	t.Parallel()
	for _, denied := range []string{"nothing", "$KV.>", "wasmrouter.log.>"} {
		f, own := &fleet{T: t, name: "store", lease: 5 * shortLease}, []string{"wasmrouter.log.>", "_INBOX.>"}
		documented := append([]string{"$JS.API.>", "$JS.FC.>", "$KV." + f.name + "_leases.>", "$KV." + f.name + "_routes.>"}, own...)
		broker, err := server.NewServer(&server.Options{
			Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
			Users: []*server.User{{
				Username: testbroker.Username, Password: testbroker.Password,
				Permissions: &server.Permissions{
					Publish: &server.SubjectPermission{Allow: documented, Deny: []string{denied}}, Subscribe: &server.SubjectPermission{Allow: own},
				},
			}},
		})
		storetest.Must(t, err)
		broker.Start()
		t.Cleanup(broker.Shutdown)
		if !broker.ReadyForConnections(time.Minute) {
			t.Fatal("the server did not start")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		_, err = jetstream.Probe(ctx, f.options(broker.Addr().String()))
		if cancel(); denied == "nothing" {
			storetest.Must(t, err)
		} else if err == nil || !strings.Contains(err.Error(), `Violation for Publish to "`+strings.TrimSuffix(denied, ">")) {
			t.Errorf("without %s: %v", denied, err)
		}
	}
}
