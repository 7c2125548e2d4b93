package streamlog

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

// overfill appends entries of that size until JetStream has no room, and leaves one waiting.
func overfill(t *testing.T, l waitingLog, size int) {
	var appends sync.WaitGroup
	t.Cleanup(func() { l.stop(); appends.Wait() })
	appends.Go(func() {
		for i := 0; ; i++ {
			entry := storetest.Bulky(fmt.Sprint(i), size, router.Assured, "a")
			if entry.Identity = identified(entry.Message.ID).Identity; appendErr(t.Context(), l, entry) != nil {
				return
			}
		}
	})
	storetest.Eventually(t, "JetStream is full", func() bool { return strings.Contains(l.Usage().Full, "JetStream") })
}

// limitStream sets a limit that the log does not look at.
func limitStream(t *testing.T, l waitingLog, spare int64) {
	info, err := l.stream.info(t.Context())
	must(t, err)
	info.Config.MaxBytes = int64(info.State.Bytes) + spare
	_, err = l.stream.js.UpdateStream(t.Context(), info.Config)
	must(t, err)
}

func manyIdentified(from, count int) (entries []*router.Entry) {
	for i := range count {
		entries = append(entries, identified(fmt.Sprint("many", from+i)))
	}
	return entries
}

func TestBacklogDoesNotAgeIdentities(t *testing.T) {
	t.Parallel()
	spec := storetest.Spec("a")
	spec.MaxSize, spec.DedupeWindow = 1000*identityCost, time.Millisecond
	l := newSite(t).open(spec, Hold{})
	storetest.Append(t, l, append(manyIdentified(0, 900), identified("pay", "a"), storetest.Bulky("backlog", int(spec.MaxSize), router.Assured, "a"))...)
	repeated := make(chan error)
	go func() { repeated <- appendErr(t.Context(), l, identified("pay", "a")) }()
	storetest.Eventually(t, "the repeat waits", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.intake.waiting > 0
	})
	must(t, l.poll())
	finish(t, l.Queue("a"), storetest.Expect(t, l.Queue("a"), "pay", "backlog")...)
	must(t, <-repeated)
	storetest.Expect(t, l.Queue("a"))
}

func TestIdentitiesThatFillJetStreamAge(t *testing.T) {
	for name, limits := range map[string][2]string{"account": {"1GB", "1MB"}, "server": {"1MB", "-1"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec := storetest.Spec("a")
			spec.DedupeWindow = time.Millisecond
			l := limitedSite(t, limits[0], limits[1]).open(spec, Hold{})
			for from := 0; from < 30_000; from += 250 { // which is more than fits
				storetest.Append(t, l, manyIdentified(from, 250)...)
			}
			storetest.Append(t, l, manyIdentified(0, 1)...)
			if usage := l.Usage(); usage.Duplicates != 0 {
				t.Errorf("the first identity is still remembered: %+v", usage)
			}
		})
	}
}

func TestRefusedAppendHoldsNothingUp(t *testing.T) {
	t.Parallel()
	s, spec := limitedSite(t, "6MB", "-1"), storetest.Spec("a")
	l := s.open(spec, Hold{})
	overfill(t, l, 2<<20)
	// Each try writes a part of the batch, and its messages take sequences.
	lastSeq := func() uint64 { info, err := l.stream.info(t.Context()); must(t, err); return info.State.LastSeq }
	first := lastSeq()
	storetest.Eventually(t, "it has been tried again", func() bool { return lastSeq() > first+2 })
	if owner, err := l.Claim(t.Context(), identified("claimed").Identity, 77); owner != 77 || err != nil {
		t.Fatalf("the owner is %d, %v", owner, err)
	}
	finish(t, l.Queue("a"), storetest.Expect(t, l.Queue("a"), "0", "1")...)
	storetest.Eventually(t, "the refused entry is no repeat of itself", func() bool { return l.Queue("a").Depth().Entries == 2 })
	l.stop()
	storetest.Expect(t, s.open(spec, Hold{}).Queue("a"), "2", "3")
}

func TestClaimGivesUp(t *testing.T) {
	t.Parallel()
	s, proxy := newSite(t).proxied()
	o := s.options(storetest.Spec("a"))
	o.Timeout = 2 * time.Second
	l := openWith(t, o, Hold{})
	proxy.Isolate()
	_, err := l.Claim(t.Context(), identified("x").Identity, 1)
	wantText(t, err, "not recorded within")
}

func TestAccountKeepsRoomToParkEverything(t *testing.T) {
	t.Parallel()
	l := limitedSite(t, "1GB", "16MB").open(storetest.Spec("a"), Hold{})
	overfill(t, l, 200<<10)
	change, queue := router.Change{Sync: true}, l.Queue("a")
	entries := storetest.ReadAll(t, queue)
	for _, entry := range entries {
		storetest.Park(&change, entry)
	}
	must(t, queue.Apply(&change))
	if parked := readParked(t, queue, ""); len(parked) != len(entries) || len(parked) < 30 {
		t.Errorf("%d of %d entries are parked", len(parked), len(entries))
	}
}

