package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// One watch serves all routes. A watch can stall without a word, when the server
// that feeds it dies, so it is judged by whether our own writes come back through it.

const (
	// mostFilters is how many routes a watch names. For more it takes the whole bucket.
	mostFilters = 64
	// gatherJoins lets the routes of one config share their first watch.
	gatherJoins = 20 * time.Millisecond
)

// feed is how well the watch keeps up.
type feed struct {
	// heard is when it last brought anything, and reached is the revision of that.
	heard   time.Time
	reached uint64
	// awaited is a write of ours that it has yet to bring, since awaitedAt.
	awaited   uint64
	awaitedAt time.Time
	// answered is when a write last succeeded, and moved when we last gave up on a server.
	answered, moved time.Time
	// Until settled, the other replicas may still be coming back from the outage that we had.
	settled time.Time
}

func (f *feed) wrote(revision uint64) {
	if f.answered = time.Now(); f.awaited <= f.reached {
		f.awaited, f.awaitedAt = revision, f.answered
	}
}

func (f *feed) isFresh(now time.Time, t timing) bool { return now.Sub(f.heard) < t.silence() }

// run keeps the store connected and watched until it closes.
func (s *Store) run() {
	var core *nats.Conn
	for failures := 1; ; failures++ {
		var err error
		if core == nil {
			if core, err = s.options.Connect(s.life, s.configure); err == nil {
				defer core.Close()
			}
		}
		if err == nil {
			began := time.Now()
			if err = s.attend(core); time.Since(began) > s.timing().lease {
				failures = 1
			}
			s.leaveDeafServer(core)
		}
		s.setFault(err)
		if wake.After(s.life, min(s.timing().backoff(failures), s.timing().request())) != nil {
			return
		}
	}
}

// configure has the connection leave a silent server well within a lease.
func (s *Store) configure(options *nats.Options) error {
	t := s.timing()
	options.PingInterval, options.MaxPingsOut = max(t.lease/8, time.Second/2), 2
	options.Timeout, options.FlusherTimeout = max(t.request(), time.Second), max(t.silence(), time.Second)
	options.ReconnectWait = t.retry()
	options.DisconnectedErrCB = func(_ *nats.Conn, err error) {
		if err != nil {
			s.setFault(fmt.Errorf("lost the connection to NATS: %w", err))
		}
	}
	options.ReconnectErrCB = func(_ *nats.Conn, err error) { s.setFault(fmt.Errorf("cannot connect to NATS: %w", err)) }
	options.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if errors.Is(err, nats.ErrPermissionViolation) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.denied, s.deniedAt = err, time.Now()
		}
	}
	return nil
}

func (s *Store) setFault(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteFault(err)
}

// noteFault, isDenied and trouble are called with the lock held.
func (s *Store) noteFault(err error) {
	if errors.Is(err, nats.ErrReconnectBufExceeded) { // which only means that there is no connection
		err = cmp.Or(s.fault, errNotConnected)
	}
	s.fault = err
}

func (s *Store) isDenied() bool { return s.denied != nil && time.Since(s.deniedAt) < s.timing().lease }

func (s *Store) trouble() string {
	switch {
	case s.isDenied():
		return s.denied.Error()
	case s.fault != nil:
		return s.fault.Error()
	case s.feed.heard.IsZero():
		return errNotConnected.Error()
	}
	return "waiting for the store's broker to answer"
}

func (s *Store) denial() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.denied
}

