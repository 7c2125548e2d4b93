package local

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

var must = storetest.Must

// memoryPlace is a store on a simulated disk.
type memoryPlace struct {
	t      *testing.T
	fs     *vfs.MemFS
	store  *Store
	random *rand.Rand
}

func newMemoryPlace(t *testing.T) *memoryPlace {
	p := &memoryPlace{t: t, fs: vfs.NewCrashableMem(), random: rand.New(rand.NewPCG(1, 2))}
	t.Cleanup(p.Close)
	return p
}

func (p *memoryPlace) options() Options { return Options{Dir: "/var/store", FS: p.fs} }

func (p *memoryPlace) Open() router.Store {
	p.store = mustOpen(p.t, p.options())
	return p.store
}

func (p *memoryPlace) Close() {
	if p.store != nil {
		must(p.t, p.store.Close())
	}
}

func (p *memoryPlace) Cut() { p.crash(p.random.IntN(3) * 50) }

func (p *memoryPlace) crash(unsyncedPercent int) {
	p.fs = p.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: p.random})
	p.Close()
}

func mustOpen(t testing.TB, options Options) *Store {
	t.Helper()
	store, err := Open(options)
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func TestSuite(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Place { return newMemoryPlace(t) })
}

// agedPlace lets the background work happen before each crash.
type agedPlace struct{ *memoryPlace }

func (p agedPlace) Cut() {
	time.Sleep(time.Duration(p.random.IntN(3)) * 2 * time.Second)
	must(p.t, p.store.reclaim(true))
	p.memoryPlace.Cut()
}

func TestModelInBubbles(t *testing.T) {
	for seed := range uint64(4) {
		synctest.Test(t, func(t *testing.T) { storetest.RunModel(t, agedPlace{newMemoryPlace(t)}, 100+seed) })
	}
}
