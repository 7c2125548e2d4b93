package meter

// What may be spent on compiling. A Go module of 9 MB takes about 1e9 in all,
// and under 1e8 for any one function.
const (
	maxFunctionEffort = 2e9
	maxTotalEffort    = 1e10
	quickEffort       = 5e8
)

// shape is what makes a function slow to compile. The runtime's time and memory
// grow faster than the code does, and it cannot be stopped within a function, so
// a few kilobytes could otherwise hold up a start for minutes.
type shape struct {
	blocks    int // basic blocks, with those that metering adds
	loopDepth int // of the most deeply nested loop
}

// blocksOpened is how many basic blocks the runtime makes for an instruction.
var blocksOpened = [256]int{opBlock: 1, opIf: 3, opLoop: 5, opBrIf: 1}

// effort is fitted to wazero's compiler, for which a unit is a few nanoseconds.
func (s shape) effort(localCount uint32, size int) float64 {
	blocks, depth, locals := float64(s.blocks), float64(s.loopDepth), float64(localCount)
	return blocks*(blocks+100*locals) + locals*locals + 30*depth*locals*(depth+locals) + 100*float64(size)
}
