package jetstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/jetstream/internal/streamlog"
)

// Summary describes a route's log, and Backlog one of its destinations.
type (
	Summary = streamlog.Summary
	Backlog = streamlog.Backlog
)

// Admin looks after a store from outside. Looking creates nothing and disturbs no
// replica. Changing a route is refused while a replica works on it.
type Admin struct {
	core *nats.Conn
	site *site
}

// OpenAdmin connects to a store's broker.
func OpenAdmin(ctx context.Context, options Options) (*Admin, error) {
	options = options.withDefaults()
	core, err := options.Connect(ctx)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(core, jetstream.WithDefaultTimeout(options.Timeout))
	if err != nil {
		core.Close()
		return nil, err
	}
	return &Admin{core, &site{options: options, js: js}}, nil
}

// Close disconnects.
func (a *Admin) Close() { a.core.Close() }

// Route is a route that has a log in the store.
type Route struct {
	Name string
	// Replicas are those that hold its partitions or are ready to, sorted.
	Replicas []string
}

// Routes lists the store's routes in order.
func (a *Admin) Routes(ctx context.Context) ([]Route, error) {
	ctx, cancel := context.WithTimeout(ctx, a.site.options.Timeout)
	defer cancel()
	names, err := streamlog.Routes(ctx, a.site.js, a.site.options.Name)
	if err != nil {
		return nil, fmt.Errorf("cannot list the store's streams: %w", err)
	}
	working, err := a.working(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read the bucket %s: %w", leasesBucket(a.site.options.Name), err)
	}
	var routes []Route
	for _, name := range names {
		routes = append(routes, Route{name, slices.Compact(slices.Sorted(slices.Values(working[routeKey(name)])))})
	}
	return routes, nil
}

// working has the replicas of each route, by its key.
func (a *Admin) working(ctx context.Context) (map[string][]string, error) {
	bucket, err := a.site.js.KeyValue(ctx, leasesBucket(a.site.options.Name))
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher, err := bucket.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return nil, err
	}
	defer stopWatching(watcher, cancel)
	working := map[string][]string{}
	for entry := range watcher.Updates() {
		if entry == nil {
			return working, nil
		}
		route, rest, _ := strings.Cut(entry.Key(), ".")
		if p := postingOf(entry); p.Seeks || strings.HasPrefix(rest, "p.") {
			working[route] = append(working[route], p.Replica)
		}
	}
	return nil, errors.Join(errWatchEnded, ctx.Err())
}

// Summarize describes a route's log.
func (a *Admin) Summarize(ctx context.Context, route string) (Summary, error) {
	return a.site.summarize(ctx, route)
}

func (s *site) summarize(ctx context.Context, route string) (Summary, error) {
	return streamlog.Inspect(ctx, s.logOptions(router.LogSpec{Route: route}))
}

func (s *site) pick(ctx context.Context, route, destination string) (*streamlog.Selection, error) {
	return streamlog.Select(ctx, s.logOptions(router.LogSpec{Route: route}), destination)
}

// Export gives write each unfinished message of a route once, or those of one of its
// destinations. Each unit is in order. If secure is set, it is called after the last
// message, and once it has succeeded the messages are removed.
func (a *Admin) Export(ctx context.Context, route, destination string, write func(*message.Message) error, secure func() error) error {
	export := func(site *site) error {
		selection, err := site.pick(ctx, route, destination)
		if err == nil {
			err = selection.Export(ctx, write)
		}
		if err != nil || secure == nil {
			return err
		}
		if err := secure(); err != nil {
			return err
		}
		return selection.Remove(ctx)
	}
	if secure == nil {
		return export(a.site)
	}
	return a.mend(ctx, export, route)
}

// Move renames a route, one of its destinations, or both. An empty new name stays as it is.
func (a *Admin) Move(ctx context.Context, route, destination, newRoute, newDestination string) error {
	routes := []string{route}
	if newRoute != "" && newRoute != route {
		routes = append(routes, newRoute)
	}
	return a.mend(ctx, func(site *site) error {
		selection, err := site.pick(ctx, route, destination)
		if err != nil {
			return err
		}
		return selection.Move(ctx, newRoute, newDestination)
	}, routes...)
}

// Adopt gives a route's name, and so its messages, to the route with that claim.
func (a *Admin) Adopt(ctx context.Context, route string, claim Claim) error {
	return a.mend(ctx, func(site *site) error {
		_, revision, err := site.claimOf(ctx, route)
		if err != nil && revision == 0 { // one that cannot be parsed is replaced too
			return err
		}
		return site.saveClaim(ctx, route, claim.digested(), revision)
	}, route)
}

// mend makes a change to routes that no replica works on. Meanwhile it is a member of
// each, which keeps a replica that starts from taking a lease.
func (a *Admin) mend(ctx context.Context, change func(*site) error, routes ...string) error {
	store := Open(a.site.options)
	defer store.Close()
	for _, route := range routes {
		r := store.join(router.LogSpec{Route: route}, Claim{}, router.Pauses{}, true)
		defer r.Leave()
		if err := r.awaitHeard(ctx); err != nil {
			return err
		}
		if other := r.look().anyWorker(store.self); other != "" {
			return fmt.Errorf("route %q is in use by %s; stop all its replicas first, and allow %s for one that was killed", route, other, store.timing().lease)
		}
	}
	return change(store.site.Load())
}

func (r *replica) awaitHeard(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.store.options.Timeout)
	defer cancel()
	for {
		r.store.mu.Lock()
		isHeard, trouble := r.isHeard, r.store.trouble()
		r.store.mu.Unlock()
		if isHeard {
			return nil
		} else if !sleep(ctx, r.store.timing().retry(), r.toSteer) {
			return fmt.Errorf("cannot use the store: %s", trouble)
		}
	}
}

// anyWorker names a replica or command, other than self, that works on the route or is ready to.
func (s sighting) anyWorker(self string) string {
	for _, holder := range s.holders {
		return holder
	}
	for _, member := range s.members {
		if member.Replica != self && (member.Seeks || member.Mends) {
			return member.Replica
		}
	}
	return ""
}
