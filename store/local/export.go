package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// Selection picks destinations by name. An empty name picks all.
type Selection struct{ Route, Destination string }

// Exporting says what to export, and where to.
type Exporting struct {
	Selection
	// Write gets each unfinished message once, route by route and in order.
	Write func(*message.Message) error
	// Secure, if set, is called after the last message. Once it has succeeded,
	// the messages are removed from the store.
	Secure func() error
}

// Export reads a stopped store's messages. From a damaged store it writes what it
// can, removes nothing, and fails with [ErrDamaged] and a list of what it met.
func Export(ctx context.Context, options Options, job Exporting) (err error) {
	f := folderOf(options)
	lock, _, err := f.claim(false)
	if err != nil {
		return f.explain(err)
	}
	defer lock.Close()

	x := &exporter{Exporting: job, ctx: ctx, folder: f, reached: map[logID]router.Position{}, keys: map[bridge.Key]bool{}}
	if err := x.fromIndex(); err != nil && x.stopped == nil {
		x.report(fmt.Errorf("its index cannot be read (%w), so the files were searched: the output may lack messages, and may have some that were delivered", err))
		x.fromFiles()
	}
	if x.problems > maxProblemsListed {
		x.listed = append(x.listed, fmt.Errorf("and %d more", x.problems-maxProblemsListed))
	}
	switch {
	case x.problems > 0:
		return f.explain(errors.Join(fmt.Errorf("%w, and nothing was removed:\n%w", ErrDamaged, errors.Join(x.listed...)), x.stopped))
	case x.stopped != nil || job.Secure == nil:
		return x.stopped
	}
	if err := job.Secure(); err != nil {
		return err
	}
	return mend(options, func(s *Store) error { return s.remove(job.Selection) })
}

const maxProblemsListed = 20

type exporter struct {
	Exporting
	ctx    context.Context
	folder folder
	routes []*routeRecord
	// found is nil until damage calls for a search of the files.
	found   map[string]location
	rescued bool
	// reached is each log's last position written, and keys the entries written at
	// the newest: destinations may have the same entry in the log and in their lots.
	reached map[logID]router.Position
	keys    map[bridge.Key]bool

	problems int
	listed   []error
	// stopped is an error that is not the store's.
	stopped error
}

func (x *exporter) report(problem error) {
	if x.problems++; x.problems <= maxProblemsListed {
		x.listed = append(x.listed, problem)
	}
}

func (s Selection) picks(route *routeRecord, queue uint32) bool {
	return (s.Route == "" || s.Route == route.name) && (s.Destination == "" || int(queue) == route.find(s.Destination))
}

// check fails for a name that the store does not know.
func (s Selection) check(routes []*routeRecord) error {
	var known []string
	for _, route := range routes {
		for number, queue := range route.queues {
			if queue.retired {
				continue
			}
			if s.picks(route, uint32(number)) {
				return nil
			}
			known = append(known, fmt.Sprintf("\n  --route %q --to %q", route.name, queue.name))
		}
	}
	if s == (Selection{}) {
		return nil
	}
	return fmt.Errorf("the store has no such route or destination. It has:%s", cmp.Or(strings.Join(known, ""), " none"))
}

// route makes do with a nameless route where damage has taken the record.
func (x *exporter) route(log logID) *routeRecord {
	if i := slices.IndexFunc(x.routes, func(route *routeRecord) bool { return route.log == log }); i >= 0 {
		return x.routes[i]
	}
	return &routeRecord{log: log}
}

func (x *exporter) fromIndex() error {
	im, err := readImage(x.folder)
	if err != nil {
		return err
	}
	defer im.db.Close()
	if im.outdated {
		return im.gaps
	} else if im.gaps != nil {
		x.report(im.gaps)
	}
	contents, err := im.contents()
	if err != nil {
		return err
	}
	if x.routes, err = readRoutes(contents); err != nil {
		return err
	}
	if unknown := x.check(x.routes); unknown != nil {
		if im.gaps == nil {
			x.stopped = unknown
		}
		return unknown
	}
	queues := map[logID][]queueID{}
	err = scanPrefix(contents, []byte{kindDepth}, func(it *pebble.Iterator) error {
		if id := queueOf(it.Key()); x.picks(x.route(id.log), id.number) {
			queues[id.log] = append(queues[id.log], id)
		}
		return nil
	})
	for _, log := range slices.Sorted(maps.Keys(queues)) {
		if err == nil {
			err = x.indexedLog(contents, x.route(log), queues[log])
		}
	}
	return err
}

