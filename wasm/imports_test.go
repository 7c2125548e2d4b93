package wasm

import (
	"bytes"
	"encoding/binary"
	"io"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm/asm"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

// A caller's memory is the message's body, and then the end of a reply that hands it all back:
//
//	head of a body record | nine arguments, 8 bytes each | anything ... | emit
const (
	callerPage     = pageSize - 2*abi.HeadSize
	mostArguments  = 9
	callerInbox    = pageSize
	callerContents = abi.HeadSize + 8*mostArguments
)

// caller calls one import, with the arguments in the body.
func caller(module, name string, function hostFunction) []byte {
	call := ""
	for i, typ := range function.params {
		load := map[string]string{asm.I32: "\x28", asm.I64: "\x29"}[string(typ)]
		call += asm.Const32(int32(abi.HeadSize+8*i)) + load + "\x00\x00"
	}
	call += asm.Call(1)
	for range function.results {
		call += asm.Drop
	}
	store := func(address int, head []byte) (code string) {
		for i, value := range head {
			code += asm.Const32(int32(address+i)) + asm.Const32(int32(value)) + "\x3a\x00\x00"
		}
		return code
	}
	return asm.Guest{
		Types:   []string{asm.Function(string(function.params), string(function.results))},
		Imports: []string{asm.Importing(importModule, "read_body", asm.TypeThreeToOne), asm.Importing(module, name, asm.TypeOwn)},
		Pages:   2, Inbox: callerInbox,
		Filter: asm.Const32(0) + asm.Const32(abi.HeadSize) + asm.Const32(callerPage) + asm.Call(0) + asm.Drop + call +
			store(0, abi.AppendHead(nil, abi.Body, callerPage)) + store(pageSize-abi.HeadSize, abi.AppendHead(nil, abi.Emit, 0)) + asm.Const64(pageSize),
	}.Assemble()
}

// mayWrite is the addresses and sizes that an import may write to. Most may write nothing.
func mayWrite(name string, arg [mostArguments]uint32) [][2]uint32 {
	return map[string][][2]uint32{
		"read_body": {{arg[1], arg[2]}}, "json_get": {{arg[4], arg[5]}}, "json_edit": {{arg[7], arg[8]}},
		"args_sizes_get": {{arg[0], 4}, {arg[1], 4}}, "environ_sizes_get": {{arg[0], 4}, {arg[1], 4}},
		"clock_res_get": {{arg[1], 8}}, "clock_time_get": {{arg[2], 8}}, "random_get": {{arg[0], arg[1]}},
		"fd_write": {{arg[3], 4}}, "poll_oneoff": {{arg[1], 32}, {arg[3], 4}},
	}[name]
}

var fairFailure = regexp.MustCompile(`^filter "": (bad pointer|exited with status|took more than|panic: |fatal error: )`)

// FuzzHostCalls gives every import any arguments. Each must fail the guest for a
// reason that is the guest's, or write only where it was told to.
func FuzzHostCalls(f *testing.F) {
	runtime := wazero.NewRuntime(f.Context())
	defer runtime.Close(f.Context())
	wasi, err := wasiFunctions(f.Context(), runtime)
	if err != nil {
		f.Fatal(err)
	}
	host := NewHost(f.Context(), HostOptions{Logger: slog.New(slog.NewTextHandler(io.Discard, nil))})
	f.Cleanup(host.Close)
	callers := map[string]*Filter{}
	for module, functions := range map[string]map[string]hostFunction{importModule: routerFunctions, wasiModule: wasi} {
		for name, function := range functions {
			spec := Spec{Module: caller(module, name, function), Limits: Limits{Timeout: 20 * time.Millisecond}}
			if callers[name], err = host.Load(f.Context(), spec); err != nil {
				f.Fatal(err)
			}
		}
	}
	names := slices.Sorted(maps.Keys(callers))
	const doc, path, out, far = callerContents, callerContents + 16, 1000, 2*pageSize - 2
	for which := range names {
		for _, arguments := range [][]uint64{
			{doc, 13, path, 3, out, 100}, {1, doc, 13, path, 3, doc + 5, 7, out, 100}, {3, doc, 13, path, 1, 0, 0, out, 1},
			{1, out, 1, out + 8}, {1 << 31, out, 8}, {out, out + 100, 1, out + 200}, {far, far, far, far}, {1<<64 - 1, 1<<32 - 1, 1<<32 - 1},
		} {
			encoded, _ := binary.Append(nil, binary.LittleEndian, append(arguments, make([]uint64, mostArguments-len(arguments))...))
			f.Add(uint8(which), encoded, []byte(`{"a":{"b":1}}   a.b`))
		}
	}

	f.Fuzz(func(t *testing.T, which uint8, arguments, contents []byte) {
		name, given := names[int(which)%len(names)], make([]byte, callerPage)
		copy(given[:8*mostArguments], arguments)
		copy(given[8*mostArguments:], contents)
		m := &message.Message{Body: slices.Clone(given)}
		results, err := callers[name].Apply(m, nil)
		if !bytes.Equal(m.Body, given) || err != nil && !fairFailure.MatchString(err.Error()) {
			t.Fatalf("%s changed the message, or failed with %v", name, err)
		} else if err != nil {
			return
		}
		var arg [mostArguments]uint32
		for i := range arg {
			arg[i] = binary.LittleEndian.Uint32(given[8*i:])
		}
		for _, span := range mayWrite(name, arg) {
			start := int64(span[0]) - abi.HeadSize
			from, to := min(max(start, 0), callerPage), min(max(start+int64(span[1]), 0), callerPage)
			copy(given[from:to], results[0].Body[from:to])
		}
		if !bytes.Equal(results[0].Body, given) {
			t.Fatalf("%s%v wrote where it may not", name, arg)
		}
	})
}
