package jetstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/router"
)

// replica is one route's membership. It has three goroutines, so that none waits for
// another's request: announce keeps its key alive, enrol asks the store about the route,
// and steer works out which leases to take and give up. Await takes them.
type replica struct {
	store *Store
	spec  router.LogSpec
	claim Claim
	key   string
	token string
	// mends is set for a command, which only announces itself.
	mends bool

	end     context.CancelFunc
	workers sync.WaitGroup
	// Each of these wakes the goroutine of its name.
	toAnnounce, toEnrol, toSteer wake.Signal

	// The store's lock guards the rest.
	board board
	// isHeard says that our key has come back through the watch, and so has all before it.
	isHeard bool
	// isAdmitted says that the route's name is known to be ours, and refusal why it is not.
	isAdmitted bool
	refusal    error
	// partitions is the count in the store, or zero. It is due to be read again at countUntil.
	partitions int
	countUntil time.Time

	pauses        pauses
	pausesChanged wake.Broadcast

	leases map[int]*lease
	// due are the partitions that we should take, and offered is woken when there are new ones.
	due     []vacancy
	offered wake.Broadcast

	// seeks is what our key should say. It needs a call of Await, or one that is about to come.
	seeks      bool
	awaiting   int
	awaitUntil time.Time
	// After failures, the replica leaves the work to the others until restUntil.
	failures  int
	restUntil time.Time
}

// vacancy is a partition whose key was free at that revision. A later one may be another replica's lease.
type vacancy struct {
	partition int
	revision  uint64
}

func (s *Store) join(spec router.LogSpec, claim Claim, paused router.Pauses, mends bool) *replica {
	spec.Partitions = max(spec.Partitions, 1)
	ctx, end := context.WithCancel(s.life)
	r := &replica{
		store: s, spec: spec, claim: claim, key: memberKey(spec.Route, s.self), token: rand.Text(), mends: mends, end: end,
		toAnnounce: wake.NewSignal(), toEnrol: wake.NewSignal(), toSteer: wake.NewSignal(),
		board: board{postings: map[string]posting{}}, leases: map[int]*lease{}, pauses: firstPauses(paused),
	}
	s.mu.Lock()
	s.replicas[routeKey(spec.Route)] = r
	s.mu.Unlock()
	s.rewatch.Raise()
	r.workers.Go(func() { r.announce(ctx) })
	if !mends {
		r.workers.Go(func() { r.enrol(ctx) })
		r.workers.Go(func() { r.steer(ctx) })
	}
	return r
}

func (r *replica) nudge() { r.toSteer.Raise() }

// hear takes what the watch brings. The store's lock is held.
func (r *replica) hear(key string, p posting, t timing) {
	isNews := r.board.post(key, p, t.lease)
	if !r.isHeard && p.Token == r.token {
		r.isHeard, isNews = true, true
	}
	for _, l := range r.leases {
		if l.key == key {
			l.hear(p)
		}
	}
	if isNews {
		r.nudge()
	}
}

func (r *replica) look() sighting {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	return r.board.look(time.Now(), r.store.timing().lease)
}

func (r *replica) announce(ctx context.Context) {
	for wait := time.Duration(0); sleep(ctx, wait, r.toAnnounce); {
		r.store.mu.Lock()
		self := card{Replica: r.store.self, Token: r.token, Wants: r.spec.Partitions, Sees: r.partitions, Seeks: r.seeks, Ends: r.claim.Ends, Pauses: r.pauses, Mends: r.mends}
		r.store.mu.Unlock()
		_, err := r.write(ctx, r.key, self, func(ctx context.Context, site *site) (uint64, error) {
			return site.leases.Put(ctx, r.key, self.encode())
		})
		t := r.store.timing()
		if wait = t.renewal() - spread(t.retry()); err != nil {
			wait = spread(2 * t.retry())
		}
	}
}