func (x *exporter) indexedLog(from pebble.Reader, route *routeRecord, queues []queueID) error {
	var parked []string
	for _, id := range queues {
		if err := scanPrefix(from, id.key(kindLot), func(it *pebble.Iterator) error {
			parked = append(parked, string(it.Key()))
			return nil
		}); err != nil {
			return err
		}
	}
	merge := x.newMerge(route, parked, func(key []byte, mask uint64) ([]*router.Entry, error) {
		entries, err := readEntries(from, key, mask, route)
		if err == nil {
			return entries, nil
		}
		if entries, searchErr := x.readFound(key, mask, route); searchErr == nil {
			if !x.rescued {
				x.report(fmt.Errorf("some messages were saved only by searching the files: %w", err))
			}
			x.rescued = true
			return entries, nil
		}
		return nil, err
	})
	err := scanPrefix(from, route.log.key(kindBatch), func(it *pebble.Iterator) error {
		var mask uint64
		for _, id := range queues {
			if err := parse(from, id.pendingKey(batchOf(it.Key())), func(r *record.Reader) { mask |= r.Number(); r.Rest() }); err != nil {
				return err
			}
		}
		if mask != 0 {
			merge.batch(it.Key(), mask)
		}
		return x.stopped
	})
	if err == nil {
		merge.end()
	}
	return err
}

// merge writes a log's batches, given in order, with its parked entries in their places.
type merge struct {
	*exporter
	route  *routeRecord
	parked []string // keys
	load   func(key []byte, mask uint64) ([]*router.Entry, error)
}

func (x *exporter) newMerge(route *routeRecord, parked []string, load func([]byte, uint64) ([]*router.Entry, error)) *merge {
	slices.SortStableFunc(parked, func(a, b string) int { return cmp.Compare(a[len(a)-positionSize:], b[len(b)-positionSize:]) })
	clear(x.keys)
	return &merge{exporter: x, route: route, parked: parked, load: load}
}

func (m *merge) batch(key []byte, mask uint64) {
	for _, entry := range m.read(key, mask) {
		m.parkedBefore(entry.Position)
		m.write(entry)
	}
}

func (m *merge) end() { m.parkedBefore(router.Position{Seq: math.MaxUint64}) }

func (m *merge) parkedBefore(limit router.Position) {
	for ; len(m.parked) > 0 && m.stopped == nil && positionOf([]byte(m.parked[0])).Compare(limit) < 0; m.parked = m.parked[1:] {
		for _, entry := range m.read([]byte(m.parked[0]), 1) {
			m.write(entry)
		}
	}
}

func (m *merge) read(key []byte, mask uint64) []*router.Entry {
	entries, err := m.load(key, mask)
	if err != nil {
		m.report(fmt.Errorf("%s of route %q cannot be read: %w", Backlog{Depth: router.Depth{Entries: bits.OnesCount64(mask)}}.summary(), m.route.name, err))
	}
	return slices.DeleteFunc(entries, func(entry *router.Entry) bool { return entry == nil })
}

func (m *merge) write(entry *router.Entry) {
	switch order := entry.Position.Compare(m.reached[m.route.log]); {
	case m.stopped != nil || order < 0 || order == 0 && (len(m.keys) == 0 || m.keys[entry.Key] && entry.Position.Part == 0): // parts may differ by destination
		return
	case order > 0:
		clear(m.keys)
	}
	m.reached[m.route.log], m.keys[entry.Key] = entry.Position, true
	m.stopped = cmp.Or(m.ctx.Err(), m.Write(entry.Message))
}
