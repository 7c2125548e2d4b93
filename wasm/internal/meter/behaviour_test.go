package meter

import (
	"context"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
)

// behaviour is all that can be seen of a program's run.
type behaviour struct {
	trap                 string
	steps, notes, memory uint32
}

// observe also returns the most steps that were taken on one tank.
func observe(t *testing.T, binary []byte) (seen behaviour, longestRun uint32) {
	ctx := t.Context()
	runtime := wazero.NewRuntime(ctx)
	defer runtime.Close(ctx)
	look := func(module api.Module) {
		steps := uint32(module.ExportedGlobal("steps").Get())
		longestRun, seen.steps = max(longestRun, steps-seen.steps), steps
	}
	provide := func(module, name string, results []api.ValueType, run api.GoModuleFunc) {
		builder := runtime.NewHostModuleBuilder(module).NewFunctionBuilder().WithGoModuleFunction(run, []api.ValueType{api.ValueTypeI32}, results)
		if _, err := builder.Export(name).Instantiate(ctx); err != nil {
			t.Fatal(err)
		}
	}
	provide(RefuelModule, RefuelName, nil, func(_ context.Context, module api.Module, _ []uint64) { look(module) })
	provide("test", "note", []api.ValueType{api.ValueTypeI32}, func(_ context.Context, _ api.Module, stack []uint64) {
		seen.notes = 31*seen.notes + uint32(stack[0]) + 1
		stack[0] = uint64(seen.notes)
	})
	module, err := runtime.Instantiate(ctx, binary)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := module.ExportedFunction("run").Call(ctx, 7); err != nil {
		seen.trap, _, _ = strings.Cut(err.Error(), "\n")
	}
	look(module)
	memory, _ := module.Memory().Read(0, module.Memory().Size())
	seen.memory = crc32.ChecksumIEEE(memory)
	return seen, longestRun
}

// FuzzMeteredProgram holds that a metered program does just what the original does,
// and that it never goes further on one tank than the fuel pays for.
func FuzzMeteredProgram(f *testing.F) {
	for seed := range uint64(60) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		original := randomProgram(seed)
		metered, err := Rewrite(original)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := observe(t, original)
		got, longestRun := observe(t, metered.Binary)
		if got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		if longestRun > Tank/stepFuel {
			t.Errorf("it took %d steps on one tank", longestRun)
		}
	})
}
