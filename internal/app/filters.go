package app

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/hashicorp/hcl/v2"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/filters"
	"github.com/wasmrouter/wasmrouter/internal/userdir"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// filterSet has the running filter of each filter block.
type filterSet struct {
	host   *wasm.Host
	loaded map[filterKey]*wasm.Filter
}

// filterKey is the same for the instances of one block that can share a running filter.
type filterKey struct {
	at                    hcl.Range
	builtin, path, config string
	limits                wasm.Limits
}

func keyOf(block *config.Filter) filterKey {
	return filterKey{at: block.Range, builtin: block.Builtin, config: string(block.Config), path: block.Path, limits: wasm.Limits{
		Timeout: block.Timeout, StartTimeout: block.StartTimeout, Memory: block.MaxMemory, Output: block.MaxOutput, Parts: block.MaxParts,
	}}
}

func newFilterSet(ctx context.Context, logger *slog.Logger) *filterSet {
	return &filterSet{host: NewFilterHost(ctx, logger), loaded: map[filterKey]*wasm.Filter{}}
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
	key, module := keyOf(block), block.Module
	if block.Module = nil; s.loaded[key] != nil { // only the compiled form is needed from here on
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
	filter, err := s.host.Load(ctx, wasm.Spec{Name: block.Name, Module: module, Config: block.Config, Limits: key.limits})
	if err != nil {
		return fmt.Sprintf("The filter %q does not start", block.Name), err.Error()
	}
	s.loaded[key] = filter
	return "", ""
}

func (s *filterSet) of(blocks []*config.Filter) []router.Filter {
	var chain []router.Filter
	for _, block := range blocks {
		chain = append(chain, s.loaded[keyOf(block)])
	}
	return chain
}

func (s *filterSet) close() {
	for _, filter := range s.loaded {
		filter.Close()
	}
	s.host.Close()
}
