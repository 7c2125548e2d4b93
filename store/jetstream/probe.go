package jetstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/jetstream/internal/streamlog"
)

const probeCleanUp = 3 * time.Second

// Probed is how a broker keeps a store.
type Probed struct {
	Replicas int
	Lease    time.Duration
	// Left says what could not be removed, and why.
	Left error
}

// Probe does with a scratch route what a replica does: it takes a lease, stores a message
// and reads it. It removes the route, but not the store's buckets, which others may be using.
func Probe(ctx context.Context, options Options) (probed Probed, err error) {
	store := Open(options)
	defer store.Close()
	spec := router.LogSpec{Route: "wasmrouter-probe-" + rand.Text(), Destinations: []string{"probe"}, DedupeWindow: time.Minute}
	r := store.join(spec, Claim{}, router.Pauses{}, false)

	// A request that is denied is never answered.
	ctx, cancel := context.WithCancel(ctx)
	var guard sync.WaitGroup
	guard.Go(func() {
		for wake.After(ctx, store.timing().retry()) == nil && store.denial() == nil {
		}
		cancel()
	})
	if err = roundTrip(ctx, r); err != nil && ctx.Err() != nil {
		err = errors.New(cmp.Or(r.Roster().Trouble, err.Error()))
	}
	cancel()
	guard.Wait()
	r.Leave()

	if site := store.site.Load(); site != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeCleanUp)
		defer cancel()
		probed = Probed{Replicas: site.replicas, Lease: site.lease, Left: site.forget(ctx, spec.Route)}
	}
	return probed, err
}

func roundTrip(ctx context.Context, r *replica) error {
	lease, err := r.Await(ctx)
	if err != nil {
		return err
	}
	defer lease.Release()
	defer context.AfterFunc(ctx, r.lease(0).lose)()
	log, err := lease.OpenLog(ctx)
	if err != nil {
		return err
	}
	queue, done := log.Queue(r.spec.Destinations[0]), make(chan error, 1)
	entry := &router.Entry{To: r.spec.Destinations, Reliability: router.Assured, Message: &message.Message{}}
	if err = log.Append(ctx, []*router.Entry{entry}, func(err error) { done <- err }); err == nil {
		err = <-done
	}
	var read []*router.Entry
	for err == nil && len(read) == 0 && wake.After(ctx, time.Millisecond) == nil {
		read, err = queue.Read(make([]*router.Entry, 0, 1), 1)
	}
	if err == nil {
		err = queue.Apply(&router.Change{Finished: read})
	}
	return cmp.Or(err, log.Close(), ctx.Err())
}

func (r *replica) lease(partition int) *lease {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	return r.leases[partition]
}

func (s *site) forget(ctx context.Context, route string) error {
	summary, err := s.summarize(ctx, route)
	if err == nil {
		err = s.js.DeleteStream(ctx, summary.Stream)
	}
	if err == nil || errors.Is(err, streamlog.ErrGone) {
		var claims jetstream.Stream
		if claims, err = s.js.Stream(ctx, "KV_"+s.claims.Bucket()); err == nil {
			// Deleting the key would leave a marker.
			err = claims.Purge(ctx, jetstream.WithPurgeSubject("$KV."+s.claims.Bucket()+"."+routeKey(route)))
		}
	}
	if err != nil {
		return fmt.Errorf("route %q in the store: %w", route, err)
	}
	return nil
}
