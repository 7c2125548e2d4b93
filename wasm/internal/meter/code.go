package meter

const (
	// callFuel covers a call, with all of a callee that is a free leaf or a
	// host function of constant time.
	callFuel = 16
	// freeLeafFuel is the most that a function may cost and yet take no fuel.
	freeLeafFuel = 48
	// growFuel covers the system call behind memory.grow.
	growFuel = 200
	// bulkShift turns the bytes of a bulk memory operation into fuel.
	bulkShift = 3
)

// region is a function or a loop, less the loops within it. Its instructions
// run at most once each time that it is entered, so all are paid for then.
type region struct {
	fuel    int
	blankAt int // where a loop's fuel is to be written
	nesting int // how many blocks are open within it
}

// body meters one function, which gains two i32 locals.
type body struct {
	*rewriter
	in  reader
	out writer

	locals  uint32 // the function's own, with its parameters
	regions []region
	shape   shape
	calls   bool // whether it may call a function of the module
}

// stackLocal holds the stack that is left for callees. Writing it to the global
// before each call saves restoring the global on each way out of the function.
func (b *body) stackLocal() uint32 { return b.locals }

// lengthLocal keeps the length of a bulk operation until it is paid for.
func (b *body) lengthLocal() uint32 { return b.locals + 1 }

func (s *rewriter) code(in *reader, out *writer) {
	content := in.sized()
	if s.bodies >= len(s.functionParams) {
		in.fail("there are more bodies than functions")
		return
	}
	if len(content) > maxFunctionSize {
		in.fail("a function is larger than %d MiB", maxFunctionSize>>20)
		return
	}
	b := body{rewriter: s, in: reader{rest: content}, out: s.scratch[:0], locals: s.functionParams[s.bodies]}
	var head writer
	b.declareLocals(&head)
	fuel := b.instructions()
	if err := b.in.finish(); err != nil {
		in.fail("function %d: %w", len(s.Imports)+s.bodies, err)
	}
	effort := b.shape.effort(b.locals, len(content))
	if effort > maxFunctionEffort {
		in.fail("function %d would take too long to compile: it has too many branches and locals", len(s.Imports)+s.bodies)
	}
	if b.shape.checks > maxFunctionChecks {
		in.fail("function %d has more than %d instructions that may trap", len(s.Imports)+s.bodies, maxFunctionChecks)
	}
	s.checks += b.shape.checks
	if s.effort += effort; s.effort > maxTotalEffort || s.checks > maxTotalChecks {
		in.fail("it would take too long to compile")
	}
	if b.calls {
		// The runtime keeps a frame's real size to itself. It grows with the
		// locals, and with the values that a long function holds across calls.
		b.takeStack(&head, 96+8*int64(b.locals)+int64(len(content)/16))
	}
	if b.calls || fuel > freeLeafFuel {
		head.indexed(opGlobalGet, b.fuelGlobal())
		head.constant(int64(fuel))
		b.takeFuel(&head)
	}
	out.unsigned(uint32(len(head) + len(b.out)))
	out.bytes(head...)
	out.bytes(b.out...)
	s.scratch = b.out
	s.bodies++
}

func (b *body) declareLocals(head *writer) {
	groups := b.in.count()
	head.unsigned(groups + 1)
	for range groups {
		count := b.in.unsigned()
		b.totalLocals += uint64(count)
		if uint64(b.locals)+uint64(count) > maxLocals || b.totalLocals > maxTotalLocals {
			b.in.fail("it has too many locals")
			return
		}
		b.locals += count
		head.unsigned(count)
		head.bytes(b.in.valueType())
	}
	head.bytes(2, typeI32)
}

