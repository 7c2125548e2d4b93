package meter

const (
	typeI32       = 0x7f
	typeV128      = 0x7b
	typeFuncRef   = 0x70
	typeExternRef = 0x6f
	typeFunction  = 0x60
	typeNone      = 0x40

	kindFunction = 0
	kindGlobal   = 3

	mutable = 1
)

// rewriter holds what earlier sections tell later ones. All counts are of the
// original module. Its methods each copy one item of a section.
type rewriter struct {
	Module
	typeParams     []uint32 // how many parameters each type has
	functionParams []uint32 // and each function that the module defines
	globals        uint32
	totalArity     uint32
	tableEntries   uint64
	elements       uint64
	checks         int
	bodies         int
	totalLocals    uint64
	effort         float64
	scratch        writer // for the next function
	segments       []segment
	namesSegments  bool // whether code may name a segment by its index
}

func (s *rewriter) typeCount() uint32      { return uint32(len(s.typeParams)) }
func (s *rewriter) refuelFunction() uint32 { return uint32(len(s.Imports)) }
func (s *rewriter) fuelGlobal() uint32     { return s.globals }
func (s *rewriter) stackGlobal() uint32    { return s.globals + 1 }

func (s *rewriter) functionType(in *reader, out *writer) {
	if form := in.byte(); form != typeFunction {
		in.fail("type form %#x is not supported", form)
	}
	out.bytes(typeFunction)
	params := copyValueTypes(in, out)
	s.typeParams = append(s.typeParams, params)
	if s.totalArity += params + copyValueTypes(in, out); s.totalArity > maxTotalArity {
		in.fail("the types have more than %d parameters and results", maxTotalArity)
	}
}

func copyValueTypes(in *reader, out *writer) uint32 {
	count := in.count()
	if count > maxArity {
		in.fail("a function has more than %d parameters or results", maxArity)
		return 0
	}
	out.unsigned(count)
	for range count {
		out.bytes(in.valueType())
	}
	return count
}

func (s *rewriter) addRefuelType(out *writer) uint32 {
	out.bytes(typeFunction, 1, typeI32, 0)
	return 1
}

func (s *rewriter) functionImport(in *reader, out *writer) {
	module, name := in.sized(), in.sized()
	if in.byte() != kindFunction {
		in.fail("%.40q is not a function, and nothing else can be imported", name)
	}
	out.sized(module)
	out.sized(name)
	out.indexed(kindFunction, in.below(s.typeCount(), "type"))
	s.Imports = append(s.Imports, Import{Module: string(module), Name: string(name)})
}

func (s *rewriter) addRefuelImport(out *writer) uint32 {
	out.sized([]byte(RefuelModule))
	out.sized([]byte(RefuelName))
	out.indexed(kindFunction, s.typeCount())
	return 1
}

func (s *rewriter) function(in *reader, out *writer) {
	if typ := in.below(s.typeCount(), "type"); in.err == nil {
		s.functionParams = append(s.functionParams, s.typeParams[typ])
		out.unsigned(typ)
	}
}

// readFunction reads a function index, and returns where that function is now.
func (s *rewriter) readFunction(in *reader) uint32 {
	index := in.below(uint32(len(s.Imports)+len(s.functionParams)), "function")
	if index >= s.refuelFunction() {
		index++
	}
	return index
}

func (s *rewriter) functionIndex(in *reader, out *writer) { out.unsigned(s.readFunction(in)) }

func (s *rewriter) table(in *reader, out *writer) {
	out.bytes(in.valueType())
	if s.tableEntries += uint64(copyLimits(in, out)); s.tableEntries > maxTableEntries {
		in.fail("the tables have more than %d entries", maxTableEntries)
	}
}

func (s *rewriter) memory(in *reader, out *writer) { s.InitialPages = copyLimits(in, out) }

func copyLimits(in *reader, out *writer) (minimum uint32) {
	hasMaximum := in.byte()
	if hasMaximum > 1 {
		in.fail("shared and 64-bit memories and tables are not supported")
	}
	minimum = in.unsigned()
	out.indexed(hasMaximum, minimum)
	if hasMaximum == 1 {
		out.unsigned(in.unsigned())
	}
	return minimum
}

func (s *rewriter) global(in *reader, out *writer) {
	out.bytes(in.valueType(), in.byte())
	s.constantExpression(in, out)
	s.globals++
}

func (s *rewriter) addGlobals(out *writer) uint32 {
	initial := []int64{Tank, Stack}
	for _, value := range initial {
		out.bytes(typeI32, mutable)
		out.constant(value)
		out.bytes(opEnd)
	}
	return uint32(len(initial))
}

func (s *rewriter) export(in *reader, out *writer) {
	out.sized(in.sized())
	switch kind := in.byte(); kind {
	case kindFunction:
		out.indexed(kind, s.readFunction(in))
	case kindGlobal:
		out.indexed(kind, in.below(s.globals, "global"))
	default:
		out.indexed(kind, in.unsigned())
	}
}

func (s *rewriter) addStackExport(out *writer) uint32 {
	out.sized([]byte(StackExport))
	out.indexed(kindGlobal, s.stackGlobal())
	return 1
}

func (s *rewriter) element(in *reader, out *writer) {
	const passive, namesTable, expressions = 1, 2, 4
	flags := in.below(8, "segment kind")
	out.unsigned(flags)
	if flags&passive == 0 {
		if flags&namesTable != 0 {
			out.unsigned(in.unsigned())
		}
		s.constantExpression(in, out)
	}
	item := s.functionIndex
	if flags&expressions != 0 {
		item = s.constantExpression
	}
	switch {
	case flags&(passive|namesTable) == 0:
	case flags&expressions != 0:
		out.bytes(in.valueType())
	default:
		out.unsigned(in.below(1, "element kind"))
	}
	count := in.count()
	if s.elements += uint64(count); s.elements > maxTableEntries {
		in.fail("the segments have more than %d entries", maxTableEntries)
	}
	out.unsigned(count)
	for i := uint32(0); i < count && in.err == nil; i++ {
		item(in, out)
	}
}

func (s *rewriter) constantExpression(in *reader, out *writer) {
	switch opcode := in.byte(); opcode {
	case opI32Const, opI64Const, opF32Const, opF64Const, opRefNull, opRefFunc, opVector:
		s.plainInstruction(opcode, in, out)
	default:
		in.fail("instruction %#x is not supported in a constant", opcode)
	}
	if in.byte() != opEnd {
		in.fail("a constant has more than one instruction")
	}
	out.bytes(opEnd)
}
