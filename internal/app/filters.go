package app

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/filters"
	"github.com/wasmrouter/wasmrouter/internal/admin"
	"github.com/wasmrouter/wasmrouter/internal/userdir"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// filterSet has the running filter of each filter block.
type filterSet struct {
	host *wasm.Host

	mu     sync.Mutex
	loaded map[config.Digest]*wasm.Filter
}

func (s *filterSet) get(block *config.Filter) *wasm.Filter {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loaded[block.Digest]
}

func newFilterSet(ctx context.Context, logger *slog.Logger) *filterSet {
	return &filterSet{host: NewFilterHost(ctx, logger), loaded: map[config.Digest]*wasm.Filter{}}
}

// NewFilterHost is a filter host that keeps compiled modules in the user's cache folder, if there is one.
func NewFilterHost(ctx context.Context, logger *slog.Logger) *wasm.Host {
	options := wasm.HostOptions{Logger: logger}
	if dir, err := userdir.Path("compiled"); err == nil {
		options.CacheDir = dir
	}
	return wasm.NewHost(ctx, options)
}

// load starts every filter that it can, and returns why it cannot start the others.
func (s *filterSet) load(ctx context.Context, loaded *config.Config) (problems config.Problems) {
	for _, route := range loaded.Routes {
		for _, block := range route.EveryFilter() {
			if summary, suggestion := s.loadOne(ctx, block); summary != "" {
				problems = append(problems, loaded.Problem(block.Range, summary, suggestion))
			}
		}
	}
	return problems
}

func (s *filterSet) loadOne(ctx context.Context, block *config.Filter) (summary, suggestion string) {
	module := block.Module
	if block.Module = nil; s.get(block) != nil { // only the compiled form is needed from here on
		return "", ""
	}
	if block.Builtin != "" {
		var found bool
		if module, found = filters.Builtin(block.Builtin); !found {
			return fmt.Sprintf("There is no built-in filter %q", block.Builtin), config.Suggest(block.Builtin, filters.Names())
		}
	}
	if module == nil {
		return "", "" // the config has said why
	}
	filter, err := s.host.Load(ctx, wasm.Spec{Name: block.Name, Module: module, Config: block.Config, Limits: wasm.Limits{
		Timeout: block.Timeout, StartTimeout: block.StartTimeout, Memory: block.MaxMemory, Output: block.MaxOutput, Parts: block.MaxParts,
	}})
	if err != nil {
		return fmt.Sprintf("The filter %q does not start", block.Name), err.Error()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loaded[block.Digest] = filter
	return "", ""
}

func (s *filterSet) of(blocks []*config.Filter) []router.Filter {
	var chain []router.Filter
	for _, block := range blocks {
		chain = append(chain, s.get(block))
	}
	return chain
}

// keepOnly frees the filters that the config does not have.
func (s *filterSet) keepOnly(loaded *config.Config) {
	used := map[config.Digest]bool{}
	for _, route := range loaded.Routes {
		for _, block := range route.EveryFilter() {
			used[block.Digest] = true
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for digest, filter := range s.loaded {
		if !used[digest] {
			filter.Close()
			delete(s.loaded, digest)
		}
	}
}

func (s *filterSet) close() { s.host.Close() }

// FilterCounters are what the filters have counted. A filter that several
// instances of a route block share is listed under the first.
func (a *App) FilterCounters() (counters []admin.FilterCounter) {
	listed := map[*wasm.Filter]bool{nil: true}
	for _, route := range a.Config().Routes {
		sums := map[admin.FilterCounter]uint64{} // two destinations may each have a filter of one name
		for _, block := range route.EveryFilter() {
			if filter := a.filters.get(block); !listed[filter] {
				listed[filter] = true
				for name, value := range filter.Counters() {
					sums[admin.FilterCounter{Route: route.Name, Filter: block.Name, Name: name}] += value
				}
			}
		}
		for counter, sum := range sums {
			counter.Value = sum
			counters = append(counters, counter)
		}
	}
	return counters
}
