package local

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// routeRecord ties names to the numbers that keys and entries use.
type routeRecord struct {
	name   string
	log    logID
	queues []queueRecord // by number
}

type queueRecord struct {
	name string
	// retired is a destination that was removed. Entries of others may still name it.
	retired bool
}

func (r *routeRecord) queueID(number int) queueID { return queueID{log: r.log, number: uint32(number)} }

// find returns the number of a destination that is not retired, or -1.
func (r *routeRecord) find(destination string) int {
	return slices.Index(r.queues, queueRecord{name: destination})
}

func (r *routeRecord) nameOf(number uint32) string {
	if int(number) >= len(r.queues) {
		return ""
	}
	return r.queues[number].name
}

func (r *routeRecord) put(e edit) {
	key := routeKey(r.name)
	e.set(key, appendFrame(nil, valueMagic, key, func(out []byte) []byte {
		out = record.AppendNumbers(out, uint64(r.log))
		for _, queue := range r.queues {
			retired := uint64(0)
			if queue.retired {
				retired = 1
			}
			out = record.AppendNumbers(record.AppendText(out, queue.name), retired)
		}
		return out
	}))
}

func (r *routeRecord) retire(e edit, number int) {
	r.queues[number].retired = true
	e.delete(r.queueID(number).key(kindDepth))
	e.delete(r.queueID(number).key(kindCheckpoint))
}

func parseRoute(value []byte) (*routeRecord, error) {
	found, err := readFrame(value, valueMagic)
	if err != nil || !isRouteKey(found.key) {
		return nil, record.ErrMalformed
	}
	r := record.NewReader(found.content)
	route := &routeRecord{name: string(found.key[1:]), log: logID(r.Number())}
	for r.More() {
		route.queues = append(route.queues, queueRecord{name: r.Text(), retired: r.Number() != 0})
	}
	return route, r.End()
}

// readRoute returns nil for a route that the store does not know.
func readRoute(from pebble.Reader, name string) (route *routeRecord, err error) {
	_, err = view(from, routeKey(name), func(value []byte) (err error) {
		route, err = parseRoute(value)
		return err
	})
	return route, err
}

func readRoutes(from pebble.Reader) (routes []*routeRecord, err error) {
	err = scanPrefix(from, []byte{kindRoute}, func(it *pebble.Iterator) error {
		route, err := parseRoute(it.Value())
		if err == nil {
			routes = append(routes, route)
		}
		return err
	})
	return routes, err
}

// head is a log's running totals.
type head struct {
	nextBatch uint64
	bytes     int64
}

func readHead(from pebble.Reader, id logID) (h head, err error) {
	err = parse(from, id.key(kindHead), func(r *record.Reader) { h = head{nextBatch: r.Number(), bytes: int64(r.Number())} })
	return h, err
}

func (h head) put(e edit, id logID) { e.setNumbers(id.key(kindHead), h.nextBatch, uint64(h.bytes)) }

func readDepth(from pebble.Reader, id queueID) (depth router.Depth, err error) {
	err = parse(from, id.key(kindDepth), func(r *record.Reader) {
		depth = router.Depth{Entries: int(r.Number()), Parked: int(r.Number()), HeldUnits: int(r.Number())}
	})
	return depth, err
}

func putDepth(e edit, id queueID, depth router.Depth) {
	e.setNumbers(id.key(kindDepth), uint64(depth.Entries), uint64(depth.Parked), uint64(depth.HeldUnits))
}

// Backlog is what a destination has yet to finish.
type Backlog struct {
	Route, Destination string
	router.Depth
	// InDoubt says that its checkpoint is not empty.
	InDoubt bool
}

func (b Backlog) isEmpty() bool { return b.Entries == 0 && !b.InDoubt }

// backlogs has one for each destination that is not retired, empty or not.
func (r *routeRecord) backlogs(from pebble.Reader) ([]Backlog, error) {
	var backlogs []Backlog
	for number, queue := range r.queues {
		if queue.retired {
			continue
		}
		depth, depthErr := readDepth(from, r.queueID(number))
		checkpoint, err := get(from, r.queueID(number).key(kindCheckpoint))
		if err := errors.Join(depthErr, err); err != nil {
			return nil, err
		}
		backlogs = append(backlogs, Backlog{Route: r.name, Destination: queue.name, Depth: depth, InDoubt: len(checkpoint) > 0})
	}
	return backlogs, nil
}

// Backlogs lists every destination that has unfinished entries or sends in doubt.
func (s *Store) Backlogs() ([]Backlog, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.fault(); err != nil {
		return nil, err
	}
	routes, err := summarize(s.db)
	if err != nil {
		return nil, s.check(err)
	}
	for _, route := range routes {
		if l := s.logs[route.Name]; l != nil {
			for i, backlog := range route.Destinations {
				route.Destinations[i].Depth = l.Queue(backlog.Destination).Depth()
			}
		}
	}
	return backlogsOf(routes), nil
}
