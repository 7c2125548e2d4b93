package local

import (
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/wasmrouter/wasmrouter/router"
)

// location is where a frame was found.
type location struct {
	path       string
	start, end int
}

// fromFiles exports what can be found with no index: every sound frame in the
// store's files. It cannot tell which entries were finished.
func (x *exporter) fromFiles() {
	x.search()
	load := func(route *routeRecord, key []byte, mask uint64) ([]*router.Entry, error) {
		entries, err := x.readFound(key, mask, route)
		return slices.DeleteFunc(entries, func(entry *router.Entry) bool {
			return entry == nil || x.Destination != "" && !slices.Contains(entry.To, x.Destination)
		}), err
	}

	batches, parked, logs := map[logID][]string{}, map[logID][]string{}, map[logID]bool{}
	for _, key := range slices.Sorted(maps.Keys(x.found)) {
		log := logOf([]byte(key))
		if logs[log] = true; key[0] == kindBatch {
			batches[log] = append(batches[log], key)
		} else {
			parked[log] = append(parked[log], key)
		}
	}
	for _, log := range slices.Sorted(maps.Keys(logs)) {
		route := x.route(log)
		if route.name == "" && x.Selection != (Selection{}) {
			x.report(errors.New("the names of a route are lost; export without --route and --to to get its messages"))
		}
		if x.Route != "" && x.Route != route.name {
			continue
		}
		merge := x.newMerge(route, parked[log], func(key []byte, mask uint64) ([]*router.Entry, error) { return load(route, key, mask) })
		for _, key := range batches[log] {
			if x.stopped == nil {
				merge.batch([]byte(key), math.MaxUint64)
			}
		}
		merge.end()
	}
}

// search finds the batches and parked entries by key, and adds the routes that it meets.
func (x *exporter) search() {
	if x.found != nil {
		return
	}
	paths, err := x.folder.files()
	if err != nil {
		x.report(err)
	}
	x.found = map[string]location{}
	var routes []*routeRecord
	for _, path := range paths {
		data, err := x.folder.read(path)
		if err != nil {
			x.report(err)
		}
		for value := range frames(data, valueMagic) {
			switch key := value.key; {
			case holdsEntries(key):
				x.found[string(key)] = location{path: path, start: value.start, end: value.end}
			case isRouteKey(key):
				if route, err := parseRoute(data[value.start:value.end]); err == nil {
					routes = append(routes, route)
				}
			}
		}
	}
	slices.Reverse(routes) // the newest first
	x.routes = append(x.routes, routes...)
}

// readFound is [readEntries] with no index.
func (x *exporter) readFound(key []byte, mask uint64, route *routeRecord) ([]*router.Entry, error) {
	x.search()
	at, found := x.found[string(key)]
	if !found {
		return nil, errMissing
	}
	file, err := x.folder.fs.Open(at.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	value := make([]byte, at.end-at.start)
	if _, err := file.ReadAt(value, int64(at.start)); err != nil {
		return nil, err
	}
	return parseEntries(value, mask, route)
}
