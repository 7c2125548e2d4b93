package wasm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm/internal/meter"
	"github.com/wasmrouter/wasmrouter/wasm/sdk/abi"
)

const (
	// keptGrowth is how far an instance may grow and still be kept. A module's
	// memory never shrinks, so only discarding it undoes a large message.
	keptGrowth = 64 << 20
	// keptBuffer is the same for the host's buffer.
	keptBuffer = 1 << 20
	firstInbox = 4 << 10
)

// instance is one running copy of a module, used by one call at a time. After a
// trap its state cannot be trusted, and it never runs again.
type instance struct {
	owner *Filter
	// ctx leads a host function back to this instance.
	ctx    context.Context
	module api.Module
	memory *memory

	reserveExport, filterExport api.Function
	stackLeft                   api.MutableGlobal
	operands                    [1]uint64

	inbox, inboxSize uint32 // the guest's buffer for what the host sends
	memoryAtStart    int
	trapped          bool
	napped           time.Duration
	startTook        time.Duration
	ranSinceSweep    bool
	encoded          []byte

	// The rest is about the call that is running.
	limits  Limits
	budget  budget
	body    []byte
	result  []byte // what read_result gives
	console console
	abort   error // why a host function stopped the guest
}

type instanceKey struct{}

func newInstance(owner *Filter, blank *memory) *instance {
	in := &instance{owner: owner, memory: blank, limits: owner.limits.forSize(len(owner.config))}
	in.ctx = context.WithValue(context.Background(), instanceKey{}, in)
	in.budget = budget{left: in.limits.StartTimeout, stop: owner.closing}
	in.memory.limit, in.memory.refused = in.limits.Memory, false
	return in
}

func (in *instance) start() error {
	began := time.Now()
	err := in.runStart()
	in.memoryAtStart, in.startTook, in.ranSinceSweep = len(in.memory.bytes), time.Since(began), true
	in.console.flush(in.owner.report)
	if errors.Is(err, errOutOfTime) {
		return fmt.Errorf("took more than %v (start_timeout)", in.limits.StartTimeout)
	}
	return err
}

func (in *instance) runStart() error {
	if err := in.instantiate(); err != nil {
		return err
	}
	if initialize := in.module.ExportedFunction(exportInitialize); initialize != nil {
		if _, err := in.call(initialize, 0); err != nil {
			return err
		}
	}
	reply, err := in.exchange(in.module.ExportedFunction(exportStart), in.owner.config)
	if err != nil || reply == nil {
		return err
	}
	if tag, reason, _, whole := abi.CutRecord(reply); whole && tag == abi.Fail {
		return guestError(reason)
	}
	return errors.New("bad reply: start must return 0 or a fail record")
}

func (in *instance) instantiate() (err error) {
	code := in.owner.module
	if code.initialMemory > int64(in.limits.Memory) {
		return in.limits.memoryError()
	}
	if in.memory.bytes == nil {
		err = in.memory.reserve(in.owner.limits.forSize(mostMemory).Memory)
	}
	if err == nil {
		err = in.memory.grow(int(code.initialMemory))
	}
	if err != nil {
		return fmt.Errorf("the system has no memory for it: %w", err)
	}
	config := wazero.NewModuleConfig().WithName("").WithStartFunctions()
	module, err := code.runtime.InstantiateModule(experimental.WithMemoryAllocator(in.ctx, in.memory), code.compiled, config)
	if err != nil {
		return in.explain(err)
	}
	in.module = module
	in.reserveExport, in.filterExport = module.ExportedFunction(exportReserve), module.ExportedFunction(exportFilter)
	in.stackLeft = module.ExportedGlobal(meter.StackExport).(api.MutableGlobal)
	return nil
}

func (in *instance) filter(m *message.Message, out []*message.Message) ([]*message.Message, error) {
	in.encoded = appendMessage(in.encoded[:0], m)
	in.limits = in.owner.limits.forSize(len(in.encoded) + len(m.Body))
	in.budget.reset(in.limits.Timeout)
	in.memory.limit, in.memory.refused = in.limits.Memory, false
	in.body, in.ranSinceSweep = m.Body, true

	reply, err := in.exchange(in.filterExport, in.encoded)
	switch {
	case err != nil:
	case reply == nil:
		out = append(out, m)
	default:
		out, err = in.readReply(reply, m, out)
	}

	in.body, in.result = nil, nil
	if cap(in.encoded) > keptBuffer {
		in.encoded = nil
	}
	in.console.flush(in.owner.report)
	if err != nil && errors.Is(err, errOutOfTime) {
		err = fmt.Errorf("took more than %v (timeout)", in.limits.Timeout)
	}
	return out, err
}

// exchange puts input in the inbox and calls an export. It returns the reply,
// which is in the guest's memory, or nil if there is none.
func (in *instance) exchange(export api.Function, input []byte) ([]byte, error) {
	if len(input) > in.limits.Memory {
		return nil, in.limits.memoryError()
	}
	size := uint32(len(input))
	if size > in.inboxSize {
		roomy := max(size+size/4, firstInbox)
		address, err := in.call(in.reserveExport, roomy)
		if err != nil {
			return nil, err
		}
		in.inbox, in.inboxSize = uint32(address), roomy
	}
	inbox, err := in.memory.view(in.inbox, size)
	if err != nil {
		in.trapped = true
		return nil, err
	}
	copy(inbox, input)
	location, err := in.call(export, size)
	if err != nil || location == 0 {
		return nil, err
	}
	reply, err := in.memory.view(uint32(location>>32), uint32(location))
	in.trapped = err != nil
	return reply, err
}

func (in *instance) call(export api.Function, argument uint32) (uint64, error) {
	in.stackLeft.Set(meter.Stack)
	in.operands[0] = uint64(argument)
	if err := export.CallWithStack(in.ctx, in.operands[:]); err != nil {
		in.trapped = true
		return 0, in.explain(err)
	}
	return in.operands[0], nil
}

// explain finds the real cause of a trap.
func (in *instance) explain(trap error) error {
	lastWords := in.console.lastWords()
	switch {
	case errors.Is(in.abort, errOutOfTime), errors.Is(in.abort, ErrClosed):
		return in.abort
	case in.memory.refused:
		return in.limits.memoryError()
	case in.stackOverflowed():
		return errors.New("stack overflow: its calls nest too deeply")
	case lastWords != nil:
		return guestError(lastWords)
	case in.abort != nil:
		return in.abort
	}
	cause, _, _ := strings.Cut(trap.Error(), "\n") // a stack trace of bare numbers follows
	return errors.New(strings.Replace(cause, "wasm error:", "trap:", 1))
}

// stackOverflowed looks at both stacks: that of calls, and the one that Rust and C
// keep at the bottom of memory, which traps as a bad address when it is full.
func (in *instance) stackOverflowed() bool {
	const redZone = 128 // what a function may use without moving the pointer
	if in.module == nil {
		return false
	}
	pointer := in.module.ExportedGlobal(exportStackPointer)
	return int32(in.stackLeft.Get()) < 0 || pointer != nil && int32(pointer.Get()) < redZone
}

func (in *instance) reusable() bool {
	return !in.trapped && len(in.memory.bytes) <= in.memoryAtStart+keptGrowth
}

// close returns the memory, blank, for the next instance.
func (in *instance) close() *memory {
	if in.module != nil {
		if err := in.module.Close(in.ctx); err != nil {
			in.owner.report.log(slog.LevelWarn, "an instance did not close", []byte(err.Error()))
		}
	}
	in.memory.wipe()
	return in.memory
}
