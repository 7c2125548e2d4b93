package wasm

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
)

const wasiModule = wasi_snapshot_preview1.ModuleName

// WASI's error numbers.
const (
	wasiSuccess      = 0
	wasiBadFile      = 8
	wasiInvalid      = 28
	wasiNotSupported = 58
)

// wasiGranted is all of WASI that works: clocks, randomness, sleep and printing.
// wazero's own versions would run outside the guest's limits.
var wasiGranted = map[string]func(*instance, []uint64){
	"args_sizes_get":    (*instance).emptySizes,
	"environ_sizes_get": (*instance).emptySizes,
	"args_get":          succeed,
	"environ_get":       succeed,
	"sched_yield":       succeed,
	"clock_res_get":     (*instance).clockResolution,
	"clock_time_get":    (*instance).clockTime,
	"random_get":        (*instance).random,
	"fd_write":          (*instance).write,
	"poll_oneoff":       (*instance).poll,
	"proc_exit":         (*instance).exit,
}

// wasiFunctions has every function of WASI, since language runtimes import ones
// that a filter never calls. What is not granted finds no such file descriptor.
func wasiFunctions(ctx context.Context, runtime wazero.Runtime) (map[string]hostFunction, error) {
	reference, err := wasi_snapshot_preview1.NewBuilder(runtime).Compile(ctx)
	if err != nil {
		return nil, err
	}
	functions := map[string]hostFunction{}
	for name, definition := range reference.ExportedFunctions() {
		run := wasiGranted[name]
		if run == nil {
			run = func(_ *instance, stack []uint64) { stack[0] = wasiBadFile }
		}
		functions[name] = hostFunction{definition.ParamTypes(), definition.ResultTypes(), run}
	}
	return functions, reference.Close(ctx)
}

func succeed(_ *instance, stack []uint64) { stack[0] = wasiSuccess }

func (in *instance) emptySizes(stack []uint64) {
	clear(in.view(stack[0], 4))
	clear(in.view(stack[1], 4))
	stack[0] = wasiSuccess
}

// longestNap is the longest sleep that only moves the guest's monotonic clock on.
// Go's runtime takes two as it dies, which would double the cost of a panic.
const longestNap = time.Millisecond

var monotonicOrigin = time.Now()

func (in *instance) readClock(id uint32) uint64 {
	const realtime = 0
	if id == realtime {
		return uint64(time.Now().UnixNano())
	}
	return uint64(time.Since(monotonicOrigin)+in.napped) + 1 // Go's runtime refuses a clock at zero
}

func (in *instance) clockResolution(stack []uint64) {
	binary.LittleEndian.PutUint64(in.view(stack[1], 8), uint64(time.Microsecond))
	stack[0] = wasiSuccess
}

func (in *instance) clockTime(stack []uint64) {
	binary.LittleEndian.PutUint64(in.view(stack[2], 8), in.readClock(uint32(stack[0])))
	stack[0] = wasiSuccess
}

func (in *instance) random(stack []uint64) {
	for out := in.view(stack[0], stack[1]); len(out) > 0; {
		filled, _ := rand.Read(out[:min(len(out), pageSize)]) // it never fails
		out = out[filled:]
		in.spend(filled)
	}
	stack[0] = wasiSuccess
}

// write is fd_write(fd, vectors, count, written).
func (in *instance) write(stack []uint64) {
	const stdout, stderr, vectorSize, mostVectors = 1, 2, 8, 1024
	if fd := uint32(stack[0]); fd != stdout && fd != stderr {
		stack[0] = wasiBadFile
		return
	}
	count := min(uint32(stack[2]), mostVectors) // a write may be short
	var written uint32
	for vectors := in.view(stack[1], uint64(count*vectorSize)); len(vectors) > 0; vectors = vectors[vectorSize:] {
		text := in.view(uint64(binary.LittleEndian.Uint32(vectors)), uint64(binary.LittleEndian.Uint32(vectors[4:])))
		in.console.write(text)
		written += uint32(len(text))
		in.spend(vectorSize)
	}
	binary.LittleEndian.PutUint32(in.view(stack[3], 4), written)
	stack[0] = wasiSuccess
}

// poll is poll_oneoff(subscriptions, events, count, delivered), for one clock.
//
//	subscription: userdata u64 @0, kind u8 @8, clock u32 @16, timeout u64 @24, flags u16 @40
//	event:        userdata u64 @0, error u16 @8, kind u8 @10
func (in *instance) poll(stack []uint64) {
	const subscriptionSize, eventSize, kindClock, flagAbsolute = 48, 32, 0, 1
	if uint32(stack[2]) == 0 {
		stack[0] = wasiInvalid
		return
	}
	subscription := in.view(stack[0], subscriptionSize)
	if uint32(stack[2]) > 1 || subscription[8] != kindClock {
		stack[0] = wasiNotSupported
		return
	}
	userdata, timeout := binary.LittleEndian.Uint64(subscription), binary.LittleEndian.Uint64(subscription[24:])
	if subscription[40]&flagAbsolute != 0 {
		timeout -= min(timeout, in.readClock(binary.LittleEndian.Uint32(subscription[16:])))
	}
	if duration := time.Duration(min(timeout, math.MaxInt64)); duration <= longestNap {
		in.napped += duration
	} else {
		in.stopOn(in.budget.sleep(duration))
	}
	event := in.view(stack[1], eventSize)
	clear(event)
	binary.LittleEndian.PutUint64(event, userdata)
	binary.LittleEndian.PutUint32(in.view(stack[3], 4), 1)
	stack[0] = wasiSuccess
}

func (in *instance) exit(stack []uint64) {
	in.stopOn(fmt.Errorf("exited with status %d", uint32(stack[0])))
}
