package router

import (
	"context"
	"slices"
)

// refilterer runs the filters again on messages that failed in them. It has a
// goroutine of its own because a failing filter may use all of its time limit,
// and the store may be slow to take what has passed.
type refilterer struct {
	shaper      *shaper
	log         Log
	destination string
	requests    *mailbox[refiltering]
	results     *mailbox[refiltering]
}

type refiltering struct {
	job *job
	// failed is the job's entry, which only the dispatcher may read from the job.
	failed  *Entry
	entries []*Entry
	// owners has, for each of the entries with an identity, the Seq of the entry that has that.
	owners map[*Entry]uint64
	err    error
}

func (r *refiltering) hasFailedAgain() bool { return len(r.entries) == 1 && r.entries[0].Failure != "" }

func (r *refilterer) submit(j *job) { r.requests.put(refiltering{job: j, failed: j.entry}) }

func (r *refilterer) run(ctx context.Context) {
	for {
		select {
		case <-r.requests.arrived:
		case <-ctx.Done():
			return
		}
		for _, request := range r.requests.take(nil) {
			if ctx.Err() != nil {
				return
			}
			request.entries, request.err = r.again(ctx, request.failed)
			if request.err == nil && !request.hasFailedAgain() {
				request.owners, request.err = r.claim(ctx, request.entries, request.failed)
			}
			if ctx.Err() != nil {
				return
			}
			r.results.put(request)
		}
	}
}

// again returns what now becomes of a failed message at this destination.
func (r *refilterer) again(ctx context.Context, failed *Entry) ([]*Entry, error) {
	raw := rawOfFailed(failed)
	if failed.Routed {
		return r.shaper.attemptFor(r.destination, raw), nil
	}
	entries := r.shaper.shape(raw, 1, nil)

	// It may now go only to destinations that were added since it failed, such as the
	// otherwise that it lacked. One of those that hold it hands it on to them.
	isOwed := func(name string) bool { return slices.Contains(failed.To, name) }
	first := slices.IndexFunc(r.shaper.destinations, isOwed)
	if len(entries) > 0 && first >= 0 && r.shaper.destinations[first] == r.destination &&
		!slices.ContainsFunc(entries, func(entry *Entry) bool { return slices.ContainsFunc(entry.To, isOwed) }) {
		for _, entry := range entries {
			entry.Mended = true
		}
		safe := make(chan error, 1)
		if err := r.log.Append(ctx, entries, func(err error) { safe <- err }); err != nil {
			return nil, err
		}
		return nil, <-safe
	}
	return slices.DeleteFunc(entries, func(entry *Entry) bool { return !slices.Contains(entry.To, r.destination) }), nil
}

// claim is the store's check, for parts that did not exist when their failed message was stored.
func (r *refilterer) claim(ctx context.Context, parts []*Entry, failed *Entry) (owners map[*Entry]uint64, err error) {
	owners = map[*Entry]uint64{}
	stored, isStored := r.log.(StoredLog)
	for _, part := range parts {
		if isStored && !part.Identity.IsZero() {
			if owners[part], err = stored.Claim(ctx, part.Identity, failed.Position.Seq); err != nil {
				return nil, err
			}
		}
	}
	return owners, nil
}

// rawOfFailed recovers what the intake knew of a message that failed.
func rawOfFailed(failed *Entry) rawMessage {
	raw, byKey := rawMessage{message: failed.Message, key: failed.Key, takenAt: failed.TakenAt}, failureIdentityOfKey(failed.Key)
	raw.keyIsBrokers = failed.Identity == byKey || len(failed.To) == 1 && failed.Identity == salted(byKey, branchSalt(failed.To[0]))
	if failed.Unit == hiddenUnit {
		raw.defaultUnit = hiddenUnit
	}
	if failed.Replayed {
		raw.replay = &replayed{}
	}
	return raw
}

func (d *dispatcher) collectRefiltered() {
	for _, result := range d.refilterer.results.take(nil) {
		j := result.job
		if !d.takeBack(j) || !d.check(result.err) {
			continue
		}
		if result.hasFailedAgain() {
			j.failure = result.entries[0].Failure
		} else {
			d.replace(j, slices.DeleteFunc(result.entries, func(part *Entry) bool { return d.isDuplicate(part, result.owners[part], j) }))
		}
	}
}

// isDuplicate judges a part by the owner of its identity, which is zero if it has none.
func (d *dispatcher) isDuplicate(part *Entry, owner uint64, failed *job) bool {
	seq := failed.entry.Position.Seq
	if owner == 0 || owner == seq {
		return false
	}
	// A producer's repeat may have passed the filters first. If it has had to wait
	// behind this one, it is the copy to leave out, or the unit's order would change.
	waitsBehind := owner > seq && (failed.lane == d.barrier || failed.lane.unit != loneUnit(failed.entry))
	return !waitsBehind || !d.main.ledger.supersede(part.Identity, owner)
}

// replace puts the parts of a message that has passed at last in its place. They
// go through the lot, where they can stand ahead of the rest of their unit.
func (d *dispatcher) replace(j *job, parts []*Entry) {
	failed, home := j.entry, j.lane
	if home != d.barrier {
		d.spill(home)
	}
	d.finish(j)
	for i, part := range parts {
		// Only a barrier has kept back everything after it. Any other entry's
		// parts must stay in the unit that did wait for them.
		if home != d.barrier || part.Unit == "" {
			part.Unit = home.unit
		}
		part.Position = Position{Seq: failed.Position.Seq, Part: uint32(i + 1)}
		part.Parked, part.receipt = true, failed.receipt
		d.change.Parked = append(d.change.Parked, part)

		l := d.lanes[part.Unit]
		if l == nil {
			// A unit that is parked already has an older head, which the sweep tries.
			parked, err := d.queue.IsParked(part.Unit)
			if !d.check(err) || parked {
				continue
			}
			l = d.newLane(part.Unit)
		}
		d.spill(l)
		d.touch(l)
	}
}
