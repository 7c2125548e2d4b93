// Package app turns a config into running routes, and keeps them in step with it.
package app

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/tracing"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/local"
)

// App is a checked config with its filters loaded. One goroutine calls Start, Run
// and Close in turn. The methods that only report are safe for any.
type App struct {
	path      string
	variables []string
	logger    *slog.Logger
	filters   *filterSet
	watch     watch

	brokers    brokerSet
	store      *local.Store
	storeBlock *config.Store
	shared     sharedStore
	tracer     *tracing.Tracer
	// traced is the digest of the block that tracer was made from.
	traced config.Digest
	// failed is nil until Run. It then takes the first error that ends a route.
	failed chan error

	mu          sync.Mutex
	config      *config.Config
	routes      []*runningRoute
	reloadError error
}

// Load reads and checks a config, and starts each of its filters. It touches no
// broker. If the config is wrong, the error is [config.Problems].
func Load(ctx context.Context, path string, logger *slog.Logger, variables ...string) (_ *App, err error) {
	app := &App{path: path, variables: variables, logger: logger, filters: newFilterSet(ctx, logger), brokers: brokerSet{}}
	if app.config, err = app.read(ctx); err != nil {
		return nil, errors.Join(err, app.Close())
	}
	app.watch.accept()
	return app, nil
}

func (a *App) read(ctx context.Context) (*config.Config, error) {
	began := time.Now()
	loaded, err := config.Load(a.path, a.variables...)
	a.watch.reset(loaded.Files, began)
	problems, isProblems := errors.AsType[config.Problems](err)
	if err != nil && !isProblems {
		return nil, err
	}
	for _, broker := range loaded.Brokers {
		if broker.Username != strings.TrimSpace(broker.Username) || broker.Password != strings.TrimSpace(broker.Password) {
			a.logger.Warn("the username or password has a blank at one end, which is sent as part of it", "broker", broker.Name)
		}
	}
	return loaded, append(problems, a.filters.load(ctx, loaded)...).OrNil()
}

// Start opens the store, starts what the router serves itself, and prepares the routes.
func (a *App) Start() error {
	if err := a.checkFormerStores(); err != nil {
		return err
	}
	if err := a.checkFormerSharedStore(); err != nil {
		return err
	}
	return a.apply(a.config)
}

// Run moves messages until ctx ends, and then drains. It follows Start. If
// reloads is not nil, it reads the config again for each signal there, and
// whenever one of its files has changed.
func (a *App) Run(ctx context.Context, reloads <-chan os.Signal) (err error) {
	a.failed = make(chan error, 1)
	for _, route := range a.routes {
		route.launch(a.failed)
	}
	ctx, stop := context.WithCancel(ctx)
	defer context.AfterFunc(ctx, func() {
		if store := a.openedStore(); store != nil {
			store.StopWaiting()
		}
	})()
	var polls <-chan time.Time
	if reloads != nil {
		polls = time.Tick(pollInterval)
	}
	for err == nil && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case err = <-a.failed:
		case <-reloads:
			err = a.reload(ctx, true)
		case <-polls:
			if a.watch.hasChanged() {
				err = a.reload(ctx, false)
			}
		}
	}
	stop()
	stopAll(a.routes)
	if err == nil && len(a.failed) > 0 {
		err = <-a.failed
	}
	return err
}

// Close undoes Load and Start.
func (a *App) Close() error {
	a.shared.close()
	err := a.brokers.keepOnly(nil)
	if a.store != nil {
		err = errors.Join(err, a.store.Close())
	}
	if a.tracer != nil {
		a.tracer.Close()
	}
	a.filters.close()
	return err
}

func (a *App) openedStore() *local.Store {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.store
}

// Config is the one in force.
func (a *App) Config() *config.Config {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.config
}

// ReloadError is why the last reload was refused, or nil.
func (a *App) ReloadError() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.reloadError
}

// Pipelines are the routes of a started app, as they are now.
func (a *App) Pipelines() []*router.Pipeline {
	a.mu.Lock()
	defer a.mu.Unlock()
	pipelines := make([]*router.Pipeline, len(a.routes))
	for i, route := range a.routes {
		pipelines[i] = route.pipeline
	}
	return pipelines
}

// Status is the state of each route.
func (a *App) Status() (statuses []router.RouteStatus) {
	for _, pipeline := range a.Pipelines() {
		statuses = append(statuses, pipeline.Status())
	}
	return statuses
}
