package local

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Summary describes a stopped store.
type Summary struct {
	Format int
	// DiskBytes is the size of its files, without the ballast.
	DiskBytes int64
	Routes    []RouteSummary
}

// RouteSummary describes a route's log.
type RouteSummary struct {
	Name string
	// Bytes is what counts against its quota.
	Bytes        int64
	Destinations []Backlog
}

// Inspect is [Store.Backlogs] for a stopped store, which it does not change. It
// fails with [ErrNoStore], [ErrInUse] or [ErrDamaged] where those apply.
func Inspect(dir string) ([]Backlog, error) {
	summary, err := Summarize(Options{Dir: dir})
	return backlogsOf(summary.Routes), err
}

// Summarize is like [Inspect], with sizes and with the destinations that are empty.
func Summarize(options Options) (summary Summary, err error) {
	f := folderOf(options)
	defer func() { err = f.explain(err) }()
	lock, _, err := f.claim(false)
	if err != nil {
		return summary, err
	}
	defer lock.Close()
	im, err := readSoundImage(f)
	if err != nil {
		return summary, err
	}
	defer im.db.Close()

	contents, err := im.contents()
	if err == nil {
		summary.Routes, err = summarize(contents)
	}
	if err != nil {
		return Summary{}, f.damaged(err)
	}
	summary.Format = Format
	paths, err := f.files()
	for _, path := range paths {
		info, statErr := f.fs.Stat(path)
		if statErr != nil {
			return Summary{}, statErr
		}
		summary.DiskBytes += info.Size()
	}
	return summary, err
}

func summarize(from pebble.Reader) ([]RouteSummary, error) {
	routes, err := readRoutes(from)
	if err != nil {
		return nil, err
	}
	var summaries []RouteSummary
	for _, route := range routes {
		head, headErr := readHead(from, route.log)
		backlogs, err := route.backlogs(from)
		if err := errors.Join(headErr, err); err != nil {
			return nil, err
		}
		summaries = append(summaries, RouteSummary{Name: route.name, Bytes: head.bytes, Destinations: backlogs})
	}
	return summaries, nil
}

func backlogsOf(routes []RouteSummary) (backlogs []Backlog) {
	for _, route := range routes {
		backlogs = append(backlogs, route.Destinations...)
	}
	return slices.DeleteFunc(backlogs, Backlog.isEmpty)
}