func (r *replica) Await(ctx context.Context) (router.Lease, error) {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	r.awaiting++
	r.nudge()
	defer func() { r.awaiting--; r.nudge() }()
	for ctx.Err() == nil {
		if len(r.due) == 0 {
			offered := r.offered.Next()
			s.unlocked(func() { sleep(ctx, time.Hour, offered) })
			continue
		}
		l, revision := newLease(r, r.due[0].partition), r.due[0].revision
		r.due, r.leases[l.partition] = r.due[1:], l
		var err error
		s.unlocked(func() {
			if err = l.win(ctx, revision); err != nil {
				_ = wake.After(ctx, s.timing().retry())
			}
		})
		if err == nil {
			l.hear(r.board.postings[l.key]) // it may have been taken before the answer came
			r.awaitUntil = time.Now().Add(s.timing().request())
			return l, nil
		}
		delete(r.leases, l.partition)
		r.nudge()
	}
	r.awaitUntil = time.Time{}
	return nil, ctx.Err()
}

func (s *Store) unlocked(wait func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	wait()
}

// released makes the replica rest after a lease that came to nothing.
func (r *replica) released(l *lease) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	t, now := r.store.timing(), time.Now()
	if !isClosed(l.recalled) && (l.failedToOpen || now.Sub(l.began) < t.lease) && now.After(r.restUntil) {
		if now.Sub(r.restUntil) > 2*t.lease+r.store.options.Timeout {
			r.failures = 0
		}
		r.failures++
		r.restUntil = now.Add(t.backoff(r.failures))
	}
	if !isClosed(l.recalled) {
		r.countUntil = now // a new count may be what ended it
	}
	delete(r.leases, l.partition)
	r.nudge()
}

// agreedCount is the number of partitions that every replica's config asks for, or zero.
func (r *replica) agreedCount() int {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	t, now := r.store.timing(), time.Now()
	if !r.store.feed.isFresh(now, t) || now.Before(r.store.feed.settled) || !r.isAgreed(r.board.look(now, t.lease)) {
		return 0
	}
	return r.spec.Partitions
}

func (r *replica) isAgreed(seen sighting) bool {
	return !slices.ContainsFunc(seen.members, func(member card) bool { return member.Wants != r.spec.Partitions && r.isKin(member) })
}

func (r *replica) isKin(member card) bool {
	return !member.Mends && r.claim.Ends.difference(member.Ends) == ""
}

func (r *replica) Roster() router.Roster {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	t, now := s.timing(), time.Now()
	seen := r.board.look(now, t.lease)
	roster := router.Roster{Self: s.self, Replicas: []string{s.self}, Holders: seen.holdersOf(cmp.Or(r.partitions, r.spec.Partitions))}
	for _, member := range seen.members {
		if member.Replica != s.self && r.isKin(member) {
			roster.Replicas = append(roster.Replicas, member.Replica)
		}
	}
	slices.Sort(roster.Replicas)
	switch isInTouch := r.isHeard && s.feed.isFresh(now, t) && now.Sub(s.feed.answered) < t.silence(); {
	case !isInTouch || s.isDenied():
		roster.Trouble = s.trouble()
	case r.refusal != nil:
		roster.Trouble = r.refusal.Error()
	case seen.isBeingMended():
		roster.Trouble = "a `router store` command is changing the route"
	}
	return roster
}

func (r *replica) Leave() {
	r.end()
	r.workers.Wait()
	s := r.store
	s.mu.Lock()
	stale := r.unusedKeys(r.board.look(time.Now(), s.timing().lease), nil)
	if s.replicas[routeKey(r.spec.Route)] == r {
		delete(s.replicas, routeKey(r.spec.Route))
	}
	s.mu.Unlock()
	s.rewatch.Raise()

	// What cannot be deleted in time expires.
	ctx, cancel := context.WithTimeout(s.life, s.timing().request())
	defer cancel()
	_, err := r.write(ctx, r.key, card{}, func(ctx context.Context, site *site) (uint64, error) { return 0, site.leases.Delete(ctx, r.key) })
	for key, revision := range stale {
		if !errors.Is(err, context.DeadlineExceeded) {
			err = r.vacate(ctx, key, revision)
		}
	}
}

// sleep waits for d or a signal, and reports whether ctx is still alive.
func sleep(ctx context.Context, d time.Duration, signal <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-signal:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
