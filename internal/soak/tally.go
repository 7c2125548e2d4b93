package soak

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"sync"
	"time"
)

// Counts are what became of a flow's orders at one destination.
type Counts struct {
	Arrived, Compressed                int
	Lost, Repeated, Reordered, Changed int
	// LongestSilence is the most time that passed with no new order.
	LongestSilence time.Duration
	// Examples describe the first few mistakes.
	Examples []string
}

// Tally checks what arrives at one destination.
type Tally struct {
	flow string

	mu     sync.Mutex
	counts Counts
	// copies has a hash of the first copy's name for each order that has arrived.
	copies map[int]uint64
	// firstMissing is the number before which all have arrived.
	firstMissing int
	lastNew      time.Time
}

var copySeed = maphash.MakeSeed()

func newTally(flow string) *Tally {
	return &Tally{flow: flow, copies: map[int]uint64{}, lastNew: time.Now()}
}

func (t *Tally) record(a arrival) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, known := a.number(t.flow)
	if !known {
		t.mistake(&t.counts.Changed, "an order has the ID %q", a.id)
		return
	}
	if difference := a.differenceFrom(nthOrder(t.flow, n, redacted)); difference != "" {
		t.mistake(&t.counts.Changed, "%s: %s", a.id, difference)
	}
	thisCopy := maphash.String(copySeed, a.copy)
	if firstCopy, seen := t.copies[n]; seen {
		if a.copy == "" || thisCopy != firstCopy {
			t.counts.Repeated++
		}
		return
	}
	if n >= Units && !t.has(n-Units) {
		t.mistake(&t.counts.Reordered, "%s came before %d", a.id, n-Units)
	}
	t.copies[n] = thisCopy
	t.counts.Arrived++
	if a.encoding != "" {
		t.counts.Compressed++
	}
	t.counts.LongestSilence, t.lastNew = max(t.counts.LongestSilence, time.Since(t.lastNew)), time.Now()
}

func (t *Tally) mistake(count *int, format string, args ...any) {
	*count++
	if len(t.counts.Examples) < 5 {
		t.counts.Examples = append(t.counts.Examples, time.Now().Format(time.TimeOnly)+" "+fmt.Sprintf(format, args...))
	}
}

// HasAll reports whether the first sent orders have all arrived.
func (t *Tally) HasAll(sent int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.has(t.firstMissing) {
		t.firstMissing++
	}
	return t.firstMissing >= sent
}

func (t *Tally) has(n int) bool {
	_, arrived := t.copies[n]
	return arrived
}

// Counts takes each of the first sent orders for lost that has yet to arrive.
func (t *Tally) Counts(sent int) Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := t.counts
	for n := range sent {
		if !t.has(n) {
			counts.Lost++
		}
	}
	return counts
}

func (a arrival) differenceFrom(want order) string {
	body, err := a.plainBody()
	if err != nil {
		return err.Error()
	}
	if !bytes.Equal(body, want.body) {
		return fmt.Sprintf("the body is %.100q", body)
	}
	got := [...]string{a.correlationID, a.contentType, a.customer, a.note}
	if wanted := [...]string{want.correlationID, want.contentType, want.customer, want.note}; got != wanted {
		return fmt.Sprintf("the headers are %q, not %q", got, wanted)
	}
	return ""
}
