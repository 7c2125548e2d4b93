package local

import (
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

var writeFixture = flag.Bool("write-fixture", false, "write testdata/formatN for a new format")

// The fixtures have the first ten samples twice in the route "orders": first in Pebble's
// files, then in the journal. "north" has finished nothing. "south" has finished
// the last sample of each round, and parked the first two. A fixture is never
// written again.

var fixtureHold = router.Hold{Reason: "refused for good", Since: time.Unix(1700000000, 5)}

func fixtureRound(round int) []*router.Entry {
	entries := storetest.Samples("north", "south")[:10]
	entries[0].Identity[15] = byte(round)
	return entries
}

func fixtureSpecs() (orders, other router.LogSpec) {
	return storetest.Spec("south", "north"), router.LogSpec{Route: "other", Destinations: []string{"north"}}
}

func TestWriteFixture(t *testing.T) {
	if !*writeFixture {
		t.Skip("needs -write-fixture")
	}
	dir := filepath.Join("testdata", fmt.Sprint("format", Format))
	must(t, os.Mkdir(dir, 0o700))
	store := mustOpen(t, Options{Dir: dir})
	orders, other := fixtureSpecs()
	must(t, storetest.OpenLog(t, store, storetest.Spec("retired", "north")).Close())
	storetest.Append(t, storetest.OpenLog(t, store, other), storetest.Entry("elsewhere", "north"))
	log := storetest.OpenLog(t, store, orders)
	for round := range 2 {
		storetest.Append(t, log, fixtureRound(round)...)
		entries := storetest.ReadAll(t, log.Queue("south"))
		change := router.Change{Finished: entries[len(entries)-1:], Holds: []router.ParkedUnit{{Unit: "c42", Hold: fixtureHold}}, Checkpoint: []byte("in doubt")}
		storetest.Park(&change, entries[0])
		storetest.Park(&change, entries[1]).Position.Part = 2
		must(t, log.Queue("south").Apply(&change))
		must(t, log.SetNote(fmt.Sprint("note", round), []byte("noted")))
		if round == 0 {
			log.Age(40 * time.Minute)
			must(t, log.SetNote("id", fmt.Appendf(nil, "%x", store.id[:])))
			store.journal.seal()
			must(t, store.journal.awaitRoom(t.Context(), 1))
		}
	}
	must(t, store.Close())
	must(t, os.Remove(filepath.Join(dir, ballastFile)))
}

func TestEveryFormatOpensWhole(t *testing.T) {
	for format := 1; format <= Format; format++ {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", fmt.Sprint("format", format)))))
		store := mustOpen(t, Options{Dir: dir})
		orders, other := fixtureSpecs()
		storetest.Expect(t, storetest.OpenLog(t, store, other).Queue("north"), "elsewhere")
		log := storetest.OpenLog(t, store, orders)
		checkFixtureEntries(t, log)

		for name, want := range map[string]string{"note0": "noted", "note1": "noted", "id": fmt.Sprintf("%x", store.id[:])} {
			if got, err := log.Note(name); string(got) != want {
				t.Errorf("note %s is %q, %v", name, got, err)
			}
		}
		if got, err := log.Queue("south").Checkpoint(); string(got) != "in doubt" {
			t.Errorf("the checkpoint is %q, %v", got, err)
		}
		if bytes := log.Usage().Bytes; bytes != 0 {
			t.Errorf("%d bytes are left when all is finished", bytes)
		}
		isRemembered := func(identity bridge.Key) bool {
			owner, err := log.Claim(t.Context(), identity, math.MaxUint64)
			must(t, err)
			return owner != math.MaxUint64
		}
		older, newer := fixtureRound(0)[0].Identity, fixtureRound(1)[0].Identity
		both := isRemembered(older) && isRemembered(newer)
		if log.Age(30 * time.Minute); !both || isRemembered(older) || !isRemembered(newer) {
			t.Error("the identities or their ages are wrong")
		}
	}
}

// checkFixtureEntries compares and finishes them all.
func checkFixtureEntries(t *testing.T, log router.Log) {
	var inNorth, inSouth []*router.Entry
	inLot := map[string][]*router.Entry{}
	for round := range 2 {
		entries := fixtureRound(round)
		for i, entry := range entries {
			entry.Position.Seq = uint64((round+1)*64 + i)
		}
		inNorth, inSouth = append(inNorth, entries...), append(inSouth, entries[2:len(entries)-1]...)
		for i, entry := range entries[:2] {
			parked := storetest.Park(&router.Change{}, entry)
			parked.Position.Part = uint32(2 * i)
			inLot[entry.Unit] = append(inLot[entry.Unit], parked)
		}
	}
	north, south := log.Queue("north"), log.Queue("south")
	units, err := south.ParkedUnits("", 9)
	if len(units) != 2 || units[0] != (router.ParkedUnit{Entries: 2}) || units[1] != (router.ParkedUnit{Unit: "c42", Hold: fixtureHold, Entries: 2}) {
		t.Fatalf("the parked units are %+v, %v", units, err)
	}
	if depth := south.Depth(); depth != (router.Depth{Entries: len(inSouth) + 4, Parked: 4, HeldUnits: 1}) {
		t.Errorf("the depth is %+v", depth)
	}
	finishIfEqual := func(queue router.Queue, got, want []*router.Entry) {
		storetest.Equal(t, got, want)
		must(t, queue.Apply(&router.Change{Finished: got}))
	}
	finishIfEqual(north, storetest.ReadAll(t, north), inNorth)
	finishIfEqual(south, storetest.ReadAll(t, south), inSouth)
	for unit, want := range inLot {
		got, err := south.ReadParked(unit, router.Position{}, make([]*router.Entry, 0, 9), math.MaxInt)
		must(t, err)
		finishIfEqual(south, got, want)
	}
}
