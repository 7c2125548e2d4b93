package wasm

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/wasmrouter/wasmrouter/wasm/internal/meter"
)

// What a module exports.
const (
	exportInitialize = "_initialize"
	exportReserve    = "router_v1_reserve"
	exportStart      = "router_v1_start"
	exportFilter     = "router_v1_filter"
	// exportStackPointer is LLVM's pointer into the stack that it keeps in memory.
	exportStackPointer = "__stack_pointer"
)

// module is a metered, compiled module. It has a runtime of its own, so that
// closing it leaves nothing behind.
type module struct {
	runtime  wazero.Runtime
	cache    wazero.CompilationCache // or nil
	compiled wazero.CompiledModule

	initialMemory int64
	namesUnits    bool

	// These belong to the host.
	digest digest
	users  int
}

func compile(ctx context.Context, binary []byte, options HostOptions) (*module, error) {
	metered, err := meter.Rewrite(binary)
	if err != nil {
		return nil, fmt.Errorf("the module cannot be used: %w", err)
	}
	m := &module{
		initialMemory: int64(metered.InitialPages) * pageSize,
		namesUnits:    slices.Contains(metered.Imports, meter.Import{Module: importModule, Name: importNamesUnits}),
	}
	entry, isNew := cacheEntry(options.CacheDir, metered.Binary)
	if err = m.build(ctx, metered, entry); err == nil && isNew {
		pruneCache(options.CacheDir, cacheSize)
	}
	if cacheErr := err; cacheErr != nil && options.CacheDir != "" && ctx.Err() == nil {
		// wazero reports a full, read-only or damaged cache as it does a bad module.
		m.close()
		if err = m.build(ctx, metered, ""); err == nil {
			options.Logger.Warn("the cache of compiled filters is unusable, so starting is slower; it is safe to delete",
				"dir", options.CacheDir, "error", cacheErr)
		}
	}
	if err == nil {
		err = m.link(ctx, metered.Imports)
	}
	if err != nil {
		m.close()
		return nil, fmt.Errorf("the module cannot be used: %w", err)
	}
	if len(metered.Binary) > 1<<20 {
		// Or the collector would let the heap grow to twice what compiling took.
		debug.FreeOSMemory()
	}
	return m, nil
}

func (m *module) build(ctx context.Context, metered *meter.Module, cacheDir string) (err error) {
	config := wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2)
	if cacheDir != "" {
		if m.cache, err = wazero.NewCompilationCacheWithDir(cacheDir); err != nil {
			return err
		}
		config = config.WithCompilationCache(m.cache)
	}
	m.runtime = wazero.NewRuntimeWithConfig(ctx, config)
	if metered.SlowToCompile {
		// A second worker costs some 20 MB, but only then does wazero stop for a cancelled context.
		ctx = experimental.WithCompilationWorkers(ctx, 2)
	}
	m.compiled, err = m.runtime.CompileModule(ctx, metered.Binary)
	return err
}

// link checks the module against the ABI, and provides what it imports.
func (m *module) link(ctx context.Context, imports []meter.Import) error {
	if err := m.checkExports(); err != nil {
		return err
	}
	wasi, err := wasiFunctions(ctx, m.runtime)
	if err != nil {
		return err
	}
	offered := map[string]map[string]hostFunction{importModule: routerFunctions, wasiModule: wasi}
	for _, wanted := range imports {
		if _, found := offered[wanted.Module][wanted.Name]; !found {
			return fmt.Errorf("it imports %.60q from %.60q, which this router does not provide", wanted.Name, wanted.Module)
		}
	}
	offered[meter.RefuelModule] = meterFunctions
	for name, functions := range offered {
		if err := provide(ctx, m.runtime, name, functions); err != nil {
			return err
		}
	}
	return nil
}

func (m *module) checkExports() error {
	exports := m.compiled.ExportedFunctions()
	if exports["_start"] != nil && exports[exportInitialize] == nil {
		return errors.New("it is a program, not a library: build a Go filter with -buildmode=c-shared")
	}
	for _, wanted := range []struct{ name, signature string }{
		{exportFilter, "(i32) -> (i64)"},
		{exportStart, "(i32) -> (i64)"},
		{exportReserve, "(i32) -> (i32)"},
		{exportInitialize, "() -> ()"},
	} {
		export := exports[wanted.name]
		if export == nil && wanted.name != exportInitialize {
			return fmt.Errorf("it does not export %s, so it is not a filter for version 1 of the ABI", wanted.name)
		}
		if export != nil && signature(export) != wanted.signature {
			return fmt.Errorf("its %s is %.80s, and must be %s", wanted.name, signature(export), wanted.signature)
		}
	}
	if m.compiled.ExportedMemories()["memory"] == nil {
		return errors.New("it does not export its memory")
	}
	return nil
}

func signature(function api.FunctionDefinition) string {
	spell := func(types []api.ValueType) string {
		names := make([]string, len(types))
		for i, typ := range types {
			names[i] = api.ValueTypeName(typ)
		}
		return "(" + strings.Join(names, ", ") + ")"
	}
	return spell(function.ParamTypes()) + " -> " + spell(function.ResultTypes())
}

// close frees the compiled code. Closing fails only for open files, and a guest has none.
func (m *module) close() {
	if m.runtime != nil {
		_ = m.runtime.Close(context.Background())
	}
	if m.cache != nil {
		_ = m.cache.Close(context.Background())
	}
	m.runtime, m.cache, m.compiled = nil, nil, nil
}
