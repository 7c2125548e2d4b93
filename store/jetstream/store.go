// Package jetstream is the store that replicas share: each route's log in a
// replicated stream, and leases on its partitions in a key-value bucket.
//
// There is no protocol between replicas. Each reads the bucket, works out the same
// plan, and takes or gives up its own part of it by compare-and-set. A mistake there
// costs time and never a message, since a log refuses every holder but its last.
package jetstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/router"
)

// DefaultLease is the lease time unless the options set one.
const DefaultLease = 10 * time.Second

// Options say where a store is.
type Options struct {
	// Connect opens a connection that reconnects by itself, and buffers nothing meanwhile.
	Connect func(context.Context, ...nats.Option) (*nats.Conn, error)
	// Name keeps the store apart from others in the account.
	Name string
	// Replicas is how many servers keep a copy. Zero means three on a cluster, and one on a single server.
	Replicas int
	// Lease is how long a dead replica keeps its partitions. While other replicas run, theirs holds.
	Lease time.Duration
	// Timeout bounds a log's wait for the broker. Zero means [bridge.DefaultTimeout].
	Timeout time.Duration
	Logger  *slog.Logger
}

// Store is one router's connection to a shared store.
type Store struct {
	options Options
	self    string
	life    context.Context
	end     context.CancelFunc
	watcher sync.WaitGroup

	// site is nil until the buckets have been found.
	site atomic.Pointer[site]
	// These bound the requests under way. Declaring is slow, and must not hold up renewals.
	keySlots, declareSlots slots
	// rewatch asks for a new watch.
	rewatch wake.Signal

	// mu also guards the replicas and their leases.
	mu       sync.Mutex
	replicas map[string]*replica
	// fault is why the last attempt to connect, watch or write failed.
	fault error
	// denied is the last request that the broker did not permit, at deniedAt.
	denied   error
	deniedAt time.Time
	feed     feed
}

// Open does not wait for the broker. Any trouble with it shows in each [router.Roster].
func Open(options Options) *Store {
	host, _ := os.Hostname() // the rest makes the name unique
	s := &Store{
		options: options.withDefaults(), self: cmp.Or(host, "router") + "-" + strings.ToLower(rand.Text()[:8]),
		keySlots: make(slots, 64), declareSlots: make(slots, 8), rewatch: wake.NewSignal(), replicas: map[string]*replica{},
	}
	s.feed.moved = time.Now()
	s.life, s.end = context.WithCancel(context.Background())
	s.watcher.Go(s.run)
	return s
}

func (o Options) withDefaults() Options {
	o.Lease, o.Logger = cmp.Or(o.Lease, DefaultLease), cmp.Or(o.Logger, slog.Default())
	o.Timeout = cmp.Or(o.Timeout, bridge.DefaultTimeout)
	return o
}

// Close comes after every replica has left.
func (s *Store) Close() {
	s.end()
	s.watcher.Wait()
}

// For is the store as a route with that claim uses it.
func (s *Store) For(claim Claim) router.SharedStore { return routeStore{s, claim.digested()} }

type routeStore struct {
	store *Store
	claim Claim
}

func (r routeStore) Join(spec router.LogSpec, paused router.Pauses) router.Replica {
	return r.store.join(spec, r.claim, paused, false)
}

// timing is a lease time, and the times that follow from it.
type timing struct{ lease time.Duration }

func (s *Store) timing() timing {
	if site := s.site.Load(); site != nil {
		return timing{site.lease}
	}
	return timing{s.options.Lease}
}

// validity leaves a margin for clocks that run at different rates, and for a send that has begun.
func (t timing) validity() time.Duration { return t.lease - t.lease/10 }
func (t timing) renewal() time.Duration  { return t.lease / 4 }
func (t timing) request() time.Duration  { return min(t.lease/5, 5*time.Second) }
func (t timing) retry() time.Duration    { return min(t.lease/40, time.Second/4) }

// setUp bounds the few requests that it takes to find a bucket, start a watch or declare a route.
func (t timing) setUp() time.Duration { return max(3*t.request(), 2*time.Second) }

// silence is how long the watch may bring nothing, our own renewals included, and still be believed.
func (t timing) silence() time.Duration { return t.lease / 2 }

// backoff is the pause after so many failures in a row.
func (t timing) backoff(failures int) time.Duration {
	return min(t.retry()<<min(failures-1, 6), t.lease, DefaultLease)
}

type slots chan struct{}

// do calls request once there is a slot for it.
func (s slots) do(ctx context.Context, request func() error) error {
	select {
	case s <- struct{}{}:
		defer func() { <-s }()
		return request()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// write makes one change to a key, and posts it. It returns when the request was sent.
// Once that is so, it waits for the answer whatever becomes of ctx.
func (r *replica) write(ctx context.Context, key string, value card, change func(context.Context, *site) (revision uint64, err error)) (sent time.Time, err error) {
	s := r.store
	var revision uint64
	err = s.keySlots.do(ctx, func() (err error) {
		site := s.site.Load()
		if site == nil {
			return errNotConnected
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timing().request())
		defer cancel()
		sent = time.Now()
		revision, err = change(ctx, site)
		return err
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil && revision != 0:
		s.feed.wrote(revision)
		if r.board.post(key, posting{card: value, value: string(value.encode()), revision: revision, seen: time.Now()}, s.timing().lease) {
			r.nudge()
		}
	case err != nil && !sent.IsZero() && !isConflict(err):
		s.noteFault(fmt.Errorf("cannot write to the bucket %s: %w", leasesBucket(s.options.Name), err))
	}
	return sent, err
}

var errNotConnected = errors.New("connecting to the broker")

// spread is from half of d to all of it, so that keys which began together are not renewed together.
func spread(d time.Duration) time.Duration { return d - mathrand.N(d/2) }
