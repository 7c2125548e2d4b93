package meter

const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opSelectTyped  = 0x1c
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstAccess  = 0x28 // i32.load
	opLastAccess   = 0x3e // i64.store32
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45 // i32.eqz
	opI32LtS       = 0x48
	opI32Sub       = 0x6b
	opI32ShrU      = 0x76
	opLastNumeric  = 0xc4 // i64.extend32_s
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opExtended     = 0xfc
	opVector       = 0xfd
)

// What may follow opExtended.
const (
	opLastTruncation = 7
	opMemoryInit     = 8
	opDataDrop       = 9
	opMemoryCopy     = 10
	opMemoryFill     = 11
	opTableInit      = 12
	opElemDrop       = 13
	opTableCopy      = 14
	opTableSize      = 16
	opTableFill      = 17
)

// plainInstruction copies an instruction that needs no metering of its own.
func (s *rewriter) plainInstruction(opcode byte, in *reader, out *writer) {
	out.bytes(opcode)
	switch opcode {
	case opUnreachable, opNop, opElse, opReturn, opDrop, opSelect, opRefIsNull:
	case opBr, opBrIf, opTableGet, opTableSet:
		out.unsigned(in.unsigned())
	case opBrTable:
		count := in.count()
		out.unsigned(count)
		for range count + 1 {
			out.unsigned(in.unsigned())
		}
	case opSelectTyped:
		if copyValueTypes(in, out) != 1 {
			in.fail("select must have one type")
		}
	case opGlobalGet, opGlobalSet:
		out.unsigned(in.below(s.globals, "global"))
	case opMemorySize, opMemoryGrow:
		copyMemoryIndex(in, out)
	case opI32Const:
		out.signed(in.signed(32))
	case opI64Const:
		out.signed(in.signed(64))
	case opF32Const:
		out.bytes(in.take(4)...)
	case opF64Const:
		out.bytes(in.take(8)...)
	case opRefNull:
		out.bytes(in.valueType())
	case opRefFunc:
		s.functionIndex(in, out)
	case opVector:
		copyVectorInstruction(in, out)
	default:
		if opcode >= opFirstAccess && opcode <= opLastAccess {
			copyAccess(in, out)
		} else if opcode < opFirstNumeric || opcode > opLastNumeric {
			in.fail("instruction %#x is not supported%s", opcode, featureOf(opcode))
		}
	}
}

// featureOf names what a compiler must be told to leave out.
func featureOf(opcode byte) string {
	switch opcode {
	case 0x12, 0x13, 0x15:
		return ": build it without tail calls"
	case 0x06, 0x07, 0x08, 0x09, 0x0a, 0x18, 0x19, 0x1f:
		return ": build it without exceptions"
	case 0xfe:
		return ": build it without atomics"
	}
	return ""
}

func (s *rewriter) blockType(in *reader, out *writer) {
	if len(in.rest) > 0 && (in.rest[0] == typeNone || isValueType(in.rest[0])) {
		out.bytes(in.byte())
		return
	}
	index := in.signed(33)
	if index < 0 || index >= int64(s.typeCount()) {
		in.fail("block type %d is not supported", index)
	}
	out.signed(index)
}

func copyMemoryIndex(in *reader, out *writer) { out.unsigned(in.below(1, "memory")) }

func copyAccess(in *reader, out *writer) {
	out.unsigned(in.below(5, "alignment"))
	out.unsigned(in.unsigned())
}

func copyExtendedInstruction(opcode uint32, in *reader, out *writer) {
	out.indexed(opExtended, opcode)
	switch opcode {
	case opMemoryInit:
		out.unsigned(in.unsigned())
		copyMemoryIndex(in, out)
	case opMemoryCopy:
		copyMemoryIndex(in, out)
		copyMemoryIndex(in, out)
	case opMemoryFill:
		copyMemoryIndex(in, out)
	case opTableInit, opTableCopy:
		out.unsigned(in.unsigned())
		out.unsigned(in.unsigned())
	case opDataDrop, opElemDrop, opTableSize, opTableFill:
		out.unsigned(in.unsigned())
	default:
		if opcode > opLastTruncation {
			in.fail("instruction %#x %d is not supported", opExtended, opcode)
		}
	}
}

func copyVectorInstruction(in *reader, out *writer) {
	opcode := in.unsigned()
	if opcode > 0xff {
		in.fail("vector instruction %d is not supported: build it without relaxed SIMD", opcode)
	}
	out.unsigned(opcode)
	switch {
	case opcode <= 11, opcode == 92, opcode == 93: // loads and stores
		copyAccess(in, out)
	case opcode <= 13: // v128.const and i8x16.shuffle
		out.bytes(in.take(16)...)
	case opcode >= 21 && opcode <= 34: // extract_lane and replace_lane
		out.bytes(in.byte())
	case opcode >= 84 && opcode <= 91: // loads and stores of one lane
		copyAccess(in, out)
		out.bytes(in.byte())
	}
}
