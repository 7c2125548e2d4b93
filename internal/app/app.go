// Package app turns a config into running routes.
package app

import (
	"context"
	"errors"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/local"
)

// App is a checked config with its filters loaded.
type App struct {
	config  *config.Config
	logger  *slog.Logger
	filters *filterSet

	brokers   brokerSet
	store     *local.Store
	pipelines []*router.Pipeline
}

// Load reads and checks a config, and starts each of its filters. It touches no
// broker. If the config is wrong, the error is [config.Problems].
func Load(ctx context.Context, path string, logger *slog.Logger, variables ...string) (*App, error) {
	loaded, err := config.Load(path, variables...)
	problems, isProblems := errors.AsType[config.Problems](err)
	if err != nil && !isProblems {
		return nil, err
	}
	app := &App{config: loaded, logger: logger, filters: newFilterSet(ctx, logger)}
	if problems = append(problems, app.filters.load(ctx, loaded)...); len(problems) > 0 {
		app.Close()
		return nil, problems
	}
	return app, nil
}

// Config is what was loaded.
func (a *App) Config() *config.Config { return a.config }

// Start opens the store, starts the brokers that the router serves itself, and prepares the routes.
func (a *App) Start() error {
	if err := a.openStore(); err != nil {
		return err
	}
	if err := a.brokers.start(a.config, a.logger); err != nil {
		return err
	}
	for _, route := range a.config.Routes {
		pipeline, err := router.NewPipeline(a.route(route), a.logger)
		if err != nil {
			return err
		}
		a.pipelines = append(a.pipelines, pipeline)
	}
	return nil
}

// Run moves messages until ctx ends, and then drains. It follows Start.
func (a *App) Run(ctx context.Context) error {
	routes, ctx := errgroup.WithContext(ctx)
	for _, pipeline := range a.pipelines {
		routes.Go(func() error { return pipeline.Run(ctx) })
	}
	<-ctx.Done()
	return routes.Wait()
}

// Pipelines are the routes of a started app.
func (a *App) Pipelines() []*router.Pipeline { return a.pipelines }

// Status is the state of each route.
func (a *App) Status() []router.RouteStatus {
	statuses := make([]router.RouteStatus, len(a.pipelines))
	for i, pipeline := range a.pipelines {
		statuses[i] = pipeline.Status()
	}
	return statuses
}

// Close undoes Load and Start.
func (a *App) Close() (err error) {
	err = a.brokers.close()
	if a.store != nil {
		err = errors.Join(err, a.store.Close())
	}
	a.filters.close()
	return err
}
