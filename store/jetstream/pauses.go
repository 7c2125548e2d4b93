package jetstream

import (
	"cmp"
	"fmt"

	"github.com/wasmrouter/wasmrouter/router"
)

// pauses spread on the members' keys: each member repeats the latest that it has seen.
type pauses struct {
	router.Pauses
	// Version counts the operators' commands.
	Version uint64 `json:"version"`
}

// firstPauses yield to any that a command has set, but not to those of a replica that has none.
func firstPauses(carried router.Pauses) pauses {
	if carried.Route || len(carried.Destinations) > 0 {
		return pauses{carried, 1}
	}
	return pauses{}
}

// isLater settles two commands of one moment by their text, the same way everywhere.
func (p pauses) isLater(other pauses) bool {
	return cmp.Or(cmp.Compare(p.Version, other.Version), cmp.Compare(fmt.Sprint(p), fmt.Sprint(other))) > 0
}

func (r *replica) SetPauses(next router.Pauses) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.keepPauses(pauses{next, max(r.pauses.Version, 1) + 1})
}

func (r *replica) Pauses() (latest router.Pauses, changed <-chan struct{}) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	return r.pauses.Pauses, r.pausesChanged.Next()
}

func (r *replica) adoptPauses(seen sighting) {
	for _, member := range seen.members {
		if member.Pauses.Version > 0 && member.Pauses.isLater(r.pauses) && r.isKin(member) {
			r.keepPauses(member.Pauses)
		}
	}
}

func (r *replica) keepPauses(next pauses) {
	r.pauses = next
	r.pausesChanged.Wake()
	r.toAnnounce.Raise()
}
