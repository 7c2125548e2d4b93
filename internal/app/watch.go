package app

import (
	"os"
	"slices"
	"time"
)

// pollInterval is how often the config's files are looked at. Polling follows
// links, and so sees a Kubernetes ConfigMap swap as it sees an edit.
const pollInterval = 500 * time.Millisecond

// watch tells when a config's files have changed and come to rest, so that a
// file is not read while it is half written.
type watch struct {
	files []string
	// loaded is how the files were when they were read, and last how they were at the last poll.
	loaded, last []os.FileInfo
}

// reset starts from files that were read since began.
func (w *watch) reset(files []string, began time.Time) {
	w.files = files
	w.loaded = w.look()
	w.last = slices.Clone(w.loaded)
	for i, file := range w.loaded {
		// It may have been written after it was read. Timestamps are coarser than the clock.
		if file != nil && file.ModTime().After(began.Add(-20*time.Millisecond)) && !file.ModTime().After(time.Now()) {
			w.loaded[i] = nil
		}
	}
}

func (w *watch) hasChanged() bool {
	before := w.last
	w.last = w.look()
	return slices.EqualFunc(w.last, before, sameState) && !slices.EqualFunc(w.last, w.loaded, sameState)
}

// look has nil for a file that is missing.
func (w *watch) look() []os.FileInfo {
	states := make([]os.FileInfo, len(w.files))
	for i, name := range w.files {
		if state, err := os.Stat(name); err == nil {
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
