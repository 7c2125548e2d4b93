package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/tracing"
	"github.com/wasmrouter/wasmrouter/internal/version"
	"github.com/wasmrouter/wasmrouter/router"
)

type runningRoute struct {
	name     string
	digest   config.Digest
	pipeline *router.Pipeline

	// stop and ended are nil until it is launched.
	stop  context.CancelFunc
	ended chan struct{}
}

func (r *runningRoute) launch(failed chan<- error) {
	ctx, stop := context.WithCancel(context.Background())
	r.stop, r.ended = stop, make(chan struct{})
	go func() {
		defer close(r.ended)
		if err := r.pipeline.Run(ctx); err != nil {
			select {
			case failed <- err:
			default: // one is enough to stop the router
			}
		}
	}()
}

// stopAll drains the routes side by side.
func stopAll(routes []*runningRoute) {
	for _, route := range routes {
		route.stop()
	}
	for _, route := range routes {
		<-route.ended
	}
}

// reload keeps the old config if the new one is bad. It fails only if it can run neither.
func (a *App) reload(ctx context.Context, asked bool) error {
	old, before := a.config, a.routes
	next, refusal := a.read(ctx)
	defer func() { a.filters.keepOnly(a.config) }()
	if refusal == nil && !asked {
		refusal = a.watch.checkEmptied()
	}
	if refusal == nil {
		refusal = a.checkReloadable(next)
	}
	if refusal == nil && !asked && !a.watch.hasRestedLong() && len(removedRoutes(old, next)) > 0 {
		a.logger.Info("the new config lacks routes, and is applied if its files stay as they are", "for", longRest)
		a.watch.postponed = true
		return nil
	}
	if refusal == nil {
		if refusal = a.apply(next); refusal != nil {
			if err := a.apply(old); err != nil {
				return fmt.Errorf("the new config failed (%w), and the old one cannot be started again: %w", refusal, err)
			}
		}
	}
	if refusal == nil {
		a.watch.accept()
		for _, name := range removedRoutes(old, next) {
			a.logger.Warn("a route is removed, and its source is no longer read", "route", name)
		}
	}

	a.mu.Lock()
	wasRefused := a.reloadError != nil
	a.reloadError = refusal
	a.mu.Unlock()
	switch started := len(slices.DeleteFunc(slices.Clone(a.routes), func(route *runningRoute) bool { return slices.Contains(before, route) })); {
	case refusal != nil:
		a.logger.Error("the new config is refused, and the old one keeps running", "reason", refusal)
	case asked || wasRefused || started > 0 || len(a.routes) != len(before):
		a.logger.Info("reloaded", "routes", len(a.routes), "started_anew", started)
	}
	return nil
}

func removedRoutes(old, next *config.Config) (names []string) {
	stays := map[string]bool{}
	for _, route := range next.Routes {
		stays[route.Name] = true
	}
	for _, route := range old.Routes {
		if !stays[route.Name] {
			names = append(names, route.Name)
		}
	}
	return names
}

// checkReloadable finds what it can before any route is stopped.
func (a *App) checkReloadable(next *config.Config) error {
	if next.Admin.Listen != a.config.Admin.Listen {
		return errors.New("the admin address can change only with a restart")
	}
	if was := a.storeBlock; was != nil && next.Store.IsLocal() && (next.Store.Dir != was.Dir || next.Store.MinFree != was.MinFree) {
		return errors.New("the store's dir and min_free can change only with a restart")
	}
	for _, broker := range next.Brokers {
		// A port that the router holds is free by the time that it is needed.
		isHeld := func(held *config.Broker) bool { return held.Listen && held.URL.Port() == broker.URL.Port() }
		if broker.Listen && broker.URL.Port() != "" && !slices.ContainsFunc(a.config.Brokers, isHeld) {
			trial, err := net.Listen("tcp", broker.URL.Host)
			if err != nil {
				return fmt.Errorf("broker %q: %w", broker.Name, err)
			}
			_ = trial.Close() // nothing has used it
		}
	}
	return errors.Join(a.checkOpenStore(next), a.checkSharedStore(next))
}

// apply makes what runs match a config, and leaves alone whatever matches already.
// A changed route has drained and let go of its source before its successor
// starts, which is what keeps its order.
func (a *App) apply(next *config.Config) error {
	var traced config.Digest
	if next.Tracing != nil {
		traced = next.Tracing.Digest
	}
	wanted := map[string]config.Digest{}
	for _, block := range next.Routes {
		wanted[block.Name] = block.Digest
	}
	kept, replaced := map[string]*runningRoute{}, map[string]*runningRoute{}
	var stopping []*runningRoute
	for _, route := range a.routes {
		if route.digest == wanted[route.name] && traced == a.traced && !route.hasEnded() {
			kept[route.name] = route
		} else {
			replaced[route.name], stopping = route, append(stopping, route)
		}
	}
	stopAll(stopping)

	// A route may have stored more while it drained, so the store is checked now too.
	err := a.openStore(next)
	if err == nil {
		err = a.checkSharedStore(next)
	}
	if err == nil && traced != a.traced {
		err = a.trace(next.Tracing, traced)
	}
	if err == nil {
		err = a.brokers.match(next, a.logger)
	}
	if err != nil {
		return err
	}

	a.openSharedStore(next)

	var routes []*runningRoute
	for _, block := range next.Routes {
		route := kept[block.Name]
		if route == nil && err == nil {
			route, err = a.startRoute(next, block, replaced[block.Name])
		}
		if route != nil {
			routes = append(routes, route)
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.config, a.routes = next, routes
	return err
}

func (r *runningRoute) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

func (a *App) startRoute(loaded *config.Config, block *config.Route, predecessor *runningRoute) (*runningRoute, error) {
	pipeline, err := router.NewPipeline(a.route(loaded, block), a.logger)
	if err != nil {
		return nil, err
	}
	if predecessor != nil {
		pipeline.PauseAs(predecessor.pipeline.Status())
	}
	route := &runningRoute{name: block.Name, digest: block.Digest, pipeline: pipeline}
	if a.failed != nil {
		route.launch(a.failed)
	}
	return route, nil
}

func (a *App) trace(block *config.Tracing, digest config.Digest) (err error) {
	if a.tracer != nil {
		a.tracer.Close()
	}
	if a.tracer, a.traced = nil, digest; block != nil {
		a.tracer, err = tracing.New(block.Endpoint, block.Headers, version.String(), a.logger)
	}
	return err
}
