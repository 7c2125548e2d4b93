package wasm

import (
	"context"
	"log/slog"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/wasmrouter/wasmrouter/wasm/internal/meter"
)

const (
	importModule     = "router_v1"
	importNamesUnits = "names_units"

	// hostCallFuel is what any host function costs before it touches a byte.
	hostCallFuel = 64
)

// hostFunction is a function that a guest may import. It finds its arguments in
// stack, and leaves its result in stack[0].
//
// Every argument is untrusted. A function reaches the guest's memory only
// through [instance.view], and reports to [instance.spend] any work that grows
// with its arguments. Both stop the guest by panicking, which wazero makes a trap.
type hostFunction struct {
	params, results []api.ValueType
	run             func(in *instance, stack []uint64)
}

func i32s(count int) []api.ValueType { return slices.Repeat([]api.ValueType{api.ValueTypeI32}, count) }

var oneI64 = []api.ValueType{api.ValueTypeI64}

var routerFunctions = map[string]hostFunction{
	"read_body":      {i32s(3), i32s(1), (*instance).readBody},
	"json_get":       {i32s(6), oneI64, (*instance).jsonGet},
	"json_edit":      {i32s(9), oneI64, (*instance).jsonEdit},
	"read_result":    {i32s(1), nil, (*instance).readResult},
	"log":            {i32s(3), nil, (*instance).log},
	"count":          {i32s(3), nil, (*instance).count},
	importNamesUnits: {nil, nil, func(*instance, []uint64) {}}, // importing it is all that matters
}

var meterFunctions = map[string]hostFunction{
	meter.RefuelName: {i32s(1), nil, func(in *instance, stack []uint64) { in.spend(meter.Tank - int(int32(stack[0]))) }},
}

func provide(ctx context.Context, runtime wazero.Runtime, module string, functions map[string]hostFunction) error {
	builder := runtime.NewHostModuleBuilder(module)
	for name, function := range functions {
		builder.NewFunctionBuilder().WithGoFunction(api.GoFunc(func(ctx context.Context, stack []uint64) {
			in := ctx.Value(instanceKey{}).(*instance)
			function.run(in, stack)
			in.spend(hostCallFuel)
		}), function.params, function.results).Export(name)
	}
	_, err := builder.Instantiate(ctx)
	return err
}

// stopOn ends the guest's call if there is an error.
func (in *instance) stopOn(err error) {
	if err != nil {
		in.abort = err
		panic(err)
	}
}

func (in *instance) spend(fuel int) { in.stopOn(in.budget.spend(fuel)) }

// view takes i32 arguments, whose upper halves are undefined.
func (in *instance) view(address, size uint64) []byte {
	view, err := in.memory.view(uint32(address), uint32(size))
	in.stopOn(err)
	return view
}

// readBody is read_body(offset, out, size) -> copied.
func (in *instance) readBody(stack []uint64) {
	offset := min(uint64(uint32(stack[0])), uint64(len(in.body)))
	copied := copy(in.view(stack[1], stack[2]), in.body[offset:])
	stack[0] = uint64(copied)
	in.spend(copied / 8)
}

// readResult is read_result(out).
func (in *instance) readResult(stack []uint64) {
	in.spend(copy(in.view(stack[0], uint64(len(in.result))), in.result) / 8)
}

var logLevels = [...]slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError}

// log is log(level, text, size).
func (in *instance) log(stack []uint64) {
	level := logLevels[min(uint32(stack[0]), uint32(len(logLevels)-1))]
	in.owner.report.log(level, "filter log", in.view(stack[1], stack[2]))
}

// count is count(name, size, amount).
func (in *instance) count(stack []uint64) {
	in.owner.report.count(in.view(stack[0], stack[1]), uint32(stack[2]))
}
