package jetstream

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func countOf(holders []string, replica string) (count int) {
	for _, holder := range holders {
		if holder == replica {
			count++
		}
	}
	return count
}

func TestDealIsEvenMovesLittleAndHoldsWhileCarriedOut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 3000 {
		route, seekers := fmt.Sprint("route", round), []string{"a", "b", "c", "d", "e"}[:1+random.IntN(5)]
		holders := make([]string, 1+random.IntN(12))
		for partition := range holders {
			holders[partition] = append([]string{""}, seekers...)[random.IntN(1+random.IntN(len(seekers)+1))]
		}
		plan := deal(route, holders, seekers)

		// Apart from partition zero, no plan can leave more in place than each one's share, and one more for some.
		before := slices.Concat(plan[:1], holders[1:])
		share, spare := len(holders)/len(seekers), len(holders)%len(seekers)
		mostKept, kept := 0, 0
		for _, seeker := range seekers {
			if count := countOf(plan, seeker); count != share && count != share+1 {
				t.Fatalf("%q became %q, which is uneven", holders, plan)
			}
			if mostKept += min(countOf(before, seeker), share); countOf(before, seeker) > share && spare > 0 {
				mostKept, spare = mostKept+1, spare-1
			}
		}
		for partition := range plan {
			if plan[partition] == before[partition] {
				kept++
			}
		}
		if kept != mostKept || slices.Contains(plan, "") {
			t.Fatalf("%q became %q, which keeps %d and could keep %d", holders, plan, kept, mostKept)
		}

		for !slices.Equal(holders, plan) {
			if partition := random.IntN(len(plan)); holders[partition] == "" {
				holders[partition] = plan[partition]
			} else if holders[partition] != plan[partition] {
				holders[partition] = ""
			}
			shuffled := slices.Clone(seekers)
			random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
			if again := deal(route, holders, shuffled); !slices.Equal(again, plan) {
				t.Fatalf("at %q the plan changed from %q to %q", holders, plan, again)
			}
		}
	}
}

func TestDealSpreadsPartitionZeroOverRoutes(t *testing.T) {
	var firsts []string
	for route := range 300 {
		firsts = append(firsts, deal(fmt.Sprint(route), []string{"a"}, []string{"a", "b", "c"})[0])
	}
	for _, replica := range []string{"a", "b", "c"} {
		if count := countOf(firsts, replica); count < 70 {
			t.Errorf("%s reads only %d of 300 sources", replica, count)
		}
	}
}
