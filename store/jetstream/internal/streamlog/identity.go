package streamlog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

const (
	// identityCost is what an identity counts in the quota. It takes about 20 bytes in
	// the stream, and 30 to 60 in memory.
	identityCost = 64
	// A generation spans this share of the window, so that is how late an identity may be forgotten.
	generationsPerWindow = 4
	// maxClaims bounds the claims that wait for a commit.
	maxClaims = 4096
)

// identities is the memory of what a route has taken. It belongs to the writer.
type identities struct {
	window      time.Duration
	generations []*generation // oldest first
	// unrecorded goes into the commit that is being sealed.
	unrecorded []claim
	// end is the last head's, and so before that commit.
	end uint64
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

// admit records a claim, unless the identity is taken and the claim does not override.
func (ids *identities) admit(next *head, c claim, overrides bool) bool {
	if !overrides && ids.owner(c.identity) != 0 {
		return false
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
	ids.unrecorded = ids.unrecorded[:0]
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

type claiming struct {
	claims []claim
	answer func(owner uint64, err error)
}

// Claim is answered by the holder of partition zero, once that has committed it. While
// there is no such holder it waits, but only for the timeout: the route may be stopping.
func (l *Log) Claim(identity bridge.Key, seq uint64) (owner uint64, err error) {
	if l.hold.Partition == 0 {
		return l.claimHere([]claim{{identity, seq}})
	}
	s := l.stream
	waiting, giveUp := context.WithTimeoutCause(l.alive, s.timeout, errors.New("no holder of partition 0 answers"))
	defer giveUp()
	err = s.persist(waiting, func(patience time.Duration) error {
		ctx, cancel := context.WithTimeout(waiting, patience)
		defer cancel()
		reply, err := s.conn.RequestWithContext(ctx, s.claims(), claim{identity, seq}.append(nil))
		if err != nil {
			return err
		}
		r := record.NewReader(reply.Data)
		owner = r.Number()
		return r.End()
	})
	return owner, l.check(err)
}

func (l *Log) claimHere(claims []claim) (owner uint64, err error) {
	answered := make(chan error, 1)
	l.mu.Lock()
	err = l.submit(claiming{claims, func(found uint64, err error) { owner = found; answered <- err }})
	l.mu.Unlock()
	if err == nil {
		err = <-answered
	}
	return owner, err
}

func (l *Log) submit(c claiming) error {
	err := l.fault()
	if err == nil {
		l.intake.claims = append(l.intake.claims, c)
		l.writer.work.Raise()
	}
	return err
}

// hearClaim stays silent on any trouble. The claimant asks again, and a later holder answers.
func (l *Log) hearClaim(request *nats.Msg) {
	r := record.NewReader(request.Data)
	c := readClaim(&r)
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.End() == nil && c.seq != 0 && len(l.intake.claims) < maxClaims {
		_ = l.submit(claiming{[]claim{c}, func(owner uint64, err error) {
			if err == nil {
				_ = request.Respond(record.AppendNumbers(nil, owner))
			}
		}})
	}
}
