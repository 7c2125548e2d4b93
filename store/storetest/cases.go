package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/router"
)

// ownCases are for a store that one router has to itself. A shared one can be opened twice,
// keeps the entries of destinations that it is not told of, and has none in memory alone.
var ownCases = map[string]func(*testing.T, Place){
	"DestinationsChange": destinationsChange,
	"ExpressSpills":      expressSpills,
}

var cases = map[string]func(*testing.T, Place){
	"EntriesComeBackWhole":     entriesComeBackWhole,
	"IdentitiesAge":            identitiesAge,
	"QuotaIsBackPressure":      quotaIsBackPressure,
	"MendedPassesTheQuota":     mendedPassesTheQuota,
	"ConcurrentUse":            concurrentUse,
	"BadChangeChangesNothing":  badChangeChangesNothing,
	"RoutesAndNotesAreApart":   routesAndNotesAreApart,
	"UnitsWithCommonBeginning": unitsWithCommonBeginning,
	"OddNamesStayApart":        oddNamesStayApart,
}

func entriesComeBackWhole(t *testing.T, place Place) {
	store, entries := place.Open(), Samples("a", "b")
	id := store.ID()
	Append(t, OpenLog(t, store, Spec("a", "b")), entries...)
	place.Close()
	store = place.Open()
	if store.ID() != id || id.IsZero() {
		t.Errorf("the ID was %v and is %v", id, store.ID())
	}
	Equal(t, ReadAll(t, OpenLog(t, store, Spec("a", "b")).Queue("b")), entries)
}

func destinationsChange(t *testing.T, place Place) {
	store := place.Open()
	log := OpenLog(t, store, Spec("a", "b", "c"))
	Append(t, log, Entry("1", "a", "b"), Entry("2", "b"))
	Must(t, log.Queue("a").Apply(&router.Change{Finished: Expect(t, log.Queue("a"), "1"), Checkpoint: []byte{}}))
	Must(t, log.Queue("c").Apply(&router.Change{Checkpoint: []byte("doubt")}))
	if _, err := store.OpenLog(Spec("a", "b", "c")); err == nil {
		t.Fatal("a log was opened twice")
	}
	Must(t, log.Close())

	for dropped, kept := range map[string]string{"b": "c", "c": "b"} {
		if _, err := store.OpenLog(Spec(kept)); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", dropped)) {
			t.Fatalf("dropping %s gave %v", dropped, err)
		}
	}
	log = OpenLog(t, store, Spec("new", "c", "b"))
	Append(t, log, Entry("3", "new", "b"))
	Must(t, log.Close())

	log = OpenLog(t, store, Spec("b", "a", "c", "new"))
	Expect(t, log.Queue("a"))
	Expect(t, log.Queue("new"), "3")
	if to := Expect(t, log.Queue("b"), "1", "2", "3")[0].To; !slices.Equal(to, []string{"a", "b"}) {
		t.Errorf("To has become %q", to)
	}
	if checkpoint, err := log.Queue("a").Checkpoint(); checkpoint != nil || err != nil {
		t.Errorf("a forgotten destination has the checkpoint %q, %v", checkpoint, err)
	}
}

func identified(id, identity string) *router.Entry {
	entry := Entry(id, "a")
	entry.Identity = bridge.KeyOf(identity)
	return entry
}

func identitiesAge(t *testing.T, place Place) {
	log := OpenLog(t, place.Open(), Spec("a"))
	Append(t, log, identified("1", "x"), identified("2", "x"))
	log.Age(50 * time.Minute)
	Append(t, log, identified("3", "x"), identified("4", "y"))
	if duplicates := log.Usage().Duplicates; duplicates != 2 {
		t.Errorf("%d duplicates, want 2", duplicates)
	}
	log.Age(20 * time.Minute)
	place.Close()

	log = OpenLog(t, place.Open(), Spec("a"))
	Append(t, log, identified("5", "x"), identified("6", "y"))
	log.Age(59 * time.Minute)
	Append(t, log, identified("7", "x"), identified("8", "y"))
	entries := Expect(t, log.Queue("a"), "1", "4", "5", "8")
	early, late := entries[0].Position.Seq, entries[3].Position.Seq
	for _, claim := range []struct {
		identity  string
		seq, want uint64
	}{{"y", late, late}, {"y", early, late}, {"z", early, early}, {"z", early, early}, {"z", late, early}} {
		if got, err := log.Claim(t.Context(), bridge.KeyOf(claim.identity), claim.seq); got != claim.want || err != nil {
			t.Errorf("claim %+v gave %v, %v", claim, got, err)
		}
	}
	Append(t, log, identified("9", "z"))
	Expect(t, log.Queue("a"))
}

