package soak

import (
	"reflect"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func TestTallyCountsEachKindOfMistake(t *testing.T) {
	nth := func(n int, copy string) arrival { return arrival{order: nthOrder("f", n, redacted), copy: copy} }
	edited := func(edit func(*arrival)) arrival {
		a := nth(0, "a")
		edit(&a)
		return a
	}
	for name, c := range map[string]struct {
		sent     int
		arrivals []arrival
		want     Counts
	}{
		"units side by side":  {2, []arrival{nth(1, "a"), nth(0, "b")}, Counts{Arrived: 2}},
		"a gap":               {2, []arrival{nth(1, "a")}, Counts{Arrived: 1, Lost: 1}},
		"a unit out of order": {1, []arrival{nth(Units, "a"), nth(0, "b")}, Counts{Arrived: 2, Reordered: 1}},
		"a second copy":       {1, []arrival{nth(0, "a"), nth(0, "b")}, Counts{Arrived: 1, Repeated: 1}},
		"unnamed copies":      {1, []arrival{nth(0, ""), nth(0, "")}, Counts{Arrived: 1, Repeated: 1}},
		"a redelivery":        {1, []arrival{nth(0, "a"), nth(0, "a")}, Counts{Arrived: 1}},
		"a card that shows":   {1, []arrival{{order: nthOrder("f", 0, cardNumber)}}, Counts{Arrived: 1, Changed: 1}},
		"another note":        {1, []arrival{edited(func(a *arrival) { a.note = "" })}, Counts{Arrived: 1, Changed: 1}},
		"another flow's":      {1, []arrival{edited(func(a *arrival) { a.id = "g-0" })}, Counts{Lost: 1, Changed: 1}},
		"a false encoding":    {1, []arrival{edited(func(a *arrival) { a.encoding = "gzip" })}, Counts{Arrived: 1, Compressed: 1, Changed: 1}},
		"a true encoding": {1, []arrival{edited(func(a *arrival) { a.encoding, a.body = "zstd", zstd.EncodeTo(nil, a.body) })},
			Counts{Arrived: 1, Compressed: 1}},
	} {
		tally := newTally("f")
		for _, a := range c.arrivals {
			tally.record(a)
		}
		if tally.HasAll(c.sent) != (c.want.Lost == 0) {
			t.Errorf("%s: HasAll is wrong", name)
		}
		got := tally.Counts(c.sent)
		if got.LongestSilence, got.Examples = 0, nil; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
