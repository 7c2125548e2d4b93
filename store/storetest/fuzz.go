package storetest

import (
	"runtime"
	"testing"
)

// Frugal fails if parse allocates out of all proportion to an input of that size,
// as it would if it trusted a count or a length in it.
func Frugal(t testing.TB, size int, parse func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	parse()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > uint64(4<<20+size<<11) {
		t.Fatalf("%d bytes of input took %d of memory", size, used)
	}
}