// instructions copies the function's code, and returns the fuel of what is in no loop.
func (b *body) instructions() int {
	b.regions = []region{{}}
	for b.in.err == nil {
		current := &b.regions[len(b.regions)-1]
		current.fuel++
		opcode := b.in.byte()
		b.shape.blocks += blocksOpened[opcode]
		b.shape.checks += mayTrap[opcode]
		switch opcode {
		case opBlock, opIf:
			b.out.bytes(opcode)
			b.blockType(&b.in, &b.out)
			current.nesting++
		case opLoop:
			b.out.bytes(opcode)
			b.blockType(&b.in, &b.out)
			b.out.indexed(opGlobalGet, b.fuelGlobal())
			b.out.bytes(opI32Const)
			b.regions = append(b.regions, region{blankAt: b.out.blank()})
			b.shape.loopDepth = max(b.shape.loopDepth, len(b.regions)-1)
			b.takeFuel(&b.out)
		case opEnd:
			b.out.bytes(opcode)
			switch {
			case current.nesting > 0:
				current.nesting--
			case len(b.regions) == 1:
				return current.fuel
			default:
				b.out.fill(current.blankAt, current.fuel)
				b.regions = b.regions[:len(b.regions)-1]
			}
		case opCall, opCallIndirect:
			current.fuel += callFuel
			b.call(opcode)
		case opLocalGet, opLocalSet, opLocalTee:
			b.out.indexed(opcode, b.in.below(b.locals, "local"))
		case opExtended:
			b.extended(b.in.unsigned())
		case opBrTable:
			targets := b.in // a copy, from which to read ahead
			b.shape.blocks += int(targets.count())
			b.plainInstruction(opcode, &b.in, &b.out)
		case opMemoryGrow:
			current.fuel += growFuel
			fallthrough
		default:
			b.plainInstruction(opcode, &b.in, &b.out)
		}
	}
	return 0
}

func (b *body) call(opcode byte) {
	if opcode == opCallIndirect {
		b.passStack()
		b.out.indexed(opcode, b.in.below(b.typeCount(), "type"))
		b.out.unsigned(b.in.unsigned())
		return
	}
	callee := b.readFunction(&b.in)
	if callee > b.refuelFunction() { // an import never calls back
		b.passStack()
	}
	b.out.indexed(opcode, callee)
}

func (b *body) passStack() {
	b.calls = true
	b.out.indexed(opLocalGet, b.stackLocal())
	b.out.indexed(opGlobalSet, b.stackGlobal())
}

// extended pays for a bulk operation afterwards, so that the refuel which it
// causes sees the time that it took.
func (b *body) extended(opcode uint32) {
	var shift int64
	switch opcode {
	case opMemoryInit, opMemoryCopy, opMemoryFill:
		shift = bulkShift
	case opTableInit, opTableCopy, opTableFill:
	default:
		copyExtendedInstruction(opcode, &b.in, &b.out)
		return
	}
	b.shape.blocks += blocksOpened[opIf]
	b.out.indexed(opLocalTee, b.lengthLocal())
	copyExtendedInstruction(opcode, &b.in, &b.out)
	b.out.indexed(opGlobalGet, b.fuelGlobal())
	b.out.indexed(opLocalGet, b.lengthLocal())
	b.out.constant(shift)
	b.out.bytes(opI32ShrU)
	b.takeFuel(&b.out)
}

// takeFuel expects the fuel and an amount on the stack, and writes:
//
//	fuel -= amount; if fuel < 0 { refuel(fuel); fuel = Tank }
func (b *body) takeFuel(out *writer) {
	out.bytes(opI32Sub)
	out.indexed(opGlobalSet, b.fuelGlobal())
	out.indexed(opGlobalGet, b.fuelGlobal())
	ifNegative(out)
	out.indexed(opGlobalGet, b.fuelGlobal())
	out.indexed(opCall, b.refuelFunction())
	out.constant(Tank)
	out.indexed(opGlobalSet, b.fuelGlobal())
	out.bytes(opEnd)
}

// takeStack writes:
//
//	left := stack - frame; if left < 0 { stack = -1; trap }
func (b *body) takeStack(out *writer, frame int64) {
	out.indexed(opGlobalGet, b.stackGlobal())
	out.constant(frame)
	out.bytes(opI32Sub)
	out.indexed(opLocalTee, b.stackLocal())
	ifNegative(out)
	out.constant(-1)
	out.indexed(opGlobalSet, b.stackGlobal())
	out.bytes(opUnreachable, opEnd)
}

func ifNegative(out *writer) {
	out.constant(0)
	out.bytes(opI32LtS, opIf, typeNone)
}
