// Package wasm runs WebAssembly filters on messages, within limits of time,
// memory and output, and with no files, network or environment.
//
// docs/filter-abi.md describes what passes between the router and a module.
package wasm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"slices"
	"sync"
)

// ErrClosed is the cause when a filter or its host was closed before or during
// a call. It says nothing about the message.
var ErrClosed = errors.New("it has been closed")

// ErrCannotStart is wrapped by the error for a module that is sound, but whose
// instance fails to start, as it does when it refuses its config.
var ErrCannotStart = errors.New("cannot start")

// HostOptions are a host's settings.
type HostOptions struct {
	// CacheDir keeps compiled modules from run to run. It holds machine code, so
	// only this user may write to it. If it is empty or unusable, each run compiles.
	// Past 256 MiB, the modules that have gone unused the longest are removed.
	CacheDir string
	// Logger gets what filters log. The default is [slog.Default].
	Logger *slog.Logger
}

// Spec describes a filter.
type Spec struct {
	// Name appears in the filter's errors and log entries.
	Name   string
	Module []byte
	// Config is a JSON object, or nil.
	Config []byte
	Limits Limits
}

// Host compiles modules, and shares each among the filters that use it. It is
// safe for concurrent use.
type Host struct {
	options HostOptions

	lock    sync.Mutex
	modules map[digest]*module
	filters map[*Filter]struct{} // nil once closed
}

// digest tells modules apart within this process. It is taken for every filter,
// and SHA-256 would cost more than starting one.
type digest [2]uint64

var digestSeeds = [...]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func digestOf(module []byte) digest {
	return digest{maphash.Bytes(digestSeeds[0], module), maphash.Bytes(digestSeeds[1], module)}
}

// NewHost makes a host, which holds nothing until a filter is loaded. It lasts
// until [Host.Close], not until the context ends, so that a drain can use it.
func NewHost(_ context.Context, options HostOptions) *Host {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	return &Host{options: options, modules: map[digest]*module{}, filters: map[*Filter]struct{}{}}
}

// Load checks and compiles a module and starts one instance, so that a bad
// module or config fails here. The context covers only the loading.
func (h *Host) Load(ctx context.Context, spec Spec) (*Filter, error) {
	filter, err := h.load(ctx, spec)
	if err != nil {
		return nil, fmt.Errorf("filter %q: %w", spec.Name, err)
	}
	return filter, nil
}

func (h *Host) load(ctx context.Context, spec Spec) (*Filter, error) {
	if err := spec.Limits.check(); err != nil {
		return nil, err
	}
	config := bytes.Clone(bytes.TrimSpace(spec.Config))
	if len(config) == 0 {
		config = []byte("{}")
	}
	if config[0] != '{' || !json.Valid(config) {
		return nil, errors.New("config must be a JSON object")
	}
	filter, err := h.register(ctx, spec, config)
	if err != nil {
		return nil, err
	}
	detach := context.AfterFunc(ctx, filter.interrupt)
	first, err := filter.acquire()
	switch {
	case err != nil:
	case h.isCrowded() && first.startTook < quickStart:
		filter.retire(first)
	default:
		filter.idle <- first
	}
	if !detach() {
		err = ctx.Err()
	}
	if err != nil {
		filter.Close()
		return nil, err
	}
	return filter, nil
}

// isCrowded reports whether there are so many filters that an instance of each
// would weigh on the process before any message has come.
func (h *Host) isCrowded() bool {
	const fewFilters = 8
	h.lock.Lock()
	defer h.lock.Unlock()
	return len(h.filters) > fewFilters
}

// register makes a filter that has no instance yet. Modules compile one at a
// time, since each compilation takes tens of megabytes.
func (h *Host) register(ctx context.Context, spec Spec, config []byte) (*Filter, error) {
	digest := digestOf(spec.Module)
	h.lock.Lock()
	defer h.lock.Unlock()
	if h.filters == nil {
		return nil, ErrClosed
	}
	code := h.modules[digest]
	if code == nil {
		var err error
		if code, err = compile(ctx, spec.Module, h.options); err != nil {
			return nil, err
		}
		code.digest, h.modules[digest] = digest, code
	}
	code.users++
	filter := newFilter(h, code, spec, config)
	h.filters[filter] = struct{}{}
	return filter, nil
}

// forget lets go of a filter that has no instances left.
func (h *Host) forget(filter *Filter) {
	h.lock.Lock()
	defer h.lock.Unlock()
	delete(h.filters, filter)
	if filter.module.users--; filter.module.users == 0 {
		delete(h.modules, filter.module.digest)
		filter.module.close()
	}
}

// Close closes every filter that is still open.
func (h *Host) Close() {
	h.lock.Lock()
	open := slices.Collect(maps.Keys(h.filters))
	h.filters = nil
	h.lock.Unlock()
	for _, filter := range open {
		filter.Close()
	}
}
