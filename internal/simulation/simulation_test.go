package simulation

import (
	"context"
	"flag"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/router"
)

var (
	seeds     = flag.Uint64("seeds", 150, "the last seed to run")
	firstSeed = flag.Uint64("first-seed", 1, "the first, so that a long run can be shared out")
	oneSeed   = flag.Uint64("seed", 0, "run only this seed, and with -v print its history")
)

type outcome struct {
	scenario, violation string
	history             []string
}

func simulate(t *testing.T, seed uint64, plant func(router.Store) router.Store) (result outcome) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that goroutines which one step wakes take turns
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, seed)
		w.plant = plant
		result.violation = w.run()
		result.scenario, result.history = w.String(), w.history
	})
	return result
}

func noFault(store router.Store) router.Store { return store }

func TestSimulation(t *testing.T) {
	first, last := *firstSeed, *seeds
	if *oneSeed != 0 {
		first, last = *oneSeed, *oneSeed
	}
	for seed := first; seed <= last; seed++ {
		expectNoViolation(t, seed)
	}
}

func expectNoViolation(t *testing.T, seed uint64) {
	result := simulate(t, seed, noFault)
	if *oneSeed != 0 {
		t.Log(strings.Join(result.history, "\n"))
	}
	if result.violation != "" {
		t.Errorf("-seed %d: %s\n%s", seed, result.violation, result.scenario)
	}
}

// In these runs, held units that are tried again keep getting ahead of a healthy one in a batch that ends at its first failure.
func TestFailingUnitsStarveNoOther(t *testing.T) {
	for _, seed := range []uint64{5885, 8644, 20822, 21237, 28641} {
		expectNoViolation(t, seed)
	}
}

// faultyStore replaces the Append of each log.
type faultyStore struct {
	router.Store
	append appendFunc
}

type appendFunc func(ctx context.Context, log router.StoredLog, entries []*router.Entry, done func(error)) error

type faultyLog struct {
	router.StoredLog
	store faultyStore
}

func (s faultyStore) OpenLog(spec router.LogSpec) (router.StoredLog, error) {
	log, err := s.Store.OpenLog(spec)
	return faultyLog{StoredLog: log, store: s}, err
}

func (l faultyLog) Append(ctx context.Context, entries []*router.Entry, done func(error)) error {
	return l.store.append(ctx, l.StoredLog, entries, done)
}

func ackBeforeSync(ctx context.Context, log router.StoredLog, entries []*router.Entry, done func(error)) error {
	err := log.Append(ctx, entries, func(error) {})
	if err == nil {
		done(nil)
	}
	return err
}

// dedupeOutsideCommit records the identities in a commit of their own, just before the messages.
func dedupeOutsideCommit() appendFunc {
	claims := uint64(0)
	return func(ctx context.Context, log router.StoredLog, entries []*router.Entry, done func(error)) error {
		var fresh []*router.Entry
		for _, entry := range entries {
			if claims++; !entry.Identity.IsZero() {
				if owner, err := log.Claim(ctx, entry.Identity, claims); err != nil {
					return err
				} else if owner != claims {
					continue
				}
			}
			entry.Identity = bridge.Key{}
			fresh = append(fresh, entry)
		}
		return log.Append(ctx, fresh, done)
	}
}

func TestSimulationFindsPlantedFaults(t *testing.T) {
	for name, newFault := range map[string]func() appendFunc{
		"an ack before the sync":             func() appendFunc { return ackBeforeSync },
		"a dedupe record outside the commit": dedupeOutsideCommit,
	} {
		t.Run(name, func(t *testing.T) {
			run := func(seed uint64) string {
				fault := newFault()
				return simulate(t, seed, func(store router.Store) router.Store { return faultyStore{Store: store, append: fault} }).violation
			}
			for seed := uint64(1); seed <= 300; seed++ {
				if found := run(seed); found != "" && found == run(seed) {
					t.Logf("-seed %d finds it, and again when replayed: %s", seed, found)
					return
				}
			}
			t.Error("no seed finds it twice")
		})
	}
}
