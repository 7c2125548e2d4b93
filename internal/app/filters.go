package app

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/filters"
	"github.com/wasmrouter/wasmrouter/internal/userdir"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/wasm"
)

// filterSet has the running filter of each filter block.
type filterSet struct {
	host   *wasm.Host
	loaded map[*config.Filter]*wasm.Filter
}

func newFilterSet(ctx context.Context, logger *slog.Logger) *filterSet {
	return &filterSet{host: NewFilterHost(ctx, logger), loaded: map[*config.Filter]*wasm.Filter{}}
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
	if block.Builtin != "" {
		var found bool
		if module, found = filters.Builtin(block.Builtin); !found {
			return fmt.Sprintf("There is no built-in filter %q", block.Builtin), config.Suggest(block.Builtin, filters.Names())
		}
	}
	if module == nil {
		return "", "" // the config has said why
	}
	filter, err := s.host.Load(ctx, wasm.Spec{
		Name: block.Name, Module: module, Config: block.Config,
		Limits: wasm.Limits{
			Timeout: block.Timeout, StartTimeout: block.StartTimeout,
			Memory: block.MaxMemory, Output: block.MaxOutput, Parts: block.MaxParts,
		},
	})
	if err != nil {
		return fmt.Sprintf("The filter %q does not start", block.Name), err.Error()
	}
	s.loaded[block], block.Module = filter, nil
	return "", ""
}

func (s *filterSet) of(blocks []*config.Filter) []router.Filter {
	var chain []router.Filter
	for _, block := range blocks {
		chain = append(chain, s.loaded[block])
	}
	return chain
}

func (s *filterSet) close() {
	for _, filter := range s.loaded {
		filter.Close()
	}
	s.host.Close()
}
