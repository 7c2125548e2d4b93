package streamlog

import (
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

const (
	// identityCost is what an identity counts in their quota, which is as large as the entries'.
	// It takes about 20 bytes in the stream, and 30 to 60 in memory.
	identityCost = 64
	// A generation spans this share of the window, so that is how late an identity may be forgotten.
	generationsPerWindow = 4
)

// identities is the memory of what a route has taken. It belongs to the writer.
type identities struct {
	window      time.Duration
	generations []*generation // oldest first
	// unrecorded goes into the commit that is being sealed.
	unrecorded []claim
	// replaced has what the newest generation had for each of them.
	replaced []formerOwner
	// end is the last head's, and so before that commit.
	end uint64
}

type formerOwner struct {
	claim
	existed bool
}

// generation is identities that are forgotten together.
type generation struct {
	owners map[bridge.Key]uint64
	// The clock at its first and at its last identity.
	began, ended time.Duration
	// recorded counts its identities and all before, and from is not after its first record.
	recorded, from uint64
}

func (ids *identities) owner(identity bridge.Key) uint64 {
	for _, g := range slices.Backward(ids.generations) {
		if seq, known := g.owners[identity]; known {
			return seq
		}
	}
	return 0
}

func (ids *identities) remember(c claim, clock time.Duration, ordinal uint64) {
	if n := len(ids.generations); n == 0 || clock-ids.generations[n-1].began > ids.window/generationsPerWindow {
		ids.generations = append(ids.generations, &generation{owners: map[bridge.Key]uint64{}, began: clock, from: ids.end})
	}
	g := ids.generations[len(ids.generations)-1]
	g.owners[c.identity], g.ended, g.recorded = c.seq, clock, ordinal+1
}

// begin starts a commit, and returns how to undo it.
func (ids *identities) begin() (undo func()) {
	ids.unrecorded, ids.replaced = ids.unrecorded[:0], ids.replaced[:0]
	before := slices.Clone(ids.generations)
	if len(before) == 0 {
		return func() { ids.generations = nil }
	}
	newest := *before[len(before)-1]
	return func() {
		hasGrown := before[len(before)-1].recorded != newest.recorded
		if ids.generations, before[len(before)-1] = before, &newest; !hasGrown {
			return
		}
		for _, former := range slices.Backward(ids.replaced) {
			if delete(newest.owners, former.identity); former.existed {
				newest.owners[former.identity] = former.seq
			}
		}
	}
}

// admit records a claim, unless the identity is taken and the claim does not override.
func (ids *identities) admit(next *head, c claim, overrides bool) bool {
	if !overrides && ids.owner(c.identity) != 0 {
		return false
	}
	if n := len(ids.generations); n > 0 {
		seq, known := ids.generations[n-1].owners[c.identity]
		ids.replaced = append(ids.replaced, formerOwner{claim{c.identity, seq}, known})
	}
	ids.remember(c, next.clock, next.recorded)
	next.recorded++
	ids.unrecorded = append(ids.unrecorded, c)
	return true
}

// settle returns the owner of the last of the claims.
func (ids *identities) settle(next *head, claims []claim) (owner uint64) {
	for _, c := range claims {
		ids.admit(next, c, c.seq == 0)
		owner = ids.owner(c.identity)
	}
	return owner
}

func (ids *identities) forget(next *head) {
	for len(ids.generations) > 0 && next.clock-ids.generations[0].ended > ids.window {
		next.forgotten = ids.generations[0].recorded
		ids.generations = slices.Delete(ids.generations, 0, 1)
	}
}

func (ids *identities) takeRecord(next *head) []byte {
	count := uint64(len(ids.unrecorded))
	if count == 0 {
		return nil
	}
	out := record.AppendNumbers(make([]byte, 0, 32+22*count), next.recorded-count, uint64(next.clock), count)
	for _, c := range ids.unrecorded {
		out = c.append(out)
	}
	return out
}

// from takes note of a committed head, and returns the stream sequence before which no record is needed.
func (ids *identities) from(committed *head) uint64 {
	ids.end = committed.end
	if len(ids.generations) > 0 {
		return ids.generations[0].from
	} else if committed.recorded == 0 {
		return 0
	}
	return ids.end
}

func (l *Log) loadIdentities() (*identities, error) {
	ids, h := &identities{window: l.spec.DedupeWindow}, l.head
	next := h.forgotten
	var err error
	if next < h.recorded {
		err = l.stream.scan(l.alive, l.stream.identities(), 0, h.end, func(found stored) error {
			r := record.NewReader(found.content)
			first, clock, claims := r.Number(), time.Duration(r.Number()), record.List(&r, func() claim { return readClaim(&r) })
			if r.End() != nil {
				return malformed(found.at.first)
			}
			if ids.end = found.at.first; first == next {
				for _, c := range claims {
					ids.remember(c, clock, next)
					next++
				}
			}
			return nil
		})
	}
	if err == nil && next != h.recorded {
		err = damaged("it lacks some of the identities by which it knows duplicates")
	}
	l.written.identitiesFrom = ids.from(h)
	return ids, err
}

// Age moves the clock. A takeover may set it back a little, and identities are then
// remembered that much longer.
func (l *Log) Age(connected time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hold.Partition != 0 || connected <= 0 || l.head.recorded == l.head.forgotten {
		return
	}
	if l.intake.age += connected; l.isAgeDue() {
		l.writer.work.Raise()
	}
}

func (l *Log) isAgeDue() bool {
	return l.intake.age > l.spec.DedupeWindow/64 || l.intake.age > 0 && l.intake.isClosing
}
