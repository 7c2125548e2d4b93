package jetstream

import (
	"bytes"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// deal says which replica should have each partition, given who has them now and
// who seeks them. Every replica works it out for itself, so it depends on nothing
// else, and its answer stays the same while it is being carried out.
//
// The seekers' shares differ by one at most. Each keeps as many as it may, from its
// lowest up. A holder that is no seeker is leaving or dead, and is waited for.
// Partition zero goes to the route's first seeker, or else whichever router started
// first would read every route's source.
func deal(route string, holders, seekers []string) []string {
	// The order differs from route to route.
	seekers = slices.SortedFunc(slices.Values(seekers), func(a, b string) int {
		first, second := bridge.KeyOf(route, a), bridge.KeyOf(route, b)
		return bytes.Compare(first[:], second[:])
	})
	seekers = slices.Compact(seekers)
	plan := slices.Clone(holders)
	if len(seekers) == 0 || len(plan) == 0 {
		return plan
	}
	if plan[0] == "" || slices.Contains(seekers, plan[0]) {
		plan[0] = seekers[0]
	}
	held, open := map[string]int{}, 0
	for _, holder := range plan {
		if holder == "" || slices.Contains(seekers, holder) {
			held[holder]++
			open++
		}
	}

	share, spare := open/len(seekers), open%len(seekers)
	room := map[string]int{}
	for _, hasMore := range []bool{true, false} {
		for _, seeker := range seekers {
			if held[seeker] > share == hasMore {
				room[seeker] = share + min(spare, 1)
				spare = max(spare-1, 0)
			}
		}
	}

	for partition, holder := range plan {
		if left, seeks := room[holder]; left > 0 {
			room[holder]--
		} else if seeks {
			plan[partition] = ""
		}
	}
	for partition := range plan {
		if plan[partition] == "" {
			plan[partition] = seekers[slices.IndexFunc(seekers, func(seeker string) bool { return room[seeker] > 0 })]
			room[plan[partition]]--
		}
	}
	return plan
}
