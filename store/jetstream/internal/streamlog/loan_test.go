package streamlog

import (
	"fmt"
	"testing"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

// parkWithNoRoom fills a lone server, and has "a" park more than is free: all but the last entry, under another unit.
func parkWithNoRoom(t *testing.T, spec router.LogSpec) (s site, l waitingLog, parked []*router.Entry) {
	s = limitedSite(t, "6MB", "-1")
	l = s.open(spec, Hold{})
	for block := range 6 {
		var entries []*router.Entry
		for i := range 2 {
			entries = append(entries, storetest.Bulky(fmt.Sprint(2*block+i), 100<<10+i*700<<10, router.Assured, spec.Destinations...))
		}
		storetest.Append(t, l, entries...)
	}
	queue := l.Queue("a")
	entries := storetest.ReadAll(t, queue)
	change := router.Change{Finished: []*router.Entry{entries[11]}, Sync: true}
	for _, entry := range entries[:11] {
		parked = append(parked, storetest.Park(&change, entry))
		parked[len(parked)-1].Unit = "held"
	}
	must(t, queue.Apply(&change))
	must(t, l.sweep())
	if l.mu.Lock(); len(l.state.borrowed) == 0 {
		t.Error("nothing was borrowed")
	}
	l.mu.Unlock()
	return s, l, parked
}

func forceSnapshot(t *testing.T, queue router.Queue) {
	must(t, queue.Apply(&router.Change{Checkpoint: make([]byte, snapshotAfter+1), Sync: true}))
	must(t, queue.Apply(&router.Change{Checkpoint: []byte{}, Sync: true}))
}

func awaitNoBlocks(t *testing.T, l waitingLog) {
	storetest.Eventually(t, "the blocks are deleted", func() bool { return l.count(t, l.stream.blocks(0)) == 0 })
}

func TestParkingNeedsNoRoomForACopy(t *testing.T) {
	t.Parallel()
	spec := storetest.Spec("a")
	s, l, parked := parkWithNoRoom(t, spec)
	storetest.Equal(t, readParked(t, l.Queue("a"), "held"), parked)

	finish(t, l.Queue("a"), parked[:5]...)
	must(t, l.Close())
	l = s.open(spec, Hold{})
	storetest.Expect(t, l.Queue("a"))
	storetest.Equal(t, readParked(t, l.Queue("a"), "held"), parked[5:])

	// The next holder has only a snapshot to go by.
	forceSnapshot(t, l.Queue("a"))
	if must(t, l.Close()); l.written.journalFrom == 0 {
		t.Fatal("no snapshot was written")
	}
	s.expectExport("orders", "a", storetest.IDs(parked[5:])...)
	l = s.open(spec, Hold{})
	storetest.Equal(t, readParked(t, l.Queue("a"), "held"), parked[5:])
	finish(t, l.Queue("a"), parked[5:]...)
	awaitNoBlocks(t, l)
}

func TestALentBlockWaitsForEveryDestination(t *testing.T) {
	t.Parallel()
	spec := storetest.Spec("a", "b")
	s, l, parked := parkWithNoRoom(t, spec)
	finish(t, l.Queue("a"), parked[:6]...)
	must(t, l.Close())

	l = s.open(spec, Hold{})
	entries := storetest.ReadAll(t, l.Queue("b"))
	if len(entries) != 12 {
		t.Fatalf("the other destination has %q", storetest.IDs(entries))
	}
	finish(t, l.Queue("b"), entries...)
	must(t, l.sweep())
	storetest.Equal(t, readParked(t, l.Queue("a"), "held"), parked[6:])
	finish(t, l.Queue("a"), parked[6:]...)
	awaitNoBlocks(t, l)
}

func TestALoanOutlastsAFinishThatIsNotWritten(t *testing.T) {
	t.Parallel()
	direct, spec := newSite(t), storetest.Spec("a")
	s, proxy := direct.proxied()
	l := s.open(spec, Hold{})
	for _, id := range []string{"borrowed", "mended"} {
		storetest.Append(t, l, storetest.Bulky(id, 2<<20, router.Assured, "a"))
	}
	limitStream(t, l, 64<<10)
	queue := l.Queue("a")
	entries := storetest.ReadAll(t, queue)
	var borrowing, stuck router.Change
	parked := storetest.Park(&borrowing, entries[0])
	storetest.Park(&stuck, entries[1]).Position.Part = 1
	proxy.Down() // so that the changes gather
	for _, change := range []router.Change{borrowing, stuck, {Finished: []*router.Entry{parked}}} {
		must(t, queue.Apply(&change))
	}
	must(t, proxy.Up())
	storetest.Eventually(t, "the first change is swept", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.swept.blocks > 0
	})
	must(t, l.sweep())
	l.stop()
	next := direct.open(spec, Hold{}).Queue("a")
	storetest.Equal(t, readParked(t, next, ""), []*router.Entry{parked})
	storetest.Expect(t, next, "mended")
}

func TestAMendedEntryTakesNoOtherIntoItsCopy(t *testing.T) {
	t.Parallel()
	s, spec := newSite(t), storetest.Spec("a")
	l := s.open(spec, Hold{})
	storetest.Append(t, l, storetest.Bulky("failed", 100<<10, router.Assured, "a"), storetest.Bulky("behind", 2<<20, router.Assured, "a"))
	limitStream(t, l, 64<<10)
	entries := storetest.ReadAll(t, l.Queue("a"))
	var change router.Change
	failed, behind := storetest.Park(&change, entries[0]), storetest.Park(&change, entries[1])
	mended := storetest.Entry("mended", "a")
	mended.Position, mended.Parked = router.Position{Seq: failed.Position.Seq, Part: 1}, true
	change.Parked, change.Finished = append(change.Parked, mended), append(change.Finished, failed)
	must(t, l.Queue("a").Apply(&change))
	must(t, l.Close())
	storetest.Equal(t, readParked(t, s.open(spec, Hold{}).Queue("a"), ""), []*router.Entry{mended, behind})
}
