package meter

import (
	"math/rand/v2"
	"strings"

	"github.com/wasmrouter/wasmrouter/wasm/asm"
)

// A random program has the functions of an [asm.Guest]: the import, three exports, and then
// helpers. A helper calls only later ones, so that the stack never decides how a program ends.
const (
	firstHelper, helperCount = 4, 6
	variables                = 4 // globals, which follow the one that counts steps
	// mostSteps ends a program with a trap. It is several tanks' worth.
	mostSteps = 200_000
	// stepFuel is how many instructions counting a step takes.
	stepFuel = 9
)

var countStep = "\x23\x00" + asm.Const32(1) + "\x6a\x24\x00\x23\x00" + asm.Const32(mostSteps) + "\x4a" + asm.If + asm.Trap + asm.End

// author writes valid programs with every construct that metering changes or renumbers.
type author struct {
	*rand.Rand
	// inFilter says that there is a parameter, which serves as a local.
	inFilter    bool
	firstCallee int
}

func randomProgram(seed uint64) []byte {
	a := author{Rand: rand.New(rand.NewPCG(seed, 0)), inFilter: true, firstCallee: firstHelper}
	guest := asm.Guest{Imports: []string{asm.Importing("test", "note", asm.TypeReserve)}, Filter: a.statements(0, 12)}
	var helpers, globals, data []string
	for i := range helperCount {
		a.inFilter, a.firstCallee = false, firstHelper+i+1
		guest.Helpers, helpers = append(guest.Helpers, countStep+a.statements(0, 4)), append(helpers, asm.Number(firstHelper+i))
	}
	for i := range 1 + variables {
		globals = append(globals, asm.I32+"\x01"+asm.Const32(int32(i))+asm.End)
		content := strings.Repeat(string(rune('a'+i)), a.IntN(100))
		data = append(data, "\x00"+asm.Const32(a.Int32N(1000))+asm.End+asm.Sized(content))
	}
	guest.Sections = map[byte]string{
		4: asm.Vector("\x70\x00" + asm.Number(helperCount)), 6: asm.Vector(globals...), 11: asm.Vector(data...),
		9: asm.Vector("\x00" + asm.Const32(0) + asm.End + asm.Vector(helpers...)),
		7: asm.Vector(asm.Sized("run")+"\x00\x03", asm.Sized("steps")+"\x03\x00", asm.Sized("memory")+"\x02\x00"),
	}
	return guest.Assemble()
}

func (a author) variable() string { return asm.Number(1 + a.IntN(variables)) }

// small is a value that is a valid address or size.
func (a author) small() string { return a.value(1) + asm.Const32(1023) + "\x71" }

func (a author) value(depth int) string {
	switch choice := a.IntN(8); {
	case choice == 0 && a.inFilter:
		return "\x20\x00"
	case choice == 1 && depth > 0:
		return a.small() + "\x28\x00" + asm.Number(a.IntN(200))
	case choice == 2 && depth > 0:
		return a.value(depth-1) + asm.Call(0)
	case choice <= 4 && depth > 0:
		const operators = "\x6a\x6b\x6c\x73\x77\x48" // add, sub, mul, xor, rotl, lt_s
		return a.value(depth-1) + a.value(depth-1) + string(operators[a.IntN(len(operators))])
	case choice <= 6:
		return "\x23" + a.variable()
	}
	return asm.Const32(int32(a.Uint32()) >> a.IntN(32))
}

// statements are within that many blocks, any of which they may leave or, if it is a loop, repeat.
func (a author) statements(blocks, most int) (code string) {
	for range 1 + a.IntN(most) {
		code += a.statement(blocks)
	}
	return code
}

func (a author) statement(blocks int) string {
	label := func() string { return asm.Number(a.IntN(blocks)) }
	callees := firstHelper + helperCount - a.firstCallee
	switch choice := a.IntN(14); {
	case choice == 0 && blocks < 3:
		return "\x02\x40" + a.statements(blocks+1, 4) + asm.End
	case choice <= 2 && blocks < 3:
		return asm.Loop + countStep + a.statements(blocks+1, 4) + asm.End
	case choice == 3 && blocks < 3:
		return a.value(2) + asm.If + a.statements(blocks+1, 3) + "\x05" + a.statements(blocks+1, 3) + asm.End
	case choice == 4 && blocks > 0:
		return a.value(1) + asm.Const32(7) + "\x71\x0d" + label()
	case choice == 5 && blocks > 0:
		return a.value(1) + asm.Const32(3) + "\x71\x0e" + asm.Vector(label(), label()) + label()
	case choice == 6 && callees > 0:
		return asm.Call(a.firstCallee + a.IntN(callees))
	case choice == 7 && callees > 0:
		return asm.Const32(int32(a.firstCallee-firstHelper+a.IntN(callees))) + "\x11\x00\x00"
	case choice == 8:
		return a.small() + a.small() + a.small() + []string{asm.MemoryFill, "\xfc\x0a\x00\x00"}[a.IntN(2)]
	case choice == 9 && a.inFilter:
		return a.value(2) + "\x21\x00"
	case choice <= 11:
		return a.small() + a.value(2) + "\x36\x00\x00"
	}
	return a.value(2) + "\x24" + a.variable()
}
