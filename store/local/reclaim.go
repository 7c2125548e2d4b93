package local

import (
	"bytes"
	"sync"
	"time"
)

const (
	watchInterval = time.Second
	// A span is compacted at busyGarbage while it grows, at idleGarbage once it has
	// stopped, and at any size on a disk that is short of space.
	busyGarbage, idleGarbage = 64 << 20, 256 << 10
)

// garbageSpan is a range of keys in which so many bytes were deleted.
type garbageSpan struct {
	lower, upper []byte
	bytes        int64
	growing      bool
}

func (g *garbageSpan) cover(lower, upper []byte, size int64) {
	if g.lower == nil || bytes.Compare(lower, g.lower) < 0 {
		g.lower = lower
	}
	if bytes.Compare(upper, g.upper) > 0 {
		g.upper = upper
	}
	g.bytes, g.growing = g.bytes+size, true
}

// garbage knows where space can be reclaimed. Pebble does not: to it a deletion is
// a few bytes, and it would not compact a store that has gone quiet.
type garbage struct {
	mu    sync.Mutex
	spans map[string]*garbageSpan // by kind and log
}

func (g *garbage) add(lower, upper []byte, size int64) {
	if size == 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.spans == nil {
		g.spans = map[string]*garbageSpan{}
	}
	name := lower[:min(len(lower), logKeySize)]
	span := g.spans[string(name)]
	if span == nil {
		span = &garbageSpan{}
		g.spans[string(name)] = span
	}
	span.cover(lower, upper, size)
}

func (g *garbage) takeDue(all bool) (due []*garbageSpan) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for name, span := range g.spans {
		if all || span.bytes >= busyGarbage || !span.growing && span.bytes >= idleGarbage {
			due = append(due, span)
			delete(g.spans, name)
		} else {
			span.growing = false
		}
	}
	return due
}

// every calls do at an interval for as long as the store works.
func (s *Store) every(interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-s.alive.Done():
			return
		}
	}
}

func (s *Store) watchDisk() {
	var witnessed uint64
	s.every(watchInterval, func() {
		s.space.refresh()
		if last := s.journal.lastSynced.Load(); last != witnessed {
			witnessed, _ = last, s.journal.witness.SyncData() // one that is behind only finds less
		}
	})
}

func (s *Store) trimJournal() {
	for s.await(s.alive, s.journal.sealed) == nil {
		_ = s.check(s.journal.trim())
	}
}

func (s *Store) reclaimGarbage() {
	// What was left when the store last stopped is not known, and is looked for only in need.
	for _, kind := range []byte{kindBatch, kindLot} {
		s.garbage.add([]byte{kind}, []byte{kind + 1}, 1)
	}
	s.every(watchInterval, func() {
		shortage, _ := s.space.shortage()
		_ = s.check(s.reclaim(shortage != ""))
	})
}

func (s *Store) reclaim(all bool) error {
	for _, span := range s.garbage.takeDue(all) {
		if span.growing && !all {
			// Most of what a queue that keeps up has finished never left the memtable.
			size, err := s.db.EstimateDiskUsage(span.lower, span.upper)
			if err != nil {
				return err
			}
			if size < busyGarbage/2 {
				s.garbage.add(span.lower, span.upper, max(int64(size), idleGarbage))
				continue
			}
		}
		s.journal.seal()
		if err := s.db.Compact(s.alive, span.lower, span.upper, false); err != nil {
			return err
		}
	}
	return nil
}
