package streamlog

import (
	"slices"

	"github.com/wasmrouter/wasmrouter/router"
)

// parkedOverhead is what a parked entry costs in the quota for its place in the index.
const parkedOverhead = 48

// nameSlack keeps a small lot from being sorted over and over.
const nameSlack = 256

// lot is the index of a queue's parked entries, whose contents are in parcels.
type lot struct {
	units        map[string]*parkedUnit
	parked, held int
	// runs and fresh have between them every unit's name, and some that have left. Each run is
	// sorted and under half as long as the one before, so that a name is sorted only a few times.
	runs  [][]string
	fresh []string
}

type parkedUnit struct {
	hold    router.Hold
	entries []parkedEntry // in order
}

type parkedEntry struct {
	seq         uint64
	part, index uint32
	parcel      *parcel
}

func (e parkedEntry) position() router.Position { return router.Position{Seq: e.seq, Part: e.part} }

// find returns where a position is or would be. The unit may be nil.
func (u *parkedUnit) find(at router.Position) (int, bool) {
	if u == nil {
		return 0, false
	}
	return slices.BinarySearchFunc(u.entries, at, func(e parkedEntry, at router.Position) int { return e.position().Compare(at) })
}

// park refuses a position that the unit has.
func (l *lot) park(name string, entry parkedEntry) bool {
	unit := l.units[name]
	if unit == nil {
		unit = &parkedUnit{}
		l.units[name], l.fresh = unit, append(l.fresh, name)
	}
	index, isTaken := unit.find(entry.position())
	if !isTaken {
		unit.entries = slices.Insert(unit.entries, index, entry)
		l.parked++
	}
	return !isTaken
}

// unpark returns the entry's parcel, or nil if it is not parked.
func (l *lot) unpark(name string, at router.Position) *parcel {
	unit := l.units[name]
	index, found := unit.find(at)
	if !found {
		return nil
	}
	// Entries leave near the front, so it is the front that moves up.
	from := unit.entries[index].parcel
	copy(unit.entries[1:], unit.entries[:index])
	unit.entries[0], unit.entries = parkedEntry{}, unit.entries[1:]
	if l.parked--; len(unit.entries) == 0 {
		l.setHold(name, router.Hold{})
		delete(l.units, name)
		if l.names() > nameSlack+2*len(l.units) {
			l.runs, l.fresh = nil, slices.Concat(append(l.runs, l.fresh)...)
			l.sortFresh()
		}
	}
	return from
}

func (l *lot) setHold(name string, hold router.Hold) {
	unit := l.units[name]
	if unit == nil {
		return
	}
	if !hold.IsSet() {
		hold = router.Hold{}
	}
	l.held += int(number(hold.IsSet())) - int(number(unit.hold.IsSet()))
	unit.hold = hold
}

func (l *lot) names() int {
	count := len(l.fresh)
	for _, run := range l.runs {
		count += len(run)
	}
	return count
}

func (l *lot) sortFresh() {
	run, kept := l.fresh, len(l.runs)
	for ; kept > 0 && len(l.runs[kept-1]) <= 2*len(run); kept-- {
		run = append(run, l.runs[kept-1]...)
	}
	run = slices.DeleteFunc(run, func(name string) bool { return l.units[name] == nil })
	slices.Sort(run)
	l.runs, l.fresh = append(slices.Delete(l.runs, kept, len(l.runs)), slices.Clone(slices.Compact(run))), nil
}

func (l *lot) list(from string, limit int) (units []router.ParkedUnit) {
	if len(l.fresh) > 0 {
		l.sortFresh()
	}
	var names []string
	for _, some := range l.runs {
		start, _ := slices.BinarySearch(some, from)
		for i, taken := start, 0; i < len(some) && taken < limit; i++ {
			if l.units[some[i]] != nil {
				names, taken = append(names, some[i]), taken+1
			}
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	for _, name := range names[:min(len(names), limit)] {
		units = append(units, router.ParkedUnit{Unit: name, Hold: l.units[name].hold, Entries: len(l.units[name].entries)})
	}
	return units
}
