package streamlog

import (
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// head is all that has been appended to a route. It is not changed once it is shared.
type head struct {
	Layout
	// end is the stream sequence of the commit that made this head. Every block
	// before it is committed. That commit itself spells it as zero.
	end     uint64
	nextSeq uint64
	clock   time.Duration
	// recorded and forgotten count identities.
	recorded, forgotten uint64
	names               destinations
	// tallies has one for each partition that there ever was.
	tallies []tally
}

// tally counts all that a partition was ever dealt: bytes, and entries by destination number.
type tally struct {
	bytes   int64
	entries []uint64
}

func (h *head) tally(partition int) tally {
	if partition >= len(h.tallies) {
		return tally{}
	}
	return h.tallies[partition]
}

func (h *head) appended(partition int, destination string) uint64 {
	entries, index := h.tally(partition).entries, slices.Index(h.names, destination)
	if index < 0 || index >= len(entries) {
		return 0
	}
	return entries[index]
}

func (h *head) append(out []byte) []byte {
	out = record.AppendNumbers(append(out, h.ID[:]...), uint64(h.Partitions), h.end, h.nextSeq, uint64(h.clock), h.recorded, h.forgotten)
	out = record.AppendNumbers(appendNames(out, h.names), uint64(len(h.tallies)))
	for _, t := range h.tallies {
		out = record.AppendNumbers(record.AppendNumbers(out, uint64(t.bytes), uint64(len(t.entries))), t.entries...)
	}
	return out
}

// mostHeadBytes is what a journal record takes without its body, while no count is above 10^12.
func mostHeadBytes(spec router.LogSpec) int {
	size := 256 + spec.Partitions*(10+6*len(spec.Destinations))
	for _, name := range spec.Destinations {
		size += 2*len(name) + 32
	}
	return size
}

func readHead(r *record.Reader) *head {
	return &head{
		Layout: Layout{ID: r.Key(), Partitions: int(r.Number())},
		end:    r.Number(), nextSeq: r.Number(), clock: time.Duration(r.Number()), recorded: r.Number(), forgotten: r.Number(),
		names:   record.List(r, r.Text),
		tallies: record.List(r, func() tally { return tally{int64(r.Number()), record.List(r, r.Number)} }),
	}
}
