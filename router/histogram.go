package router

import (
	"slices"

	"github.com/wasmrouter/wasmrouter/message"
)

// LatencyBounds are the upper bounds of a [Histogram]'s buckets, in milliseconds.
var LatencyBounds = [...]int64{1, 2, 5, 10, 25, 50, 100, 250, 1000, 5000, 30_000, 300_000, 3_600_000}

// Histogram counts durations.
type Histogram struct {
	// Counts has a bucket for each bound and one for the rest. They are not cumulative.
	Counts    [len(LatencyBounds) + 1]uint64 `json:"counts"`
	SumMillis int64                          `json:"sum_ms"`
}

func (h *Histogram) observe(elapsed message.Time) {
	millis := max(int64(elapsed), 0) // the clock may have been set back
	bucket, _ := slices.BinarySearch(LatencyBounds[:], millis)
	h.Counts[bucket]++
	h.SumMillis += millis
}

func (h *Histogram) add(other Histogram) {
	for i, count := range other.Counts {
		h.Counts[i] += count
	}
	h.SumMillis += other.SumMillis
}
