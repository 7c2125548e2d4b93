package wasm_test

import (
	"encoding/binary"
	"slices"
)

// Bytes of the WebAssembly format, for guests that no compiler would make.
const (
	i32, i64                      = "\x7f", "\x7e"
	trap, loop, end               = "\x00", "\x03\x40", "\x0b"
	again, drop                   = "\x0c\x00", "\x1a"
	memoryGrow, memoryFill        = "\x40\x00", "\xfc\x0b\x00"
	extend, noReply               = "\xad", "\x42\x00"
	typeNothing, typeReserve      = 0, 1
	typeExchange, typeThreeToOne  = 2, 3
	typeThreeToNone, typeTwoToOne = 4, 5
)

func number(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }

func sized(content string) string { return number(len(content)) + content }

func vector(items ...string) string {
	out := []byte(number(len(items)))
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

func const32(n int32) string { return "\x41" + signed(int64(n)) }
func const64(n int64) string { return "\x42" + signed(n) }
func call(index int) string  { return "\x10" + number(index) }

func importing(module, name string, typ int) string {
	return sized(module) + sized(name) + "\x00" + number(typ)
}

// guest is a small filter module. Its functions are numbered: imports, then
// reserve, start and filter, then helpers, which take and return nothing.
type guest struct {
	imports       []string
	start, filter string // code that leaves an i64; by default, zero
	inbox         int32
	helpers       []string
	pages         int
	// sections replace or add whole sections, by their ID.
	sections map[byte]string
}

func (g guest) assemble() []byte {
	types := []string{number(typeReserve), number(typeExchange), number(typeExchange)}
	var bodies []string
	for _, code := range slices.Concat([]string{const32(g.inbox), noReply + g.start, noReply + g.filter}, g.helpers) {
		if len(bodies) > 0 && len(bodies) < 3 {
			code += "\x0f" // return whichever i64 is on top
		}
		bodies = append(bodies, sized(vector()+code+end))
	}
	for range g.helpers {
		types = append(types, number(typeNothing))
	}
	export := func(name string, index int) string { return sized(name) + "\x00" + number(len(g.imports)+index) }
	function := func(params, results string) string { return "\x60" + sized(params) + sized(results) }
	sections := map[byte]string{
		1:  vector(function("", ""), function(i32, i32), function(i32, i64), function(i32+i32+i32, i32), function(i32+i32+i32, ""), function(i32+i32, i32)),
		2:  vector(g.imports...),
		3:  vector(types...),
		5:  vector("\x00" + number(max(g.pages, 1))),
		7:  vector(export("router_v1_reserve", 0), export("router_v1_start", 1), export("router_v1_filter", 2), sized("memory")+"\x02\x00"),
		10: vector(bodies...),
	}
	for id, content := range g.sections {
		sections[id] = content
	}
	out := []byte("\x00asm\x01\x00\x00\x00")
	for _, id := range []byte{1, 2, 3, 4, 5, 13, 6, 7, 8, 9, 12, 10, 11} {
		if content, present := sections[id]; present {
			out = append(append(out, id), sized(content)...)
		}
	}
	return out
}

// echo replies with the message's body, so that a test can write any reply.
var echo = guest{
	imports: []string{importing("router_v1", "read_body", typeThreeToOne)},
	filter:  const64(1<<16<<32) + const32(0) + const32(1<<16) + const32(31<<16) + call(0) + extend + "\x84", // i64.or
	pages:   32,
}

// callTree is forty helpers that each call the next twice: 2^40 calls, and no loop.
func callTree() guest {
	const firstHelper, depth = 3, 40
	tree := guest{filter: call(firstHelper)}
	for i := range depth {
		tree.helpers = append(tree.helpers, call(firstHelper+i+1)+call(firstHelper+i+1))
	}
	tree.helpers = append(tree.helpers, "")
	return tree
}
