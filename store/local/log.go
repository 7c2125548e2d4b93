package local

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/router"
)

var errLogClosed = errors.New("the route's log is closed")

// log is a route's [router.StoredLog].
type log struct {
	store   *Store
	route   *routeRecord
	maxSize int64
	numbers map[string]uint32
	queues  []*queue // by number; nil if retired

	duplicates, discarded atomic.Int64
	closed                atomic.Bool
	// readers read ahead for the queues. One is started only under mu, and before the log is closed.
	readers sync.WaitGroup

	// intake puts appends in a row, and guards the identities. It is taken before mu.
	intake     sync.Mutex
	identities identities

	// mu guards the totals, the queues' too. It is held until a change to them is
	// committed, so that the last commit has the last totals.
	mu    sync.Mutex
	head  head // nextBatch changes only under both mutexes
	gates []gate
	// unwritten are the batches that are only in memory.
	unwritten      map[uint64]*memoryBatch
	unwrittenBytes int64
	freed          wake.Broadcast
}

// gate keeps readers from a batch, and so from all later ones, until a commit is synced.
type gate struct{ batch, commit uint64 }

// OpenLog refuses a spec that lacks a destination with entries or sends in doubt.
func (s *Store) OpenLog(spec router.LogSpec) (router.StoredLog, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, errClosed
	case s.logs[spec.Route] != nil:
		return nil, fmt.Errorf("the log of route %q is open already", spec.Route)
	}
	l := &log{store: s, maxSize: cmp.Or(spec.MaxSize, DefaultMaxSize), numbers: map[string]uint32{}, unwritten: map[uint64]*memoryBatch{}}
	if err := s.commit(func(e edit) error { return l.load(e, spec) }, nil); err != nil {
		return nil, err
	}
	s.logs[spec.Route] = l
	return l, nil
}

func (l *log) load(e edit, spec router.LogSpec) (err error) {
	s := l.store
	if l.route, err = readRoute(s.db, spec.Route); err != nil {
		return s.check(err)
	}
	if l.route == nil {
		l.route = &routeRecord{name: spec.Route, log: s.nextLog}
		s.nextLog++
		s.putRoot(e)
	}
	if l.head, err = readHead(s.db, l.route.log); err != nil {
		return s.check(err)
	}
	l.head.nextBatch = max(l.head.nextBatch, s.firstBatch)
	if l.identities, err = readIdentities(s.db, l.route.log, spec.DedupeWindow); err != nil {
		return s.check(err)
	}
	if err := l.adopt(e, spec.Destinations); err != nil {
		return err
	}

	l.queues = make([]*queue, len(l.route.queues))
	for _, name := range spec.Destinations {
		number := l.route.find(name)
		l.numbers[name] = uint32(number)
		if l.queues[number], err = openQueue(l, l.route.queueID(number)); err != nil {
			return s.check(err)
		}
	}
	return nil
}

// adopt makes the route's record list these destinations.
func (l *log) adopt(e edit, destinations []string) error {
	route := l.route
	backlogs, err := route.backlogs(l.store.db)
	if err != nil {
		return l.store.check(err)
	}
	for _, backlog := range backlogs {
		if slices.Contains(destinations, backlog.Destination) {
			continue
		}
		if !backlog.isEmpty() {
			return fmt.Errorf("route %q no longer has the destination %q, for which the store has %s; "+
				"put it back, or use `router store move` or `router store export --remove`", route.name, backlog.Destination, backlog.summary())
		}
		route.retire(e, route.find(backlog.Destination))
	}
	for _, name := range destinations {
		if route.find(name) >= 0 {
			continue
		}
		// A number is free again once no entry can name it.
		if free := slices.IndexFunc(route.queues, func(q queueRecord) bool { return q.retired }); free >= 0 && l.head.bytes == 0 {
			route.queues[free] = queueRecord{name: name}
		} else {
			route.queues = append(route.queues, queueRecord{name: name})
		}
	}
	route.put(e)
	return nil
}

func (b Backlog) summary() string {
	switch b.Entries {
	case 0:
		return "sends in doubt"
	case 1:
		return "1 message"
	}
	return fmt.Sprintf("%d messages", b.Entries)
}

// usable fails once the log is closed or the store has a fault.
func (l *log) usable() error {
	if l.closed.Load() {
		return errLogClosed
	}
	return l.store.fault()
}

func (l *log) Queue(destination string) router.Queue {
	number, known := l.numbers[destination]
	if !known {
		return nil
	}
	return l.queues[number]
}

func (l *log) noteKey(name string) []byte { return append(l.route.log.key(kindNote), name...) }

func (l *log) Note(name string) ([]byte, error) { return l.get(l.noteKey(name)) }

func (l *log) get(key []byte) ([]byte, error) {
	if err := l.usable(); err != nil {
		return nil, err
	}
	content, err := get(l.store.db, key)
	return content, l.store.check(err)
}

func (l *log) SetNote(name string, content []byte) error {
	return l.store.commit(func(e edit) error {
		if content == nil {
			e.delete(l.noteKey(name))
		} else {
			e.set(l.noteKey(name), content)
		}
		return l.usable()
	}, nil)
}

func (l *log) Usage() router.StoreUsage {
	usage := router.StoreUsage{MaxBytes: l.maxSize, Duplicates: l.duplicates.Load(), Discarded: l.discarded.Load()}
	l.mu.Lock()
	usage.Bytes = l.used()
	l.mu.Unlock()
	if fault := l.store.fault(); fault != nil {
		usage.Full = fault.Error()
	} else if usage.Bytes >= l.maxSize {
		usage.Full = fmt.Sprintf("the route has used its max_size of %s", spellSize(l.maxSize))
	} else {
		usage.Full, _ = l.store.space.shortage()
	}
	return usage
}

// used counts the unwritten entries too, since closing writes them.
func (l *log) used() int64 { return l.head.bytes + l.unwrittenBytes }

// readableEnd is the first batch that may not be read yet.
func (l *log) readableEnd() uint64 {
	lastSynced := l.store.journal.lastSynced.Load()
	for len(l.gates) > 0 && l.gates[0].commit <= lastSynced {
		l.gates = l.gates[1:]
	}
	if len(l.gates) > 0 {
		return l.gates[0].batch
	}
	return l.head.nextBatch
}

func (l *log) wakeReaders() {
	for _, q := range l.queues {
		if q != nil {
			q.ready.Raise()
		}
	}
}

func (l *log) Close() error {
	if l.closed.Load() {
		return nil
	}
	s := l.store
	// It waits out a full disk, since the router may only be reloading. See [Store.StopWaiting].
	err := cmp.Or(l.writeOut(), <-s.syncAfter(func(edit) error { return nil }))
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.logs, l.route.name)
	return err
}

// writeOut commits what is only in memory, and ends the use of the log.
func (l *log) writeOut() error {
	l.closed.Store(true)
	defer l.readers.Wait()
	l.intake.Lock()
	defer l.intake.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.store.tail.dropLog(l.route.log)
	l.store.inMemory.Add(-l.unwrittenBytes)
	l.unwrittenBytes = 0
	return l.store.commit(func(e edit) error {
		var batches []writtenBatch
		for _, number := range slices.Sorted(maps.Keys(l.unwritten)) {
			batches = append(batches, l.putBatch(e, number, l.unwritten[number].entries, l.unwritten[number].shares))
		}
		l.count(e, batches)
		for _, q := range l.queues {
			if q != nil {
				q.unwrittenEntries = 0
			}
		}
		l.identities.put(e)
		return nil
	}, nil)
}
