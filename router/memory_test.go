package router

import (
	"fmt"
	"slices"
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
)

func parkedEntry(n int) *Entry {
	return &Entry{Unit: fmt.Sprintf("unit%05d", n), Parked: true, Position: Position{Seq: uint64(n)}, Message: &message.Message{}}
}

func listLot(tb testing.TB, queue Queue, pageSize int) (units []string) {
	for from := ""; ; {
		page, err := queue.ParkedUnits(from, pageSize)
		if err != nil {
			tb.Fatal(err)
		}
		for _, parked := range page {
			units, from = append(units, parked.Unit), parked.Unit+"\x00"
		}
		if len(page) < pageSize {
			return units
		}
	}
}

func TestTheLotInMemoryIsListedAsItIsNow(t *testing.T) {
	queue := newMemoryLog([]string{"to"}, 10).Queue("to")
	for _, step := range []struct {
		change Change
		want   []string
	}{
		{Change{Parked: []*Entry{parkedEntry(5), parkedEntry(1), parkedEntry(3)}}, []string{"unit00001", "unit00003", "unit00005"}},
		{Change{Finished: []*Entry{parkedEntry(3)}}, []string{"unit00001", "unit00005"}},
		{Change{Parked: []*Entry{parkedEntry(2)}}, []string{"unit00001", "unit00002", "unit00005"}},
	} {
		if err := queue.Apply(&step.change); err != nil {
			t.Fatal(err)
		}
		if got := listLot(t, queue, 2); !slices.Equal(got, step.want) {
			t.Errorf("got %q, want %q", got, step.want)
		}
	}
}

func BenchmarkListingAWindowOfHeldUnits(b *testing.B) {
	queue, change := newMemoryLog([]string{"to"}, 1<<16).Queue("to"), Change{}
	for n := range 1<<16 - 1 {
		change.Parked = append(change.Parked, parkedEntry(n))
	}
	if err := queue.Apply(&change); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		listLot(b, queue, sweepStep)
	}
}
