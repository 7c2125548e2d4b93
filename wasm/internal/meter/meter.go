// Package meter rewrites a WebAssembly module so that its host can bound its
// time and its stack.
//
// Invariants:
//
//   - Between two calls of the refuel import, a module does a bounded amount of
//     work. Fuel is taken at every loop header, on entry to every function but
//     tiny leaves, and after every bulk operation.
//   - The module cannot name what is added: its own indexes of types, globals
//     and locals are checked against its own counts, and its function indexes
//     are moved past the added import.
//   - Nothing is copied unread. Every section and instruction is decoded and
//     written afresh, so the runtime cannot see an instruction where this package
//     saw an operand, or allocate for a count that has no bytes behind it. What
//     is not understood is refused, and custom sections are left out.
//
// It understands WebAssembly 2.0 without table.grow. Checking types is left to
// the runtime, which validates the result.
package meter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
)

const (
	// RefuelModule and RefuelName are the added import, of type (i32) -> ().
	// It is called when the fuel is below zero, with that amount, and traps to
	// stop the module. If it returns, the module has another [Tank].
	RefuelModule = "router_meter"
	RefuelName   = "refuel"
	// Tank is the fuel between refuels. One unit is at most about one instruction.
	Tank = 1 << 19

	// StackExport is the added i32 global that holds how much stack is left.
	// The host sets it to [Stack] before each call. It is negative after a trap
	// that an overflow caused.
	StackExport = "router_meter.stack"
	// Stack is the stack of one call, in estimated bytes.
	Stack = 8 << 20
)

// Limits on what the runtime allocates outside the module's memory.
const (
	maxModuleSize   = 128 << 20
	maxFunctionSize = 2 << 20
	maxTableEntries = 1 << 20 // in all tables, and again in all element segments
	maxItems        = 100_000 // in a section
	maxFunctions    = 500_000
	maxTotalArity   = 1 << 18 // in all types
	maxArity        = 1000
	maxLocals       = 50_000   // in one function
	maxTotalLocals  = 16 << 20 // in all functions
)

// Module is a metered module, and what was learnt of the original.
type Module struct {
	Binary []byte
	// Imports are the functions that the original imports.
	Imports []Import
	// InitialPages is the size of its memory at the start, in 64 KiB pages.
	InitialPages uint32
	// SlowToCompile says that compiling may take more than a few seconds.
	SlowToCompile bool
}

// Import names an imported function.
type Import struct{ Module, Name string }

var header = []byte("\x00asm\x01\x00\x00\x00")

// section is one kind of section. Each is a vector of items, but for the two
// that are a single number.
type section struct {
	id     byte
	name   string
	item   func(*rewriter, *reader, *writer)
	single bool
	// most is how many items it may have, if not maxItems.
	most uint32
	// expect hears how many items there are, before the first.
	expect func(*rewriter, uint32)
	// extend appends further items, and says how many.
	extend func(*rewriter, *writer) uint32
}

// sections are in the order that the format demands.
var sections = []section{
	{id: 1, name: "type", item: (*rewriter).functionType, extend: (*rewriter).addRefuelType},
	{id: 2, name: "import", item: (*rewriter).functionImport, extend: (*rewriter).addRefuelImport},
	{id: 3, name: "function", item: (*rewriter).function, most: maxFunctions},
	{id: 4, name: "table", item: (*rewriter).table},
	{id: 5, name: "memory", item: (*rewriter).memory},
	{id: 6, name: "global", item: (*rewriter).global, extend: (*rewriter).addGlobals},
	{id: 7, name: "export", item: (*rewriter).export, extend: (*rewriter).addStackExport},
	{id: 8, name: "start", item: (*rewriter).functionIndex, single: true},
	{id: 9, name: "element", item: (*rewriter).element},
	{id: 12, name: "data count", item: (*rewriter).dataCount, single: true},
	{id: 10, name: "code", item: (*rewriter).code, most: maxFunctions},
	{id: 11, name: "data", item: (*rewriter).data, expect: (*rewriter).expectSegments, extend: (*rewriter).addSegments},
}

// Rewrite adds metering to a module, or says why it cannot.
func Rewrite(original []byte) (*Module, error) {
	contents, err := split(original)
	if err != nil {
		return nil, err
	}
	var state rewriter
	out := append(make(writer, 0, len(original)*3/2), header...)
	for i, section := range sections {
		if contents[i] == nil && section.extend == nil {
			continue
		}
		if err := section.rewrite(&state, contents[i], &out); err != nil {
			return nil, fmt.Errorf("its %s section: %w", section.name, err)
		}
	}
	state.Binary, state.SlowToCompile = out, state.effort > quickEffort
	return &state.Module, nil
}

// split returns the content of each of [sections], or nil for one that is absent.
func split(module []byte) ([][]byte, error) {
	if len(module) > maxModuleSize {
		return nil, fmt.Errorf("it is larger than %d MiB", maxModuleSize>>20)
	}
	rest, found := bytes.CutPrefix(module, header)
	if !found {
		return nil, errors.New("it does not start like a WebAssembly core module")
	}
	contents := make([][]byte, len(sections))
	in := reader{rest: rest}
	for last := -1; len(in.rest) > 0; {
		id, content := in.byte(), in.sized()
		position := slices.IndexFunc(sections, func(s section) bool { return s.id == id })
		switch {
		case id == 0:
		case position < 0:
			in.fail("section %d is not supported", id)
		case position <= last:
			in.fail("its %s section is out of order", sections[position].name)
		default:
			contents[position], last = content, position
		}
	}
	return contents, in.err
}

// rewrite writes straight into the module, since a section may have megabytes.
func (s section) rewrite(state *rewriter, content []byte, out *writer) error {
	in := reader{rest: content}
	out.bytes(s.id)
	sizeAt := out.blank()
	start := len(*out)
	if s.single {
		s.item(state, &in, out)
	} else {
		countAt := out.blank()
		out.fill(countAt, int(s.rewriteItems(state, &in, out)))
	}
	out.fill(sizeAt, len(*out)-start)
	return in.finish()
}

func (s section) rewriteItems(state *rewriter, in *reader, out *writer) (written uint32) {
	var count uint32
	if in.rest != nil {
		count = in.count()
	}
	if most := cmp.Or(s.most, maxItems); count > most {
		in.fail("it has more than %d items", most)
		return 0
	}
	if s.expect != nil {
		s.expect(state, count)
	}
	for i := uint32(0); i < count && in.err == nil; i++ {
		before := len(*out)
		if s.item(state, in, out); len(*out) > before {
			written++
		}
	}
	if s.extend != nil {
		written += s.extend(state, out)
	}
	return written
}
