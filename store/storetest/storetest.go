// Package storetest is the one suite that every [router.Store] must pass, and
// the helpers that it is written with.
package storetest

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// Place is where one store is kept.
type Place interface {
	// Open opens the store, which is empty at first.
	Open() router.Store
	// Close closes the store and its logs in good order.
	Close()
	// Cut is like Close, but keeps only what a power cut would.
	Cut()
}

// Run runs the suite. newPlace is called for each case, and closes what that leaves open.
func Run(t *testing.T, newPlace func(*testing.T) Place) {
	all := maps.Clone(cases)
	maps.Copy(all, ownCases)
	run(t, newPlace, all, modelSeeds)
}

// RunShared is the part of [Run] that also holds for a partition of a [router.SharedStore],
// with fewer seeds. Its queues must be wrapped so that Read waits for what is on its way.
func RunShared(t *testing.T, newPlace func(*testing.T) Place) { run(t, newPlace, cases, modelSeeds/2) }

func run(t *testing.T, newPlace func(*testing.T) Place, cases map[string]func(*testing.T, Place), seeds uint64) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) { test(t, newPlace(t)) })
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("Model/", seed), func(t *testing.T) { RunModel(t, newPlace(t), seed) })
	}
}

// Spec describes the route "orders" with these destinations.
func Spec(destinations ...string) router.LogSpec {
	return router.LogSpec{Route: "orders", Destinations: destinations, DedupeWindow: time.Hour}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// OpenLog opens a log or ends the test.
func OpenLog(t testing.TB, store router.Store, spec router.LogSpec) router.StoredLog {
	t.Helper()
	log, err := store.OpenLog(spec)
	Must(t, err)
	return log
}

// Entry is an assured entry with that message ID.
func Entry(id string, to ...string) *router.Entry {
	return &router.Entry{
		Key: bridge.KeyOf(id), To: to, Reliability: router.Assured,
		Message: &message.Message{ID: id, Kind: message.Text, Body: []byte("body of " + id)},
	}
}

// Append appends and waits until it is done.
func Append(t testing.TB, log router.Log, entries ...*router.Entry) {
	t.Helper()
	done := make(chan error, 1)
	Must(t, log.Append(context.Background(), entries, func(err error) { done <- err }))
	Must(t, <-done)
}

// ReadAll reads what the queue's log has now.
func ReadAll(t testing.TB, queue router.Queue) (entries []*router.Entry) {
	t.Helper()
	for {
		batch, err := queue.Read(make([]*router.Entry, 0, 100), math.MaxInt)
		Must(t, err)
		if len(batch) == 0 {
			return entries
		}
		entries = append(entries, batch...)
	}
}

// Park adds the move of an entry from the log to the lot to a change, and returns it as it is there.
func Park(change *router.Change, entry *router.Entry) *router.Entry {
	parked := *entry
	parked.Parked = true
	change.Parked, change.Finished = append(change.Parked, &parked), append(change.Finished, entry)
	return &parked
}

// IDs lists the entries' message IDs.
func IDs(entries []*router.Entry) (ids []string) {
	for _, entry := range entries {
		ids = append(ids, entry.Message.ID)
	}
	return ids
}

// Expect reads all of the queue's log, which must have these message IDs.
func Expect(t testing.TB, queue router.Queue, ids ...string) []*router.Entry {
	t.Helper()
	entries := ReadAll(t, queue)
	if got := IDs(entries); !slices.Equal(got, ids) {
		t.Fatalf("read %q, want %q", got, ids)
	}
	return entries
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
