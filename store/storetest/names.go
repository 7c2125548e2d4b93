package storetest

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/router"
)

// oddNames would be alike, or mean something else, in a subject, a key or a file's name.
func oddNames() []string {
	long := strings.Repeat("ü", 2000)
	return []string{"a.b", "a b", "a-b", "A-B", "a/b", "*", ">", "..", "grüße", "gru\u0308ße", "a\r\nPUB b", long + "1", long + "2"}
}

func oddNamesStayApart(t *testing.T, place Place) {
	names := oddNames()
	hugeUnit := strings.Repeat("unit", 100_000)
	open := func(store router.Store, route string) router.StoredLog {
		spec := Spec(names...)
		spec.Route = route
		return OpenLog(t, store, spec)
	}
	store := place.Open()
	for _, name := range names {
		log, entry := open(store, name), Entry(name, name)
		entry.Unit = hugeUnit + name
		Append(t, log, entry)
		change := router.Change{Holds: []router.ParkedUnit{{Unit: entry.Unit, Hold: router.Hold{Reason: name}}}}
		Park(&change, Expect(t, log.Queue(name), name)[0])
		Must(t, log.Queue(name).Apply(&change))
	}
	place.Close()

	store = place.Open()
	for _, route := range names {
		log := open(store, route)
		for _, name := range names {
			if depth := log.Queue(name).Depth(); (depth.Entries == 1) != (name == route) {
				t.Fatalf("route %.20q has %+v for %.20q", route, depth, name)
			}
		}
		units, err := log.Queue(route).ParkedUnits("", 9)
		if Must(t, err); len(units) != 1 || units[0].Unit != hugeUnit+route || units[0].Hold.Reason != route {
			t.Fatalf("route %.20q has lost its unit or its hold", route)
		}
		entries, err := log.Queue(route).ReadParked(units[0].Unit, router.Position{}, make([]*router.Entry, 0, 9), math.MaxInt)
		if Must(t, err); !slices.Equal(IDs(entries), []string{route}) || !slices.Equal(entries[0].To, []string{route}) {
			t.Fatalf("route %.20q has %.20q", route, IDs(entries))
		}
	}
}
