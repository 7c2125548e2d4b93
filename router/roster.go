package router

import (
	"fmt"
	"maps"
	"slices"
)

// Roster says which replicas a route has, and what each does.
type Roster struct {
	// Self is this replica's name, and Replicas has all of them, sorted.
	Self     string   `json:"self"`
	Replicas []string `json:"replicas"`
	// Holders has the replica of each partition, or "" where it has none.
	Holders []string `json:"holders"`
	// Trouble says why the store cannot be reached or used, and is empty when it can.
	Trouble string `json:"trouble,omitempty"`
}

// Roster says who holds the partitions. It is nil without a shared store.
func (p *Pipeline) Roster() *Roster {
	if p.route.Keeping.Shared == nil {
		return nil
	}
	p.mu.Lock()
	replica, failures := p.replica, maps.Clone(p.shiftErrors)
	p.mu.Unlock()
	if replica == nil {
		return &Roster{Trouble: "connecting"}
	}
	roster := replica.Roster()
	for partition, holder := range roster.Holders {
		if err := failures[partition]; err != nil && roster.Trouble == "" && !roster.isOther(holder) {
			roster.Trouble = fmt.Sprintf("partition %d: %v", partition, err)
		}
	}
	return &roster
}

func (r *Roster) isOther(holder string) bool { return holder != "" && holder != r.Self }

// PartitionsOf lists those that a replica holds, or with "" those that none does.
func (r *Roster) PartitionsOf(replica string) (partitions []int) {
	for partition, holder := range r.Holders {
		if holder == replica {
			partitions = append(partitions, partition)
		}
	}
	return partitions
}

// Others lists the other replicas that hold partitions.
func (r *Roster) Others() []string {
	if r == nil {
		return nil
	}
	holders := slices.Compact(slices.Sorted(slices.Values(r.Holders)))
	return slices.DeleteFunc(holders, func(holder string) bool { return !r.isOther(holder) })
}

// whoReads explains why a replica that does not hold partition zero has no source.
func (r *Roster) whoReads() string {
	if len(r.Holders) == 0 || !r.isOther(r.Holders[0]) {
		return "no replica reads the source just now"
	}
	return fmt.Sprintf("replica %q reads the source", r.Holders[0])
}
