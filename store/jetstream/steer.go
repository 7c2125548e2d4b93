package jetstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/store/jetstream/internal/streamlog"
)

// recountLeases is how many lease times may pass before the count of partitions is
// read again, when nothing hints at a change.
const recountLeases = 6

// longestPoll is the longest pause while a change of count, or of the name's owner, is awaited.
const longestPoll = 2 * time.Second

func (r *replica) steer(ctx context.Context) {
	for wait := time.Duration(0); sleep(ctx, wait, r.toSteer); {
		r.store.mu.Lock()
		unused, until := r.decide(time.Now(), r.store.timing())
		r.store.mu.Unlock()
		wait = time.Until(until)
		for key, revision := range unused {
			if err := r.vacate(ctx, key, revision); err != nil {
				wait = min(wait, r.store.timing().retry())
				break
			}
		}
	}
}

// decide recalls leases and offers partitions. It returns the keys to delete, and
// when it must be called again if nothing happens. The store's lock is held.
func (r *replica) decide(now time.Time, t timing) (unused map[string]uint64, until time.Time) {
	s, seen := r.store, r.board.look(now, t.lease)
	until = seen.until
	for _, moment := range []time.Time{r.awaitUntil, r.restUntil, r.countUntil, s.feed.settled} {
		if moment.After(now) && moment.Before(until) {
			until = moment
		}
	}
	if r.due = nil; !r.isHeard || !s.feed.isFresh(now, t) {
		return nil, until
	}
	if r.hasDoubts(seen, now) {
		r.toEnrol.Raise()
	}

	r.adoptPauses(seen)

	isWanted := r.awaiting > 0 || now.Before(r.awaitUntil)
	if seeks := isWanted && r.partitions > 0 && !now.Before(r.restUntil); seeks != r.seeks {
		r.seeks = seeks
		r.toAnnounce.Raise()
	}
	var seekers []string
	isFit := r.isFit(r.claim.Ends, seen)
	if r.seeks && isFit {
		seekers = append(seekers, s.self)
	}
	for _, member := range seen.members {
		if member.Seeks && member.Replica != s.self && r.isKin(member) && r.isFit(member.Ends, seen) {
			seekers = append(seekers, member.Replica)
		}
	}

	holders := seen.holdersOf(r.partitions)
	isSettled := !now.Before(s.feed.settled)
	if !isSettled {
		// Everyone's keys may have expired together. Each partition waits for its last holder.
		for partition := range holders {
			holders[partition] = r.board.postings[leaseKey(r.spec.Route, partition)].Replica
		}
	}
	plan := holders
	if isSettled {
		plan = deal(r.spec.Route, holders, seekers)
	}
	for partition, l := range r.leases {
		if !isFit || partition >= len(plan) || plan[partition] != s.self && holders[partition] == s.self {
			l.recall()
		}
	}
	if !r.seeks || !isFit {
		return r.unusedKeys(seen, nil), until
	}
	mayTake := r.isAdmitted && !seen.isBeingMended()
	for partition, holder := range holders {
		if mayTake && plan[partition] == s.self && (holder == "" || holder == s.self) && r.leases[partition] == nil {
			r.due = append(r.due, vacancy{partition, r.board.postings[leaseKey(r.spec.Route, partition)].revision})
		}
	}
	if len(r.due) > 0 {
		r.offered.Wake()
	}
	return r.unusedKeys(seen, r.due), until
}

func (s sighting) holdersOf(partitions int) []string {
	holders := make([]string, partitions)
	for partition := range holders {
		holders[partition] = s.holders[partition]
	}
	return holders
}

// isFit is false of a replica that would leave a destination's messages lying: it lacks one
// of the reader's or, while partition zero changes hands, has fewer than one who seeks it.
func (r *replica) isFit(ends Ends, seen sighting) bool {
	return !slices.ContainsFunc(seen.members, func(other card) bool {
		if reader := seen.holders[0]; reader != "" {
			return other.Replica == reader && !ends.sendsToAll(other.Ends)
		}
		return other.Seeks && r.isKin(other) && other.Ends.sendsToAll(ends) && !ends.sendsToAll(other.Ends)
	})
}

func (s sighting) isBeingMended() bool {
	return slices.ContainsFunc(s.members, func(member card) bool { return member.Mends })
}

// unusedKeys has the revision of each lease that is in our name, and that we neither have nor want.
func (r *replica) unusedKeys(seen sighting, wanted []vacancy) map[string]uint64 {
	keys := map[string]uint64{}
	for partition, holder := range seen.holders {
		isWanted := slices.ContainsFunc(wanted, func(v vacancy) bool { return v.partition == partition })
		if holder == r.store.self && r.leases[partition] == nil && !isWanted {
			key := leaseKey(r.spec.Route, partition)
			keys[key] = r.board.postings[key].revision
		}
	}
	return keys
}

// hasDoubts reports whether the route's name or its count of partitions may have changed.
func (r *replica) hasDoubts(seen sighting, now time.Time) bool {
	isChanging := r.partitions != r.spec.Partitions && r.isAgreed(seen)
	return !r.isAdmitted || !now.Before(r.countUntil) || isChanging || slices.ContainsFunc(seen.members, func(member card) bool {
		return member.Seeks && member.Replica != r.store.self && (member.Sees != r.partitions || !r.isKin(member))
	})
}

// enrol stakes the route's name and reads its count of partitions, whenever steer has doubts.
func (r *replica) enrol(ctx context.Context) {
	s := r.store
	for inVain, last := 0, time.Now(); ; {
		select {
		case <-r.toEnrol:
		case <-ctx.Done():
			return
		}
		hasRival := slices.ContainsFunc(r.look().members, func(member card) bool { return member.Seeks && !r.isKin(member) })
		s.mu.Lock()
		mustStake := !r.isAdmitted || hasRival
		s.mu.Unlock()

		var layout streamlog.Layout
		err := s.declareSlots.do(ctx, func() (err error) {
			ctx, cancel := context.WithTimeout(ctx, s.timing().setUp())
			defer cancel()
			site := s.site.Load()
			if mustStake {
				err = r.stake(ctx, site)
			}
			if err == nil {
				layout, err = streamlog.Declare(ctx, site.logOptions(r.spec))
			}
			return err
		})
		if inVain++; r.enrolled(layout.Partitions, mustStake, err) || time.Since(last) > s.timing().lease {
			inVain = 1
		}
		last = time.Now()
		_ = wake.After(ctx, min(s.timing().backoff(inVain), s.timing().request(), longestPoll))
		select {
		case <-r.toEnrol: // those doubts may be the ones just settled
		default:
		}
		r.nudge()
	}
}

func (r *replica) enrolled(partitions int, staked bool, err error) (isNews bool) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	before := r.partitions
	switch r.refusal = err; {
	case err == nil:
		r.isAdmitted, r.partitions = r.isAdmitted || staked, partitions
		r.countUntil = time.Now().Add(spread(recountLeases * r.store.timing().lease))
	case errors.Is(err, errRival):
		r.isAdmitted, r.partitions = false, 0
	}
	if r.partitions != before {
		r.toAnnounce.Raise()
	}
	r.nudge()
	return r.partitions != before
}
