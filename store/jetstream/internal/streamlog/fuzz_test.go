package streamlog

import (
	"bytes"
	"context"
	"math"
	"reflect"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

// offline is a log with no stream, whose destination "a" has been dealt that many entries.
func offline(dealt uint64) (*Log, *queue) {
	l := &Log{stream: &stream{}, state: newState(), alive: context.Background(), kill: func(error) {}}
	l.head = &head{Layout: Layout{Partitions: 1}, names: destinations{"a", "b"}, tallies: []tally{{entries: []uint64{dealt}}}}
	return l, newQueue(l, "a")
}

func everyOperation() (o operations) {
	o.note("note", []byte("noted"))
	o.add(opParcel, 1, 300)
	o.add(opPlaced, 1, 70, 2)
	o.add(opParcel, 2, 300)
	o.borrow(2, []origin{{span{50, 1}, 3}})
	o.add(opFreed, 200, 50, 1)
	o.addNamed(opQueue, "a")
	o.add(opFinished, 0, 3)
	o.add(opFinished, 5, 1)
	o.add(opFrom, 51)
	o.checkpoint([]byte("doubt"))
	o.park("unit", router.Position{Seq: 1}, 1, 0)
	o.park("unit", router.Position{Seq: 2, Part: 1}, 1, 1)
	o.hold("unit", router.Hold{Reason: "refused", Since: time.Unix(1700000000, 5)})
	o.addNamed(opUnpark, "unit", 1, 0)
	return o
}

func FuzzJournalRecord(f *testing.F) {
	l, _ := offline(9)
	must(f, l.state.apply(everyOperation()))
	j := journalRecord{number: 2, nonce: 7, summary: l.state.summarize(l.head), body: everyOperation()}
	f.Add(j.encode(), false)
	j.head, j.bodyAt, j.body = l.head, []span{{7, 2}, {10, 1}}, nil
	f.Add(j.encode(), true)
	j.bodyAt[1].first = 7
	f.Add(j.encode(), true)
	f.Fuzz(func(t *testing.T, content []byte, hasHead bool) {
		var j *journalRecord
		var err error
		partition := int(number(!hasHead))
		if storetest.Frugal(t, len(content), func() { j, err = readJournalRecord(partition, 99, content) }); err != nil {
			return
		}
		again, err := readJournalRecord(partition, 99, j.encode())
		if must(t, err); !bytes.Equal(again.encode(), j.encode()) {
			t.Fatal("the record changed on its way through")
		}
		for i := 1; i < len(j.bodyAt); i++ {
			if j.bodyAt[i].first < j.bodyAt[i-1].end() {
				t.Fatal("a few bytes could have one body read again and again")
			}
		}
		if j.head != nil {
			addBacklogs(nil, j.head, 0, j.summary)
		}
	})
}

// FuzzOperations also holds that a snapshot leads to the state that it was made of.
func FuzzOperations(f *testing.F) {
	f.Add([]byte(everyOperation()))
	for _, more := range []func(*operations){
		func(o *operations) { o.park("unit", router.Position{Seq: 3}, 1, blockEntries) },
		func(o *operations) { o.park("unit", router.Position{Seq: 2, Part: 1}, 1, 1) },
		func(o *operations) { o.add(opParcel, 1, 300) },
		func(o *operations) { o.add(opFinished, 2, 4) },
		func(o *operations) { o.add(opFinished, 9, math.MaxUint64) },
	} {
		o := everyOperation()
		more(&o)
		f.Add([]byte(o))
	}
	var entries []*router.Entry
	for range blockEntries {
		entries = append(entries, storetest.Entry("parked", "a"))
	}
	content := encodeParcel(entries)
	f.Fuzz(func(t *testing.T, body []byte) {
		l, q := offline(0)
		var err error
		if storetest.Frugal(t, len(body), func() { err = l.state.apply(body) }); err != nil {
			return
		}
		restored := newState()
		must(t, restored.apply(l.state.snapshot()))
		for name, want := range l.state.queues {
			got := restored.queue(name)
			if !reflect.DeepEqual(got.finished, want.finished) || !reflect.DeepEqual(got.list("", math.MaxInt), want.list("", math.MaxInt)) {
				t.Fatalf("a snapshot changed the queue %q", name)
			}
		}
		l.state.deletable(l.state.deadBlocks, len(l.state.returned))
		clear(l.state.borrowed) // there is no stream to read them from
		for _, p := range l.state.parcels {
			p.content = content
		}
		for _, unit := range q.list("", math.MaxInt) {
			read, err := q.ReadParked(unit.Unit, router.Position{}, make([]*router.Entry, 0, unit.Entries), math.MaxInt)
			if must(t, err); len(read) != unit.Entries {
				t.Fatalf("read %d of %d entries", len(read), unit.Entries)
			}
		}
	})
}

// FuzzBlock has the entries uncompressed, since few changes to compressed ones would reach the decoder.
func FuzzBlock(f *testing.F) {
	entries, numbers := storetest.Samples("a", "b")[1:4], map[string]uint32{"a": 0, "b": 1}
	for i, entry := range entries {
		entry.Position.Seq = uint64(i + 1)
	}
	compressed := record.AppendBlock(nil, entries, numbers)
	plain, err := s2.Decode(nil, compressed)
	must(f, err)
	f.Add(bytes.TrimSuffix((&tally{entries: []uint64{0, 0}}).newBlock(entries, numbers).encode(entries, numbers), compressed), plain)
	f.Fuzz(func(t *testing.T, front, plain []byte) {
		content := append(bytes.Clone(front), s2.Encode(nil, plain)...)
		if _, rest, err := readBlock(stored{content: content}); err == nil && len(rest) != len(content)-len(front) {
			return // the entries would begin with a length that the fuzzer chose
		}
		l, q := offline(blockEntries)
		storetest.Frugal(t, len(front)+len(plain), func() { _ = q.consider(l.head, blockEntries, stored{span{7, 1}, content}) })
		read, err := q.Read(make([]*router.Entry, 0, blockEntries), math.MaxInt)
		must(t, err)
		must(t, q.Apply(&router.Change{Finished: read}))
	})
}