// Bulky is an entry whose body does not compress.
func Bulky(id string, size int, level router.Reliability, to ...string) *router.Entry {
	entry := Entry(id, to...)
	entry.Reliability, entry.Message.Body = level, make([]byte, size)
	_, _ = rand.Read(entry.Message.Body) // never fails
	return entry
}

func quotaIsBackPressure(t *testing.T, place Place) {
	spec := Spec("a", "b")
	spec.MaxSize = 10_000
	log := OpenLog(t, place.Open(), spec)
	Append(t, log, Bulky("1", 12_000, router.Assured, "a", "b"))
	Append(t, log, Bulky("discarded", 10, router.BestEffort, "a"))
	Must(t, log.Queue("a").Apply(&router.Change{Finished: Expect(t, log.Queue("a"), "1")}))
	var change router.Change
	parked := Park(&change, Expect(t, log.Queue("b"), "1")[0])
	Must(t, log.Queue("b").Apply(&change))
	if usage := log.Usage(); !strings.Contains(usage.Full, "max_size") || usage.Discarded != 1 || usage.MaxBytes != spec.MaxSize {
		t.Fatalf("usage is %+v", usage)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := log.Append(ctx, []*router.Entry{Entry("refused", "a")}, func(error) { t.Error("done was called") }); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("appending to a full log gave %v", err)
	}
	var waiting sync.WaitGroup
	waiting.Go(func() { Append(t, log, Entry("2", "a")) })
	Must(t, log.Queue("b").Apply(&router.Change{Finished: []*router.Entry{parked}}))
	waiting.Wait()
	Must(t, log.Queue("a").Apply(&router.Change{Finished: Expect(t, log.Queue("a"), "2")}))
	if usage := log.Usage(); usage.Bytes != 0 || usage.Full != "" {
		t.Errorf("an empty log's usage is %+v", usage)
	}
}

func mendedPassesTheQuota(t *testing.T, place Place) {
	spec := Spec("a", "b")
	spec.MaxSize = 10_000
	log, mended := OpenLog(t, place.Open(), spec), Entry("mended", "b")
	Append(t, log, Bulky("failed", 12_000, router.Assured, "a"))
	mended.Mended = true
	Append(t, log, mended)
	Expect(t, log.Queue("b"), "mended")
}

func expressSpills(t *testing.T, place Place) {
	log := OpenLog(t, place.Open(), Spec("a"))
	var want []string
	body := make([]byte, 1<<20)
	for i := 0; log.Usage().Discarded < 3; i++ {
		if i == 1000 {
			t.Fatal("best effort takes memory without bound")
		}
		entry, discarded := Entry(fmt.Sprint(i), "a"), log.Usage().Discarded
		entry.Reliability, entry.Message.Body = router.Express+router.Reliability(i%2), body
		Append(t, log, entry)
		if entry.Reliability == router.Express || log.Usage().Discarded == discarded {
			want = append(want, entry.Message.ID)
		}
	}
	Must(t, log.Queue("a").Apply(&router.Change{Finished: Expect(t, log.Queue("a"), want...)[:2]}))
	place.Close()
	Expect(t, OpenLog(t, place.Open(), Spec("a")).Queue("a"), want[2:]...)
}

