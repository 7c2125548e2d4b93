package streamlog

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

// The fixture has two blocks for "south", which has finished the first entry of each and parked
// the second with no room for a copy. The first loan is in a snapshot, and the other comes after it.
const loanFixture = "testdata/format1-loans.json.gz"

// lentBlock is as it was appended. Its bodies do not compress.
func lentBlock(block int) (entries []*router.Entry) {
	for i := range 2 {
		seq := 2*block + i + 1
		entry := storetest.Entry(fmt.Sprint(seq), "south")
		entry.Position.Seq, entry.Message.Body = uint64(seq), make([]byte, i*8<<10+1)
		_, _ = rand.NewChaCha8([32]byte{byte(seq)}).Read(entry.Message.Body) // never fails
		entries = append(entries, entry)
	}
	return entries
}

func TestWriteLoanFixture(t *testing.T) {
	if !*writeFixture {
		t.Skip("needs -write-fixture")
	}
	s, _, _ := fixtureSite(t)
	l := s.open(storetest.Spec("south"), Hold{})
	queue := l.Queue("south")
	for block := range 2 {
		storetest.Append(t, l, lentBlock(block)...)
		entries := storetest.ReadAll(t, queue)
		change := router.Change{Finished: entries[:1:1], Sync: true}
		storetest.Park(&change, entries[1]).Unit = "held"
		limitStream(t, l, 4<<10)
		must(t, queue.Apply(&change))
		must(t, l.sweep())
		limitStream(t, l, 1<<30)
		if block == 0 {
			forceSnapshot(t, queue)
		}
	}
	if must(t, l.Close()); len(l.state.borrowed) != 2 || l.written.journalFrom == 0 {
		t.Fatal("a loan or the snapshot is missing")
	}
	saveFixture(t, l, loanFixture)
}

func TestStoredLoansOpenWhole(t *testing.T) {
	s, _, stream := fixtureSite(t)
	restoreFixture(t, stream.js, loanFixture)
	l := s.open(storetest.Spec("south"), Hold{})
	queue := l.Queue("south")
	storetest.Expect(t, queue)
	finish(t, queue)
	must(t, l.sweep())

	want := []*router.Entry{lentBlock(0)[1], lentBlock(1)[1]}
	for _, entry := range want {
		entry.Unit, entry.Parked = "held", true
	}
	storetest.Equal(t, readParked(t, queue, "held"), want)
	finish(t, queue, want...)
	awaitNoBlocks(t, l)
}
