package streamlog

import (
	"slices"
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

// stocked has "zero" in one partition and "1" to "4" in the other. "a" has finished
// "1" and holds "2". "b" has finished nothing, and is not sent "4".
func stocked(t *testing.T) (s site, sender waitingLog) {
	s, spec := newSite(t), partitioned(2, "a", "b")
	entries := []*router.Entry{identified("1", "a", "b"), identified("2", "a", "b"), identified("3", "a", "b"), identified("4", "a")}
	for _, entry := range entries {
		inPartition(1, 2, entry)
	}
	storetest.Append(t, s.open(spec, Hold{}), append(entries, identified("zero", "b"))...)
	sender = s.open(spec, Hold{Partition: 1})
	read := storetest.Expect(t, sender.Queue("a"), "1", "2", "3", "4")
	change := router.Change{Finished: read[:1:1], Holds: []router.ParkedUnit{{Unit: read[1].Unit, Hold: router.Hold{Reason: "refused"}}}, Sync: true}
	storetest.Park(&change, read[1])
	must(t, sender.Queue("a").Apply(&change))
	return s, sender
}

func (s site) choose(route, destination string) *Selection {
	s.t.Helper()
	selection, err := Select(s.t.Context(), s.options(router.LogSpec{Route: route}), destination)
	must(s.t, err)
	return selection
}

func (s site) expectExport(route, destination string, want ...string) {
	s.t.Helper()
	var got []string
	must(s.t, s.choose(route, destination).Export(s.t.Context(), func(m *message.Message) error { got = append(got, m.ID); return nil }))
	if !slices.Equal(got, want) {
		s.t.Fatalf("%s %s has %q, want %q", route, destination, got, want)
	}
}

func TestInspectAndExportDisturbNobody(t *testing.T) {
	s, sender := stocked(t)
	odd := s.options(router.LogSpec{Route: "a.b *>/ü"})
	_, err := Inspect(t.Context(), odd)
	wantErr(t, err, ErrGone)
	openWith(t, odd, Hold{})
	if routes, err := Routes(t.Context(), odd.JetStream, s.store); !slices.Equal(routes, []string{odd.Spec.Route, "orders"}) {
		t.Errorf("the routes are %q, %v", routes, err)
	}
	summary, err := Inspect(t.Context(), s.options(storetest.Spec()))
	want := []Backlog{{"orders", "a", router.Depth{Entries: 3, Parked: 1, HeldUnits: 1}, false}, {"orders", "b", router.Depth{Entries: 4}, false}}
	if !slices.Equal(summary.Destinations, want) || summary.Partitions != 2 || summary.Bytes == 0 {
		t.Errorf("the summary is %+v, %v", summary, err)
	}
	s.expectExport("orders", "", "zero", "1", "2", "3", "4")
	s.expectExport("orders", "a", "2", "3", "4")
	_, err = Select(t.Context(), s.options(storetest.Spec()), "c")
	wantText(t, err, `It has ["a" "b"]`)
	finish(t, sender.Queue("a"))
}

func TestRemove(t *testing.T) {
	s, _ := stocked(t)
	selection, spec := s.choose("orders", "a"), storetest.Spec("a", "b")
	storetest.Append(t, s.open(spec, Hold{}), storetest.Entry("later", "a"))
	must(t, selection.Remove(t.Context()))
	s.expectExport("orders", "b", "zero", "1", "2", "3")
	// "b" still has "3", whose identity must stay.
	storetest.Append(t, s.open(spec, Hold{}), identified("3", "a", "b"), identified("4", "a"))
	s.expectExport("orders", "a", "later", "4")
}

func TestMoveOfARoute(t *testing.T) {
	s, sender := stocked(t)
	wantText(t, s.choose("orders", "a").Move(t.Context(), "new", ""), "moves whole")
	must(t, sender.Queue("a").Apply(&router.Change{Checkpoint: []byte("doubt"), Sync: true}))
	wantText(t, s.choose("orders", "").Move(t.Context(), "new", ""), "in doubt")
	must(t, sender.Queue("a").Apply(&router.Change{Checkpoint: []byte{}, Sync: true}))
	wantText(t, s.choose("orders", "a").Move(t.Context(), "", "c"), `put name = "a"`)

	must(t, s.choose("orders", "").Move(t.Context(), "new", ""))
	spec := storetest.Spec("a", "b")
	spec.Route = "new"
	storetest.Append(t, s.open(spec, Hold{}), identified("1", "a"))
	s.expectExport("orders", "")
	s.expectExport("new", "b", "zero", "1", "2", "3")
	s.expectExport("new", "a", "2", "3", "4")
}

func TestMoveOfADestination(t *testing.T) {
	s := newSite(t)
	storetest.Append(t, s.open(storetest.Spec("a", "b"), Hold{}), storetest.Entry("1", "a", "b"), storetest.Entry("2", "a"))
	wantText(t, s.choose("orders", "a").Move(t.Context(), "", "b"), "merging would break")
	must(t, s.choose("orders", "a").Move(t.Context(), "", "c"))
	s.expectExport("orders", "a")
	s.expectExport("orders", "b", "1")
	s.expectExport("orders", "c", "1", "2")
}