func concurrentUse(t *testing.T, place Place) {
	const writers, each = 4, 200
	log := OpenLog(t, place.Open(), Spec("a", "b"))
	var all sync.WaitGroup
	for writer := range writers {
		all.Go(func() {
			for i := range each {
				entry := Entry(fmt.Sprint(i), "a", "b")
				entry.Unit, entry.Reliability = fmt.Sprint(writer), router.Assured+router.Reliability((i+writer)%3)
				all.Add(1)
				Must(t, log.Append(t.Context(), []*router.Entry{entry}, func(error) { all.Done() }))
			}
		})
	}
	for _, name := range []string{"a", "b"} {
		all.Go(func() {
			queue, next := log.Queue(name), map[string]int{}
			for left := writers * each; left > 0; {
				<-queue.Ready()
				entries := ReadAll(t, queue)
				for _, entry := range entries {
					if entry.Message.ID != fmt.Sprint(next[entry.Unit]) {
						t.Errorf("writer %s: read %s, want %d", entry.Unit, entry.Message.ID, next[entry.Unit])
					}
					next[entry.Unit]++
				}
				Must(t, queue.Apply(&router.Change{Finished: entries}))
				left -= len(entries)
			}
		})
	}
	all.Wait()
	if usage := log.Usage(); usage.Bytes != 0 {
		t.Errorf("an empty log's usage is %+v", usage)
	}
}

func badChangeChangesNothing(t *testing.T, place Place) {
	log := OpenLog(t, place.Open(), Spec("a"))
	if log.Append(t.Context(), []*router.Entry{Entry("0", "unknown")}, func(error) {}) == nil {
		t.Error("an entry for an unknown destination was taken")
	}
	Append(t, log, Entry("1", "a"))
	queue := log.Queue("a")
	entry := Expect(t, queue, "1")[0]
	for _, bad := range []*router.Entry{entry, Park(&router.Change{}, entry), Entry("never appended")} {
		if queue.Apply(&router.Change{Finished: []*router.Entry{entry, bad}}) == nil || queue.Depth().Entries != 1 {
			t.Fatalf("finishing %+v left %+v", bad, queue.Depth())
		}
	}
	Must(t, queue.Apply(&router.Change{Finished: []*router.Entry{entry}}))
}

func routesAndNotesAreApart(t *testing.T, place Place) {
	other := Spec("a")
	other.Route += "2"
	store := place.Open()
	first, second := OpenLog(t, store, Spec("a")), OpenLog(t, store, other)
	Append(t, first, identified("1", "x"))
	Append(t, second, identified("2", "x"))
	Must(t, errors.Join(first.SetNote("n", []byte("one")), second.SetNote("n", []byte("two")), second.SetNote("n", nil)))
	place.Close()

	store = place.Open()
	second, first = OpenLog(t, store, other), OpenLog(t, store, Spec("a"))
	Expect(t, first.Queue("a"), "1")
	Expect(t, second.Queue("a"), "2")
	kept, _ := first.Note("n")
	if removed, err := second.Note("n"); string(kept) != "one" || removed != nil || err != nil {
		t.Errorf("the notes are %q and %q, %v", kept, removed, err)
	}
}

func unitsWithCommonBeginning(t *testing.T, place Place) {
	units := []string{"", "u", "u\x00", "u\x00\x00", "u\xff", "\xff\xff"}
	for i := range 3000 {
		units = append(units, fmt.Sprint("many", i))
	}
	queue := OpenLog(t, place.Open(), Spec("a")).Queue("a")
	for some := range slices.Chunk(units, 500) {
		var change router.Change
		for _, unit := range some {
			entry := Entry(unit, "a")
			entry.Unit, entry.Parked, entry.Position = unit, true, router.Position{Seq: 1, Part: 1}
			change.Parked = append(change.Parked, entry)
		}
		Must(t, queue.Apply(&change))
	}
	for i, unit := range units {
		parked, _ := queue.IsParked(unit)
		if stranger, err := queue.IsParked(unit + "?"); !parked || stranger || err != nil {
			t.Fatalf("IsParked is %v for %q, and %v for a stranger, %v", parked, unit, stranger, err)
		}
		if i < 20 {
			entries, err := queue.ReadParked(unit, router.Position{}, make([]*router.Entry, 0, 9), 1<<20)
			if !slices.Equal(IDs(entries), []string{unit}) {
				t.Fatalf("unit %q has %q, %v", unit, IDs(entries), err)
			}
		}
	}
}
