package streamlog

// The stored format. Numbers, texts and lists are spelled as in package record.
//
//	message     index count piece crc32c[4]     a record is count messages in a row
//
//	journal.P   number nonce [ is_snapshot summary head? body ]     number 0 is a fence
//	  summary   seen freed lot_bytes list(name finished parked held in_doubt)
//	  head      id[16] partitions end next_seq clock recorded forgotten list(name)
//	            list(bytes list(count))          in partition zero's journal alone
//	  body      list(span), then the operations of state.go if the list is empty
//	body.P      a part of operations that are too long for one message
//	lot.P       list(name) record.block          a parcel: parked entries of one unit
//	log.P       list(destination first mask) list(seq - previous) record.block
//	log.ids     first clock list(identity[16] seq)
//	ballast     zeros
//
// A span is the stream sequence of a record's first message, and their count.

import (
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"math/bits"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

const (
	// blockEntries is the width of a mask, and blockBytes ends a block or parcel
	// early, since it is read and reclaimed whole.
	blockEntries, blockBytes = 64, 200 << 10
	// recordOverhead stands for what the server stores with a record.
	recordOverhead = 128
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func costOf(content []byte) int64 { return int64(len(content) + recordOverhead) }

// partitionOf is where an entry goes.
func partitionOf(entry *router.Entry, partitions int, unordered bool) int {
	hash := fnv.New64a()
	switch {
	case partitions == 1 || entry.Unit == "" && !unordered:
		return 0
	case entry.Unit == "":
		hash.Write(entry.Key[:])
	default:
		hash.Write([]byte(entry.Unit))
	}
	sum := hash.Sum64()
	return int((sum>>32 ^ sum) % uint64(partitions))
}

// blockLength is how many of the entries the next block or parcel takes.
func blockLength(entries []*router.Entry) (count int) {
	for size := 0; count < min(len(entries), blockEntries) && size < blockBytes; count++ {
		size += entries[count].Size()
	}
	return count
}

type span struct{ first, count uint64 }

func (s span) end() uint64 { return s.first + s.count }

func readSpan(r *record.Reader) span { return span{r.Number(), r.Number()} }

func frame(index, count int, piece []byte) []byte {
	out := append(record.AppendNumbers(make([]byte, 0, len(piece)+12), uint64(index), uint64(count)), piece...)
	return binary.BigEndian.AppendUint32(out, crc32.Checksum(out, castagnoli))
}

func unframe(data []byte) (index, count uint64, piece []byte, err error) {
	end := len(data) - crc32.Size
	if end < 0 || crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return 0, 0, nil, record.ErrMalformed
	}
	r := record.NewReader(data[:end])
	index, count, piece = r.Number(), r.Number(), r.Rest()
	return index, count, piece, r.End()
}

func number(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

func appendNames(out []byte, names []string) []byte {
	out = record.AppendNumbers(out, uint64(len(names)))
	for _, name := range names {
		out = record.AppendText(out, name)
	}
	return out
}

// destinations numbers the names that a head or a parcel lists.
type destinations []string

func (d destinations) nameOf(number uint32) string {
	if int(number) >= len(d) {
		return ""
	}
	return d[number]
}

// with adds the entries' destinations, and returns the number of each.
func (d destinations) with(entries []*router.Entry) (destinations, map[string]uint32) {
	numbers := make(map[string]uint32, len(d))
	for i, name := range d {
		numbers[name] = uint32(i)
	}
	for _, entry := range entries {
		for _, name := range entry.To {
			if _, known := numbers[name]; !known {
				numbers[name], d = uint32(len(d)), append(slices.Clip(d), name)
			}
		}
	}
	return d, numbers
}

// summary is what others need to know of a partition's state.
type summary struct {
	// seen is the end of a head that covers all that the summary counts.
	seen uint64
	// freed is the bytes of all blocks that were ever finished.
	freed, lotBytes int64
	queues          []queueSummary
}

type queueSummary struct {
	name         string
	finished     uint64
	parked, held int
	inDoubt      bool
}

// journalRecord is a commit: what was written with it counts only once it is there.
type journalRecord struct {
	// seq is its place in the stream.
	seq uint64
	// number counts a journal's records from one. A fence has none, and nothing past the nonce.
	number, nonce uint64
	isSnapshot    bool
	summary       summary
	head          *head
	// The operations are in body, or else at bodyAt.
	bodyAt []span
	body   []byte
}

func (j *journalRecord) isFence() bool { return j.number == 0 }

func (j *journalRecord) encode() []byte {
	out := record.AppendNumbers(make([]byte, 0, 256+len(j.body)), j.number, j.nonce)
	if j.isFence() {
		return out
	}
	s := j.summary
	out = record.AppendNumbers(out, number(j.isSnapshot), s.seen, uint64(s.freed), uint64(s.lotBytes), uint64(len(s.queues)))
	for _, q := range s.queues {
		out = record.AppendNumbers(record.AppendText(out, q.name), q.finished, uint64(q.parked), uint64(q.held), number(q.inDoubt))
	}
	if j.head != nil {
		out = j.head.append(out)
	}
	out = record.AppendNumbers(out, uint64(len(j.bodyAt)))
	for _, at := range j.bodyAt {
		out = record.AppendNumbers(out, at.first, at.count)
	}
	return append(out, j.body...)
}

func readJournalRecord(partition int, seq uint64, content []byte) (*journalRecord, error) {
	r := record.NewReader(content)
	j := &journalRecord{seq: seq, number: r.Number(), nonce: r.Number()}
	if j.isFence() {
		return j, r.End()
	}
	j.isSnapshot = r.Number() != 0
	j.summary = summary{r.Number(), int64(r.Number()), int64(r.Number()), record.List(&r, func() queueSummary {
		return queueSummary{r.Text(), r.Number(), int(r.Number()), int(r.Number()), r.Number() != 0}
	})}
	if partition == 0 {
		if j.head = readHead(&r); j.head.Partitions < 1 || j.head.Partitions > MaxPartitions {
			return nil, record.ErrMalformed
		} else if j.head.end == 0 {
			j.head.end = seq
		}
	}
	j.bodyAt, j.body = record.List(&r, func() span { return readSpan(&r) }), r.Rest()
	for i := 1; i < len(j.bodyAt); i++ {
		if j.bodyAt[i].first < j.bodyAt[i-1].end() {
			return nil, record.ErrMalformed
		}
	}
	return j, r.End()
}

// block is some entries of one partition, without their contents.
type block struct {
	at     span
	cost   int64
	shares []share
	seqs   []uint64
}

// share is a destination's entries in a block. A destination's entries in a
// partition have the ordinals 0, 1, 2 and so on, and first is that of the first.
type share struct {
	destination uint32
	first, mask uint64
}

func (s share) ordinals() span { return span{s.first, uint64(bits.OnesCount64(s.mask))} }

func (b *block) encode(entries []*router.Entry, numbers map[string]uint32) []byte {
	out := record.AppendNumbers(make([]byte, 0, 128), uint64(len(b.shares)))
	for _, s := range b.shares {
		out = record.AppendNumbers(out, uint64(s.destination), s.first, s.mask)
	}
	out = record.AppendNumbers(out, uint64(len(b.seqs)))
	previous := uint64(0)
	for _, seq := range b.seqs {
		out, previous = record.AppendNumbers(out, seq-previous), seq
	}
	return record.AppendBlock(out, entries, numbers)
}

// readBlock also returns the entries, still encoded.
func readBlock(found stored) (*block, []byte, error) {
	r, seq := record.NewReader(found.content), uint64(0)
	b := &block{
		at: found.at, cost: costOf(found.content),
		shares: record.List(&r, func() share { return share{uint32(r.Number()), r.Number(), r.Number()} }),
		seqs:   record.List(&r, func() uint64 { seq += r.Number(); return seq }),
	}
	entries, last := r.Rest(), uint64(0)
	for _, seq := range b.seqs {
		if seq <= last {
			return b, nil, record.ErrMalformed
		}
		last = seq
	}
	return b, entries, r.End()
}

// claim is an identity and the Seq of its entry. A Seq of zero withdraws the identity.
type claim struct {
	identity bridge.Key
	seq      uint64
}

func (c claim) append(out []byte) []byte {
	return record.AppendNumbers(append(out, c.identity[:]...), c.seq)
}

func readClaim(r *record.Reader) claim { return claim{r.Key(), r.Number()} }
