package streamlog

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wasmrouter/wasmrouter/router"
)

func TestLotListsUnitsInOrderAsTheyComeAndGo(t *testing.T) {
	random, l := rand.New(rand.NewPCG(1, 2)), lot{units: map[string]*parkedUnit{}}
	for step := range 40_000 {
		name, isFilling := fmt.Sprint(random.IntN(2000)), step/10_000%2 == 0
		if l.units[name] != nil {
			l.unpark(name, router.Position{Seq: 1})
		} else if isFilling {
			l.park(name, parkedEntry{seq: 1})
		}
		if step%500 != 0 {
			continue
		}
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(l.units)), func(unit string) bool { return unit < name })
		var got []string
		for _, unit := range l.list(name, 300) {
			got = append(got, unit.Unit)
		}
		if !slices.Equal(got, want[:min(len(want), 300)]) {
			t.Fatalf("step %d lists %q, want the first of %q", step, got, want)
		}
	}
	if names := l.names(); names > nameSlack+2*len(l.units) {
		t.Errorf("it keeps %d names for %d units", names, len(l.units))
	}
}

// BenchmarkLotPass lists a million units page by page, while more are parked.
func BenchmarkLotPass(b *testing.B) {
	for b.Loop() {
		l := lot{units: map[string]*parkedUnit{}}
		for i := range 1_000_000 {
			if l.park(fmt.Sprint(i), parkedEntry{seq: 1}); i%100 == 0 {
				l.list(fmt.Sprint(i/2), 100)
			}
		}
	}
}
