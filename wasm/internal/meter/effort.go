package meter

// What may be spent on compiling. A Go module of 9 MB takes about 1e9 in all,
// and under 1e8 for any one function.
const (
	maxFunctionEffort = 2e9
	maxTotalEffort    = 1e10
	quickEffort       = 5e8

	maxFunctionChecks = 100_000
	maxTotalChecks    = 4_000_000
)

// shape is what makes a function slow to compile. The runtime's time and memory
// grow faster than the code does, and it cannot be stopped within a function, so
// a few kilobytes could otherwise hold up a start for minutes.
type shape struct {
	blocks    int // basic blocks, with those that metering adds
	loopDepth int // of the most deeply nested loop
	checks    int // instructions that may trap
}

// blocksOpened is how many basic blocks the runtime makes for an instruction.
var blocksOpened = [256]int{opBlock: 1, opIf: 3, opLoop: 5, opBrIf: 1}

// mayTrap marks calls, table and memory accesses, divisions and conversions, and the
// prefixes that hide more of them. Compiling each takes kilobytes, until its function is done.
var mayTrap = func() (marked [256]int) {
	for _, span := range [][2]int{{opCall, opCallIndirect}, {0x25, 0x3e}, {0x6d, 0x70}, {0x7f, 0x82}, {0xa8, 0xb1}, {opExtended, opVector}} {
		for opcode := span[0]; opcode <= span[1]; opcode++ {
			marked[opcode] = 1
		}
	}
	return marked
}()

// effort is fitted to wazero's compiler, for which a unit is a few nanoseconds.
func (s shape) effort(localCount uint32, size int) float64 {
	blocks, depth, locals := float64(s.blocks), float64(s.loopDepth), float64(localCount)
	return blocks*(blocks+100*locals) + locals*locals + 30*depth*locals*(depth+locals) + 100*float64(size)
}
