//go:build unix

package e2e

import (
	"regexp"
	"slices"
	"strconv"
	"time"
)

// usage is what a router's process has of the things that could leak.
type usage struct{ residentMiB, heapMiB, goroutines, files int }

// usage asks the routers that are never killed.
func (w *soakWorld) usage() map[string]usage {
	usages := map[string]usage{}
	for _, r := range w.routers {
		if !r.immortal {
			continue
		}
		metrics := r.scrape()
		read := func(name string) int {
			value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (\S+)`).FindStringSubmatch(metrics)[1], 64)
			must(w.t, err)
			return int(value)
		}
		usages[r.name] = usage{
			residentMiB: read("process_resident_memory_bytes") >> 20, heapMiB: read("go_memstats_next_gc_bytes") >> 20,
			goroutines: read("go_goroutines"), files: read("process_open_fds"),
		}
	}
	return usages
}

// Pools of connections, instances and open tables settle a little above or below where they began,
// and a replica has about ten goroutines more for each source that it comes to read.
const (
	spareGoroutines = 40
	spareFiles      = 25
)

// longEnoughForMemory is the least that shows a trend in memory, past the filling of the store's caches.
const longEnoughForMemory = 30 * time.Minute

// expectNoLeak compares the routers at rest with what they were before the faults, and their
// memory in the last sixth of the run with that in the second.
func (w *soakWorld) expectNoLeak(before map[string]usage, samples []map[string]usage) {
	for name, was := range before {
		var sixths []usage
		for sixth := range slices.Chunk(samples, max((len(samples)+5)/6, 1)) {
			sixths = append(sixths, medianUsage(sixth, name))
		}
		w.t.Logf("%s: %+v at first, then by sixths %v", name, was, sixths)
		if last := len(sixths) - 1; *soakFor >= longEnoughForMemory && sixths[last].residentMiB > sixths[1].residentMiB*5/4 {
			w.t.Errorf("the memory of %s grew by over a quarter", name)
		}
		var is usage
		defer func() { w.t.Logf("%s: %+v at last", name, is) }()
		eventually(w.t, name+" has about the goroutines and files that it began with", func() bool {
			is = w.usage()[name]
			return is.goroutines <= was.goroutines+spareGoroutines && is.files <= was.files+spareFiles
		})
	}
}

func medianUsage(samples []map[string]usage, name string) usage {
	median := func(of func(usage) int) int {
		var values []int
		for _, sample := range samples {
			values = append(values, of(sample[name]))
		}
		slices.Sort(values)
		return values[len(values)/2]
	}
	return usage{
		residentMiB: median(func(u usage) int { return u.residentMiB }), heapMiB: median(func(u usage) int { return u.heapMiB }),
		goroutines: median(func(u usage) int { return u.goroutines }), files: median(func(u usage) int { return u.files }),
	}
}
