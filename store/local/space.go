package local

import (
	"crypto/rand"
	"fmt"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

const (
	// defaultMinFree yields to a tenth of a small disk.
	defaultMinFree = 256 << 20
	maxBallast     = 32 << 20
	ballastChunk   = 64 << 10
)

// space watches the disk's free space. Intake stops at minFree, which leaves
// room to write out what was taken. If someone else takes that room, the ballast
// is given up, so that entries can still be finished and their space reclaimed.
//
// A file system that cannot tell its free space has neither.
type space struct {
	*health
	minFree, ballast int64

	mu         sync.Mutex
	hasBallast bool
	// budget is what may be taken in before the disk is asked again.
	budget int64
	// stuck counts the writes that wait for space.
	stuck   int
	low     string
	changed wake.Broadcast
}

func newSpace(health *health, minFree int64) *space {
	s := &space{health: health}
	if usage, err := s.folder.fs.GetDiskUsage(s.folder.dir); err == nil {
		if minFree == 0 {
			minFree = min(defaultMinFree, int64(usage.TotalBytes/10))
		}
		s.minFree, s.ballast = minFree, max(min(minFree/2, maxBallast)/ballastChunk, 1)*ballastChunk
	}
	info, err := s.folder.fs.Stat(s.folder.path(ballastFile))
	s.hasBallast = err == nil && info.Size() == s.ballast
	return s
}

// segmentSize keeps all that the journal holds within what the ballast frees.
func (s *space) segmentSize() int64 {
	if s.ballast == 0 {
		return maxBallast / 5
	}
	return max(s.ballast/5, 64<<10)
}

// shortage says why intake must wait, if it must, and when to ask again.
func (s *space) shortage() (string, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.low == "" && s.budget <= 0 {
		s.measure()
	}
	if s.low == "" {
		return "", nil
	}
	return s.low, s.changed.Next()
}

func (s *space) spend(bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.budget -= int64(bytes)
}

// measure returns the bytes that are free beyond minFree and the ballast.
func (s *space) measure() (spare int64) {
	low, spare := "", int64(maxBallast)
	if usage, err := s.folder.fs.GetDiskUsage(s.folder.dir); err == nil {
		free := int64(usage.AvailBytes)
		if !s.hasBallast {
			free -= s.ballast
		}
		if spare = free - s.minFree; spare <= 0 {
			low = fmt.Sprintf("the disk is nearly full: %s is free, and min_free is %s", spellSize(max(free, 0)), spellSize(s.minFree))
		}
	}
	if s.stuck > 0 {
		low = "the disk is full"
	}
	switch {
	case low != "" && s.low == "":
		s.logger.Warn("the store takes no messages until its disk has room", "dir", s.folder.dir, "reason", low)
	case low == "" && s.low != "":
		s.logger.Info("the store's disk has room again", "dir", s.folder.dir)
		s.changed.Wake()
	}
	s.low, s.budget = low, min(spare/2, 1<<20)
	return spare
}

// refresh measures the disk, and lays the ballast if it is missing and fits.
func (s *space) refresh() {
	s.mu.Lock()
	lay := s.measure() > 0 && s.low == "" && s.ballast > 0 && !s.hasBallast
	s.mu.Unlock()
	if !lay {
		return
	}
	chunk := make([]byte, ballastChunk)
	_, _ = rand.Read(chunk) // zeros would take no room on a disk that compresses
	path := s.folder.path(ballastFile)
	if err := s.folder.write(path, chunk, int(s.ballast/ballastChunk)); err != nil {
		_ = s.folder.fs.Remove(path) // the next refresh tries again
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.folder.fs.Stat(path) // a write that found no room may have dropped it meanwhile
	s.hasBallast = err == nil
}

// dropBallast reports whether there was one to drop.
func (s *space) dropBallast() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	dropped := s.folder.fs.Remove(s.folder.path(ballastFile)) == nil
	s.hasBallast = false
	s.measure()
	return dropped
}

func (s *space) addStuck(writes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stuck += writes
	s.measure()
}

func (s *space) isStuck() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stuck > 0
}

func spellSize(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