// attend finds the buckets and watches the leases, until that fails.
func (s *Store) attend(core *nats.Conn) error {
	ctx, cancel := context.WithTimeout(s.life, s.timing().setUp())
	found, err := establish(ctx, core, s.options)
	cancel()
	if err != nil {
		return err
	}
	old := s.site.Swap(found)
	if old == nil && found.replicas == 1 && s.options.Replicas == 0 {
		s.options.Logger.Warn("the store has one copy, on a single NATS server, which loses up to two minutes of messages in a power cut; " +
			"give the server sync_interval: always, and then say replicas = 1 in the store block")
	}
	if found.lease != s.options.Lease && (old == nil || old.lease != found.lease) {
		s.options.Logger.Warn("the store keeps the lease time of the replicas that are running; to change it, stop them all", "lease", found.lease)
	}
	for wake.After(s.life, gatherJoins) == nil {
		if err := s.watch(found); err != nil {
			return fmt.Errorf("cannot watch the bucket %s: %w", found.leases.Bucket(), err)
		}
	}
	return s.life.Err()
}

// watch returns nil when it should be started again.
func (s *Store) watch(site *site) error {
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	watched, filters := s.toWatch()
	if len(watched) == 0 {
		select {
		case <-s.rewatch:
		case <-ctx.Done():
		}
		return nil
	}
	t := timing{site.lease}
	patience := time.AfterFunc(t.setUp(), cancel)
	watcher, err := site.leases.WatchFiltered(ctx, filters)
	if patience.Stop(); err != nil {
		return err
	}
	defer stopWatching(watcher, cancel)

	began, checks := time.Now(), time.Tick(t.retry())
	for {
		select {
		case entry, open := <-watcher.Updates():
			if !open {
				return errWatchEnded
			} else if entry != nil {
				s.hear(watched, entry, t)
			}
		case <-checks:
			if time.Since(began) > t.request() && len(watcher.Updates()) == 0 && s.hasStalled(t) {
				return s.stallError()
			}
		case <-s.rewatch:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

var errWatchEnded = errors.New("the watch has ended")

// stopWatching takes what ends the watcher's context. The library's goroutine may be waiting to hand over
// an entry. It never closes the channel of a watcher whose context ended just as it was made.
func stopWatching(watcher jetstream.KeyWatcher, cancel context.CancelFunc) {
	cancel()
	for open := true; open; {
		select {
		case _, open = <-watcher.Updates():
		case <-time.After(time.Second):
			return
		}
	}
}

func (s *Store) toWatch() (watched map[string]*replica, filters []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.rewatch:
	default:
	}
	s.feed.reached, s.feed.awaited = 0, 0
	if len(s.replicas) <= mostFilters {
		for _, key := range slices.Sorted(maps.Keys(s.replicas)) {
			filters = append(filters, key+".>")
		}
	}
	return maps.Clone(s.replicas), filters
}

func (s *Store) hear(watched map[string]*replica, entry jetstream.KeyValueEntry, t timing) {
	route, _, _ := strings.Cut(entry.Key(), ".")
	r, p := watched[route], postingOf(entry)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.feed.isFresh(p.seen, t) {
		for _, other := range s.replicas {
			if other.isHeard {
				s.feed.settled, other.isAdmitted = p.seen.Add(t.renewal()), false
			}
			other.nudge()
		}
	}
	if s.feed.heard, s.feed.reached = p.seen, p.revision; p.Replica == s.self {
		s.fault = nil
	}
	if r != nil {
		r.hear(entry.Key(), p, t)
	}
}

func (s *Store) hasStalled(t timing) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := &s.feed
	return f.awaited > f.reached && time.Since(f.awaitedAt) > t.request()/2 || !f.isFresh(time.Now(), t)
}

func (s *Store) stallError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.fault, errors.New("the watch brings nothing"))
}

// leaveDeafServer tries the next server if no write has succeeded for long. This one
// may answer pings, and yet be cut off from the rest of its cluster.
func (s *Store) leaveDeafServer(core *nats.Conn) {
	s.mu.Lock()
	isDeaf := min(time.Since(s.feed.answered), time.Since(s.feed.moved)) > s.timing().silence()
	if isDeaf {
		s.feed.moved = time.Now()
	}
	s.mu.Unlock()
	if isDeaf && core.IsConnected() && len(core.Servers()) > 1 {
		_ = core.ForceReconnect() // it fails only on a closed connection
	}
}
