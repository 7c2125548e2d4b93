package app

import (
	"fmt"
	"os"
	"slices"
	"time"
)

// pollInterval is how often the config's files are looked at. Polling follows
// links, and so sees a Kubernetes ConfigMap swap as it sees an edit.
const pollInterval = 500 * time.Millisecond

// longRest is how long the files must stay as they are before a route that they lack is
// taken to be removed. A file that is cut off between two blocks is a valid config.
const longRest = 5 * time.Second

// watch tells when a config's files have changed and come to rest, so that a
// file is not read while it is half written.
type watch struct {
	files []string
	// loaded is how the files were when they were read, and last how they were at the last poll.
	loaded, last []os.FileInfo
	changedAt    time.Time
	// postponed asks for another reading once the files have had a long rest.
	postponed bool
	// hadContent has the files that were not empty for the config in force.
	hadContent map[string]bool
}

// reset starts from files that were read since began.
func (w *watch) reset(files []string, began time.Time) {
	w.files, w.postponed = files, false
	w.loaded = w.look()
	w.last = slices.Clone(w.loaded)
	for i, file := range w.loaded {
		// It may have been written after it was read. Timestamps are coarser than the clock.
		if file != nil && file.ModTime().After(began.Add(-20*time.Millisecond)) && !file.ModTime().After(time.Now()) {
			w.loaded[i], w.changedAt = nil, time.Now()
		}
	}
}

func (w *watch) hasChanged() bool {
	before := w.last
	w.last = w.look()
	if !slices.EqualFunc(w.last, before, sameState) {
		w.changedAt = time.Now()
		return false
	}
	return !slices.EqualFunc(w.last, w.loaded, sameState) || w.postponed && w.hasRestedLong()
}

func (w *watch) hasRestedLong() bool { return time.Since(w.changedAt) >= longRest }

// accept notes that the files, as they were last read, make the config in force.
func (w *watch) accept() {
	w.hadContent = map[string]bool{}
	for i, state := range w.last {
		w.hadContent[w.files[i]] = state != nil && state.Size() > 0
	}
}

// checkEmptied finds a file such as `generate > file` leaves while it works, or when it has failed.
func (w *watch) checkEmptied() error {
	for i, state := range w.last {
		if state != nil && state.Size() == 0 && w.hadContent[w.files[i]] {
			return fmt.Errorf("%s has become empty, and may be half written; if you mean that, send SIGHUP or restart", w.files[i])
		}
	}
	return nil
}

// look has nil for a file that is missing, and for a pipe, which cannot be read twice.
func (w *watch) look() []os.FileInfo {
	states := make([]os.FileInfo, len(w.files))
	for i, name := range w.files {
		if state, err := os.Stat(name); err == nil && (state.Mode().IsRegular() || state.IsDir()) {
			states[i] = state
		}
	}
	return states
}

func sameState(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
