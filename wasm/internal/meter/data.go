package meter

import (
	"cmp"
	"math"
	"slices"
)

const (
	// widestGap is the most zeros that are written out to join two segments.
	widestGap = 256

	segmentActive, segmentPassive, segmentNamesMemory = 0, 1, 2
)

type segment struct {
	passive bool
	address int64
	content []byte
}

func (s segment) end() int64 { return s.address + int64(len(s.content)) }

func (s *rewriter) dataCount(in *reader, out *writer) {
	s.namesSegments = true
	out.unsigned(in.unsigned())
}

func (s *rewriter) expectSegments(count uint32) {
	s.segments = make([]segment, 0, count)
}

// data only collects a segment. [rewriter.addSegments] writes them all.
func (s *rewriter) data(in *reader, _ *writer) {
	kind := in.below(3, "segment kind")
	next := segment{passive: kind == segmentPassive}
	if kind == segmentNamesMemory {
		in.below(1, "memory")
	}
	if !next.passive {
		opcode, address, end := in.byte(), in.signed(32), in.byte()
		if opcode != opI32Const || end != opEnd {
			in.fail("a segment's address is not a plain i32")
		}
		next.address = address & math.MaxUint32
	}
	next.content = in.sized()
	s.segments = append(s.segments, next)
}

func (s *rewriter) addSegments(out *writer) uint32 {
	segments := s.segments
	if !s.namesSegments {
		segments = join(segments)
	}
	for _, segment := range segments {
		if segment.passive {
			out.unsigned(segmentPassive)
		} else {
			out.unsigned(segmentActive)
			out.constant(int64(int32(segment.address)))
			out.bytes(opEnd)
		}
		out.sized(segment.content)
	}
	return uint32(len(segments))
}

// join makes neighbouring segments one, unless their order matters. Go's linker
// cuts its data into tens of thousands, at every run of zeros, and the runtime's
// cost for each would be most of starting an instance.
func join(segments []segment) []segment {
	byAddress := func(a, b segment) int { return cmp.Compare(a.address, b.address) }
	sorted := segments
	if !slices.IsSortedFunc(sorted, byAddress) {
		sorted = slices.Clone(segments)
		slices.SortFunc(sorted, byAddress)
	}
	var joined []segment
	for len(sorted) > 0 {
		run := 1
		for run < len(sorted) && sorted[run].address-sorted[run-1].end() <= widestGap {
			if sorted[run].address < sorted[run-1].end() {
				return segments
			}
			run++
		}
		whole := segment{address: sorted[0].address, content: make([]byte, sorted[run-1].end()-sorted[0].address)}
		for _, part := range sorted[:run] {
			if part.passive {
				return segments
			}
			copy(whole.content[part.address-whole.address:], part.content)
		}
		joined, sorted = append(joined, whole), sorted[run:]
	}
	return joined
}