func TestFullJetStreamParksStepByStep(t *testing.T) {
	t.Run("server", func(t *testing.T) { parkStepByStep(t, limitedSite(t, "6MB", "-1"), 0) })
	t.Run("account", func(t *testing.T) { parkStepByStep(t, limitedSite(t, "1GB", "12MB"), 12) })
}

// parkStepByStep has another stream take that many halves of a MiB before the parking.
func parkStepByStep(t *testing.T, direct site, othersTake int) {
	t.Parallel()
	s, proxy := direct.proxied()
	spec := storetest.Spec("a")
	l := s.open(spec, Hold{})
	for i := range 24 {
		storetest.Append(t, l, storetest.Bulky(fmt.Sprint(i), 200<<10, router.Assured, "a"))
	}
	_, err := l.stream.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "other"})
	must(t, err)
	for range othersTake {
		_, err := l.stream.js.Publish(t.Context(), "other", make([]byte, 512<<10))
		must(t, err)
	}
	queue := l.Queue("a")
	entries := storetest.ReadAll(t, queue)
	proxy.Down() // so that the changes gather
	var parked []*router.Entry
	for _, entry := range entries[:20] {
		var change router.Change
		parked = append(parked, storetest.Park(&change, entry))
		must(t, queue.Apply(&change))
	}
	must(t, queue.Apply(&router.Change{Finished: parked[:1]}))
	must(t, proxy.Up())
	finish(t, queue, entries[20:]...)
	must(t, l.Close())

	l = direct.open(spec, Hold{})
	storetest.Expect(t, l.Queue("a"))
	storetest.Equal(t, readParked(t, l.Queue("a"), ""), parked[1:])
	// A parcel borrows its entries if the server has yet to count the room that was freed for it.
	l.mu.Lock()
	borrowing := len(l.state.borrowed)
	l.mu.Unlock()
	if parcels := l.count(t, l.stream.lot(0)); parcels+borrowing != len(parked)-1 {
		t.Errorf("the stream has %d parcels, and %d borrow", parcels, borrowing)
	}
}

func TestUnwrittenFinishingDeletesNothing(t *testing.T) {
	t.Parallel()
	s, spec := newSite(t), storetest.Spec("a")
	l := s.open(spec, Hold{})
	for _, id := range []string{"parked", "finished before", "finished after"} {
		storetest.Append(t, l, storetest.Bulky(id, 1<<20, router.Assured, "a"))
	}
	storetest.Append(t, l, storetest.Bulky("too large to park", 3<<20, router.Assured, "a"))
	limitStream(t, l, 64<<10)
	queue, change := l.Queue("a"), router.Change{}
	entries := storetest.ReadAll(t, queue)
	storetest.Park(&change, entries[0])
	storetest.Park(&change, entries[3]).Position.Part = 1 // so that it cannot borrow
	for _, change := range []router.Change{{Finished: entries[1:2]}, change, {Finished: entries[2:3]}} {
		must(t, queue.Apply(&change))
	}
	storetest.Eventually(t, "the first change is swept", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.swept.blocks > 0
	})
	l.stop()
	storetest.Expect(t, s.open(spec, Hold{}).Queue("a"), "parked", "finished after", "too large to park")
}

func TestSnapshotWaitsForRoom(t *testing.T) {
	t.Parallel()
	s, spec := newSite(t), storetest.Spec("a")
	l := s.open(spec, Hold{})
	storetest.Append(t, l, storetest.Entry("1", "a"))
	limitStream(t, l, 3<<20)
	must(t, l.Queue("a").Apply(&router.Change{Checkpoint: make([]byte, 2<<20), Sync: true}))
	finish(t, l.Queue("a"), storetest.Expect(t, l.Queue("a"), "1")...)
	if l.stop(); l.writer.snapshotPutOff.IsZero() {
		t.Error("no snapshot was refused")
	}
	storetest.Expect(t, s.open(spec, Hold{}).Queue("a"))
}

func TestMendedPassesEveryGate(t *testing.T) {
	t.Parallel()
	var wanted atomic.Int32
	s, spec := limitedSite(t, "1GB", "8MB"), partitioned(2, "a", "b")
	appender, sender := s.open(spec, Hold{Wanted: func() int { return int(wanted.Load()) }}), s.open(spec, Hold{Partition: 1})
	overfill(t, appender, 200<<10)
	wanted.Store(3)
	for i, l := range []waitingLog{appender, sender} {
		mended := inPartition(i, 2, storetest.Entry("mended", "b"))
		mended.Mended = true
		storetest.Append(t, l, mended)
		receive(t, l.Queue("b"), "mended")
	}
}
