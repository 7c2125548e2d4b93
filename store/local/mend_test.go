package local

import (
	"errors"
	"slices"
	"testing"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

func identified(id string, to ...string) *router.Entry {
	entry := storetest.Entry(id, to...)
	entry.Identity, entry.Unit = entry.Key, "unit"
	return entry
}

// heldStore has 1 and 3 held and 4 pending for a, and 2 to 4 pending for b.
func heldStore(t *testing.T, checkpoint string) *memoryPlace {
	place := newMemoryPlace(t)
	log := storetest.OpenLog(t, place.Open(), storetest.Spec("a", "b", "idle"))
	storetest.Append(t, log, identified("1", "a"), identified("2", "b"), identified("3", "a", "b"), identified("4", "a", "b"))
	change := router.Change{Holds: []router.ParkedUnit{{Unit: "unit", Hold: router.Hold{Reason: "refused"}}}, Checkpoint: []byte(checkpoint)}
	for _, entry := range storetest.Expect(t, log.Queue("a"), "1", "3", "4")[:2] {
		storetest.Park(&change, entry)
	}
	must(t, log.Queue("a").Apply(&change))
	place.Close()
	return place
}

func expectExport(t *testing.T, place *memoryPlace, job Exporting, want ...string) {
	t.Helper()
	if got, err := exportIDs(t, place.options(), job); !slices.Equal(got, want) || err != nil {
		t.Fatalf("%+v exported %q, %v; want %q", job.Selection, got, err, want)
	}
}

func TestExportAndRemove(t *testing.T) {
	place, onlyA := heldStore(t, "doubt"), Selection{Destination: "a"}
	_, err := exportIDs(t, place.options(), Exporting{Secure: func() error { return errors.New("no room for the output") }})
	expectError(t, err, "no room for the output")
	expectExport(t, place, Exporting{}, "1", "2", "3", "4")
	expectExport(t, place, Exporting{Selection: onlyA, Secure: func() error { return nil }}, "1", "3", "4")
	expectExport(t, place, Exporting{Selection: onlyA})

	log := storetest.OpenLog(t, place.Open(), storetest.Spec("b"))
	storetest.Append(t, log, identified("1", "b"), identified("2", "b"), identified("3", "b"), identified("4", "b"))
	storetest.Expect(t, log.Queue("b"), "2", "3", "4", "1")
}

func TestExportKeepsPartsThatDifferByDestination(t *testing.T) {
	place := newMemoryPlace(t)
	log := storetest.OpenLog(t, place.Open(), storetest.Spec("a", "b"))
	storetest.Append(t, log, identified("failed", "a", "b"))
	for _, to := range []string{"a", "b"} {
		failed, part := storetest.Expect(t, log.Queue(to), "failed")[0], identified("for "+to, to)
		part.Key, part.Position, part.Parked = failed.Key, router.Position{Seq: failed.Position.Seq, Part: 1}, true
		must(t, log.Queue(to).Apply(&router.Change{Parked: []*router.Entry{part}, Finished: []*router.Entry{failed}}))
	}
	place.Close()
	expectExport(t, place, Exporting{}, "for a", "for b")
}

func TestMoveKeepsEverything(t *testing.T) {
	place, renamed := heldStore(t, ""), storetest.Spec("a", "b", "idle")
	renamed.Route = "sales"
	log := storetest.OpenLog(t, place.Open(), renamed)
	storetest.Append(t, log, identified("0", "b"))
	place.Close()
	from, to := Selection{Route: "orders"}, Selection{Route: "sales"}
	expectError(t, Move(place.options(), from, to), `route "sales" already has 1 message`)
	drain(t, storetest.OpenLog(t, place.Open(), renamed).Queue("b"), "0")
	place.Close()
	must(t, Move(place.options(), from, to))

	log = storetest.OpenLog(t, place.Open(), renamed)
	storetest.Append(t, log, identified("0", "a"), identified("1", "a"), identified("5", "a"))
	queue := log.Queue("a")
	if to := storetest.Expect(t, queue, "4", "5")[0].To; !slices.Equal(to, []string{"a", "b"}) {
		t.Errorf("To is %q", to)
	}
	if depth := queue.Depth(); depth != (router.Depth{Entries: 4, Parked: 2, HeldUnits: 1}) {
		t.Errorf("the depth is %+v", depth)
	}
	if checkpoint, err := queue.Checkpoint(); checkpoint == nil {
		t.Errorf("the checkpoint is gone: %v", err)
	}
	storetest.Expect(t, storetest.OpenLog(t, place.store, storetest.Spec("a")).Queue("a"))
}

func TestMoveRefusesSendsInDoubt(t *testing.T) {
	options := heldStore(t, "doubt").options()
	expectError(t, Move(options, Selection{Route: "orders"}, Selection{Route: "sales"}), "run the router once under the old names")
	expectError(t, Move(options, Selection{"orders", "a"}, Selection{Destination: "c"}), "run the router once under the old names")
}

func TestMoveRenamesADestinationUnlessIdentitiesMayDependOnIt(t *testing.T) {
	from, to := Selection{"orders", "a"}, Selection{Destination: "idle"}
	expectError(t, Move(heldStore(t, "").options(), from, to), `put name = "a"`)

	place := newMemoryPlace(t)
	log := storetest.OpenLog(t, place.Open(), storetest.Spec("a", "b", "idle"))
	storetest.Append(t, log, storetest.Entry("1", "a", "b"))
	must(t, log.Queue("b").Apply(&router.Change{Checkpoint: []byte("another's doubt")}))
	place.Close()
	expectError(t, Move(place.options(), from, Selection{Destination: "b"}), "merging would break")
	must(t, Move(place.options(), from, to))
	queue := storetest.OpenLog(t, place.Open(), storetest.Spec("b", "idle")).Queue("idle")
	if to := storetest.Expect(t, queue, "1")[0].To; !slices.Equal(to, []string{"idle", "b"}) {
		t.Errorf("To is %q", to)
	}
}
