// Package asm writes small filter modules byte by byte, for tests that need a guest
// which no compiler would make, or one that loads at once.
package asm

import (
	"encoding/binary"
	"slices"
)

// Bytes of the WebAssembly format. Code is strings, so that + joins it.
const (
	I32, I64                      = "\x7f", "\x7e"
	Trap, Loop, If, End           = "\x00", "\x03\x40", "\x04\x40", "\x0b"
	Again, Drop                   = "\x0c\x00", "\x1a"
	MemoryGrow, MemoryFill        = "\x40\x00", "\xfc\x0b\x00"
	Extend, NoReply               = "\xad", "\x42\x00"
	TypeNothing, TypeReserve      = 0, 1
	TypeExchange, TypeThreeToOne  = 2, 3
	TypeThreeToNone, TypeTwoToOne = 4, 5
	TypeOwn                       = 6
)

// Number is an unsigned number.
func Number(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }

// Sized is content with its size before it.
func Sized(content string) string { return Number(len(content)) + content }

// Vector is items with their count before them.
func Vector(items ...string) string {
	out := []byte(Number(len(items)))
	for _, item := range items {
		out = append(out, item...)
	}
	return string(out)
}

func signed(n int64) string {
	var out []byte
	for ; n < -64 || n > 63; n >>= 7 {
		out = append(out, byte(n)|0x80)
	}
	return string(append(out, byte(n)&0x7f))
}

// Const32 pushes an i32.
func Const32(n int32) string { return "\x41" + signed(int64(n)) }

// Const64 pushes an i64.
func Const64(n int64) string { return "\x42" + signed(n) }

// Call calls a function.
func Call(index int) string { return "\x10" + Number(index) }

// Function is a function type.
func Function(params, results string) string { return "\x60" + Sized(params) + Sized(results) }

// Importing is the import of a function.
func Importing(module, name string, typ int) string {
	return Sized(module) + Sized(name) + "\x00" + Number(typ)
}

// Guest is a small filter module. Its functions are numbered: imports, then
// reserve, start and filter, then helpers, which take and return nothing.
type Guest struct {
	// Types are further function types, numbered from TypeOwn.
	Types         []string
	Imports       []string
	Start, Filter string // code that leaves an i64; by default, zero
	Inbox         int32
	Helpers       []string
	Pages         int
	// Sections replace or add whole sections, by their ID.
	Sections map[byte]string
}

// Assemble returns the module.
func (g Guest) Assemble() []byte {
	types := []string{Number(TypeReserve), Number(TypeExchange), Number(TypeExchange)}
	var bodies []string
	for _, code := range slices.Concat([]string{Const32(g.Inbox), NoReply + g.Start, NoReply + g.Filter}, g.Helpers) {
		if len(bodies) > 0 && len(bodies) < 3 {
			code += "\x0f" // return whichever i64 is on top
		}
		bodies = append(bodies, Sized(Vector()+code+End))
	}
	for range g.Helpers {
		types = append(types, Number(TypeNothing))
	}
	export := func(name string, index int) string { return Sized(name) + "\x00" + Number(len(g.Imports)+index) }
	standard := []string{Function("", ""), Function(I32, I32), Function(I32, I64), Function(I32+I32+I32, I32), Function(I32+I32+I32, ""), Function(I32+I32, I32)}
	sections := map[byte]string{
		1:  Vector(append(standard, g.Types...)...),
		2:  Vector(g.Imports...),
		3:  Vector(types...),
		5:  Vector("\x00" + Number(max(g.Pages, 1))),
		7:  Vector(export("router_v1_reserve", 0), export("router_v1_start", 1), export("router_v1_filter", 2), Sized("memory")+"\x02\x00"),
		10: Vector(bodies...),
	}
	for id, content := range g.Sections {
		sections[id] = content
	}
	out := []byte("\x00asm\x01\x00\x00\x00")
	for _, id := range []byte{1, 2, 3, 4, 5, 13, 6, 7, 8, 9, 12, 10, 11} {
		if content, present := sections[id]; present {
			out = append(append(out, id), Sized(content)...)
		}
	}
	return out
}

// CallTree is forty helpers that each call the next twice: 2^40 calls, and no loop.
func CallTree() Guest {
	const firstHelper, depth = 3, 40
	tree := Guest{Filter: Call(firstHelper)}
	for i := range depth {
		tree.Helpers = append(tree.Helpers, Call(firstHelper+i+1)+Call(firstHelper+i+1))
	}
	tree.Helpers = append(tree.Helpers, "")
	return tree
}
