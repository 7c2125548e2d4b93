package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/jetstream/internal/streamlog"
)

// A lease counts from when its last successful write was sent, and the bucket counts
// from when that arrived, so the holder stops before anyone else may start. A write
// whose answer was lost extends nothing, but its revision comes back through the
// watch, and the next write follows that. A lease that has run out stays lost.

type lease struct {
	replica   *replica
	partition int
	key       string
	card      card

	// validFor is the time from began until the lease runs out.
	began    time.Time
	validFor atomic.Int64

	recalled, lost chan struct{}
	recall, lose   func()
	stopRenewing   context.CancelFunc
	renewer        sync.WaitGroup

	// log is set before anything that needs it is called.
	log *streamlog.Log

	// The store's lock guards these. revision is zero until the lease is won.
	revision     uint64
	failedToOpen bool
}

func newLease(r *replica, partition int) *lease {
	l := &lease{
		replica: r, partition: partition, key: leaseKey(r.spec.Route, partition), card: card{Replica: r.store.self, Token: rand.Text()},
		began: time.Now(), recalled: make(chan struct{}), lost: make(chan struct{}),
	}
	l.recall, l.lose = sync.OnceFunc(func() { close(l.recalled) }), sync.OnceFunc(func() { close(l.lost) })
	return l
}

// win takes a key that was last seen at a revision, and is now free.
func (l *lease) win(ctx context.Context, revision uint64) error {
	sent, err := l.update(ctx, revision)
	if isConflict(err) && revision != 0 {
		sent, err = l.update(ctx, 0) // the server has let it expire
	}
	if err != nil {
		return err
	}
	l.extend(sent)
	renewing, stop := context.WithCancel(context.Background())
	l.stopRenewing = stop
	l.renewer.Go(func() { l.renew(renewing) })
	return nil
}

func (l *lease) update(ctx context.Context, after uint64) (sent time.Time, err error) {
	var revision uint64
	sent, err = l.replica.write(ctx, l.key, l.card, func(ctx context.Context, site *site) (_ uint64, err error) {
		revision, err = site.leases.Update(ctx, l.key, l.card.encode(), after)
		return revision, err
	})
	if err == nil {
		l.replica.store.mu.Lock()
		defer l.replica.store.mu.Unlock()
		l.revision = max(l.revision, revision)
	}
	return sent, err
}

func (l *lease) extend(sent time.Time) {
	l.validFor.Store(int64(sent.Sub(l.began) + l.replica.store.timing().validity()))
}

func (l *lease) remaining() time.Duration {
	return time.Duration(l.validFor.Load()) - time.Since(l.began)
}

func (l *lease) renew(ctx context.Context) {
	store := l.replica.store
	// It is a timer of its own because a write can be stuck.
	runsOut := time.AfterFunc(l.remaining(), l.lose)
	defer runsOut.Stop()
	for wait := spread(store.timing().renewal()); wake.After(ctx, wait) == nil && l.IsValid(); {
		store.mu.Lock()
		revision := l.revision
		store.mu.Unlock()
		sent, err := l.update(ctx, revision)
		if wait = store.timing().retry(); err == nil && l.IsValid() {
			l.extend(sent)
			runsOut.Reset(l.remaining())
			wait = store.timing().renewal() - time.Since(sent)
		}
	}
}

// hear takes what the watch says of the lease's key. The store's lock is held.
func (l *lease) hear(p posting) {
	switch {
	case l.revision == 0 || p.revision <= l.revision:
	case p.Token == l.card.Token:
		l.revision = p.revision
	default:
		l.lose()
	}
}

func (l *lease) Partition() int            { return l.partition }
func (l *lease) Recalled() <-chan struct{} { return l.recalled }
func (l *lease) Lost() <-chan struct{}     { return l.lost }

func (l *lease) IsValid() bool {
	if l.remaining() <= 0 {
		l.lose()
	}
	return !isClosed(l.lost)
}

func (l *lease) Abandon()        { l.lose() }
func (l *lease) Partitions() int { return l.log.Layout().Partitions }

func (l *lease) ID() bridge.Key {
	return bridge.KeyOf(l.log.Layout().ID.String(), strconv.Itoa(l.partition))
}

var errLost = errors.New("the lease has been lost")

func (l *lease) OpenLog(ctx context.Context) (router.StoredLog, error) {
	if !l.IsValid() {
		return nil, errLost // opening would fence out the rightful holder
	}
	r := l.replica
	log, err := streamlog.Open(ctx, r.store.site.Load().logOptions(r.spec), streamlog.Hold{Partition: l.partition, Wanted: r.agreedCount, Lost: l.lost})
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	if l.failedToOpen = err != nil; err != nil {
		return nil, err
	}
	l.log = log
	return log, nil
}

func (l *lease) Release() {
	l.stopRenewing()
	l.renewer.Wait()
	l.lose() // before the key can be deleted
	l.replica.released(l)
}

// vacate deletes the key of a lease that has been released, or that was won without our knowing.
func (r *replica) vacate(ctx context.Context, key string, revision uint64) error {
	_, err := r.write(ctx, key, card{}, func(ctx context.Context, site *site) (uint64, error) {
		return 0, site.leases.Delete(ctx, key, jetstream.LastRevision(revision))
	})
	return err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
