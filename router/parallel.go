package router

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// worthSharing is how long work must have taken before other cores are woken
// for the rest. Waking one costs more than most filters do.
const worthSharing = 200 * time.Microsecond

// longestSpread keeps slow work from delaying the results that are ready.
const longestSpread = 50 * time.Millisecond

// spread calls work for 0, 1, 2 and on towards count, on several cores if that
// pays. Each call returns the bytes that it produced, and no call starts once
// they add up to maxBytes or the time is up. The result is how many calls were
// made, which is at least one.
func spread(count, maxBytes int, work func(index int) (bytes int)) int {
	var next, produced atomic.Int64
	step := func() bool {
		if produced.Load() >= int64(maxBytes) {
			return false
		}
		index := int(next.Add(1)) - 1
		if index >= count {
			return false
		}
		produced.Add(int64(work(index)))
		return true
	}
	start := time.Now()
	finish := func() {
		for time.Since(start) < longestSpread && step() {
		}
	}

	for done := 1; step(); done++ {
		// Reading the clock at powers of two keeps it off the cost of a message.
		if done&(done-1) == 0 && time.Since(start) > worthSharing {
			var helpers sync.WaitGroup
			for range min(runtime.GOMAXPROCS(0), count-done) - 1 {
				helpers.Go(finish)
			}
			finish()
			helpers.Wait()
			break
		}
	}
	return min(int(next.Load()), count)
}
