// Package local is the store on a local disk.
//
// A route's log is batches of entries in Pebble, and for each destination a mask
// of those it has yet to finish (keys.go). Every change is one commit, made
// durable by the journal (journal.go). No mutex is held while waiting for a sync,
// for room or for time.
package local

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

const (
	// DefaultMaxSize is a route's quota unless it has its own.
	DefaultMaxSize = 16 << 30
	// batchStride is how many batch numbers are reserved at a time. Each opening
	// starts above the last reservation, so no crash can bring a Seq back.
	batchStride = 1 << 26
	// closePatience is how long closing waits for a full disk.
	closePatience = 5 * time.Second
)

// Options says where a store is.
type Options struct {
	Dir string
	// FS is the disk if nil.
	FS vfs.FS
	// MinFree is the free space at which intake stops. Zero means 256 MiB, or a
	// tenth of the disk if that is less.
	MinFree int64
	// Logger may be nil.
	Logger *slog.Logger
}

// Store is a [router.Store] in one folder.
type Store struct {
	*health
	lock    io.Closer // nil if the opener keeps it
	fs      *patientFS
	db      *pebble.DB
	journal *journal
	space   *space
	tail    tail
	garbage garbage
	workers sync.WaitGroup
	// inMemory is the size of all logs' unwritten entries.
	inMemory atomic.Int64

	id         bridge.Key
	firstBatch uint64
	ceiling    atomic.Uint64

	mu      sync.Mutex // taken before a log's
	nextLog logID
	logs    map[string]*log
	closed  bool
}

var _ router.Store = (*Store)(nil)

// Open opens the store in a folder, and makes it if the folder is new or empty.
func Open(options Options) (*Store, error) {
	f := folderOf(options)
	lock, isNew, err := f.claim(true)
	if err != nil {
		return nil, f.explain(err)
	}
	s, err := openLocked(options, isNew)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s.lock = lock
	return s, nil
}

func openLocked(options Options, isNew bool) (*Store, error) {
	f := folderOf(options)
	s := &Store{health: newHealth(f, cmp.Or(options.Logger, slog.New(slog.DiscardHandler))), logs: map[string]*log{}}
	s.space = newSpace(s.health, options.MinFree)
	s.fs = &patientFS{FS: f.fs, space: s.space}
	if err := s.start(isNew); err != nil {
		s.end(f.explain(err))
		_ = s.release()
		return nil, s.fault()
	}
	return s, nil
}

func (s *Store) start(isNew bool) (err error) {
	im := &image{}
	if isNew {
		err = s.folder.beginNew()
	} else if im, err = readSoundImage(s.folder); err == nil {
		err = im.db.Close()
	}
	if err != nil {
		return err
	}
	if s.db, err = openDatabase(s.folder, s.fs); err != nil {
		return err
	}
	s.journal = &journal{
		health: s.health, db: s.db, files: folder{fs: s.fs, dir: s.folder.dir},
		segmentSize: s.space.segmentSize(), work: wake.NewSignal(), sealed: wake.NewSignal(),
	}
	if err := s.journal.resume(im); err != nil {
		return s.check(err)
	}
	s.workers.Go(s.journal.run)
	if err := s.loadRoot(); err != nil {
		return s.check(err)
	}
	if err := s.commitSynced(func(e edit) error { s.reserve(e); return nil }); err != nil {
		return err
	}
	if isNew {
		if err := s.folder.endNew(); err != nil {
			return err
		}
	}
	s.space.refresh()
	s.fs.running.Store(true)
	s.workers.Go(s.trimJournal)
	s.workers.Go(s.watchDisk)
	s.workers.Go(s.reclaimGarbage)
	return nil
}

// readSoundImage refuses a store with any damage that opening can see.
func readSoundImage(f folder) (*image, error) {
	im, err := readImage(f)
	if err == nil && im.gaps != nil {
		err = errors.Join(im.gaps, im.db.Close())
	}
	switch {
	case err == nil:
		return im, nil
	case isAboutFile(err) && !errors.Is(err, fs.ErrNotExist) && !isDamage(err):
		return nil, err
	default:
		return nil, f.damaged(err)
	}
}

func (s *Store) loadRoot() error {
	_, _ = rand.Read(s.id[:]) // never fails; a store that has an ID replaces it
	s.firstBatch = 1
	err := parse(s.db, []byte{kindStore}, func(r *record.Reader) {
		copy(s.id[:], r.Bytes())
		s.firstBatch, s.nextLog = r.Number(), logID(r.Number())
	})
	s.ceiling.Store(s.firstBatch)
	return err
}

func (s *Store) reserve(e edit) {
	s.ceiling.Add(batchStride)
	s.putRoot(e)
}

func (s *Store) putRoot(e edit) {
	e.set([]byte{kindStore}, record.AppendNumbers(record.AppendText(nil, s.id[:]), s.ceiling.Load(), uint64(s.nextLog)))
}

// reserveAhead moves the ceiling long before a batch number reaches it, so
// nothing need wait for the sync.
func (s *Store) reserveAhead(batch uint64) error {
	if batch+batchStride/2 < s.ceiling.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commit(func(e edit) error { s.reserve(e); return nil }, nil)
}

// commit makes the edit that fill describes, and calls onSync, if any, as [journal.commit] does.
func (s *Store) commit(fill func(edit) error, onSync func(error)) error {
	if err := s.fault(); err != nil {
		return err
	}
	e := edit{s.db.NewBatch()}
	defer e.Close()
	if err := fill(e); err != nil {
		return err
	}
	_, err := s.journal.commit(e, synced, onSync)
	return err
}

// syncAfter commits, and tells how the sync ends.
func (s *Store) syncAfter(fill func(edit) error) <-chan error {
	result := make(chan error, 1)
	if err := s.commit(fill, func(err error) { result <- err }); err != nil {
		result <- err
	}
	return result
}

// commitSynced waits for the sync, but not for ever on a full disk.
func (s *Store) commitSynced(fill func(edit) error) error {
	for result := s.syncAfter(fill); ; {
		select {
		case err := <-result:
			return err
		case <-time.After(closePatience):
			s.giveUpIfStuck()
		}
	}
}

func (s *Store) giveUpIfStuck() {
	if s.space.isStuck() {
		_ = s.check(errors.New("the disk is full, so the last changes were not written"))
	}
}

// StopWaiting makes writes fail soon, and not wait, on a disk that has no room at
// all, so that routes can stop. It returns when the store has closed or failed.
func (s *Store) StopWaiting() {
	for {
		select {
		case <-s.alive.Done():
			return
		case <-time.After(closePatience):
			s.giveUpIfStuck()
		}
	}
}

// ID is drawn at random when the store is made.
func (s *Store) ID() bridge.Key { return s.id }

// Close closes the logs that are still open, and then the store. Nothing else may
// be under way.
func (s *Store) Close() error {
	s.mu.Lock()
	logs, closed := s.logs, s.closed
	s.logs, s.closed = nil, true
	s.mu.Unlock()
	if closed {
		return nil
	}
	var err error
	for _, l := range logs {
		err = cmp.Or(err, l.writeOut())
	}
	err = cmp.Or(err, s.commitSynced(func(edit) error { return nil }))
	s.end(errClosed)
	if releaseErr := s.release(); err == nil && releaseErr != nil {
		err = s.folder.explain(fmt.Errorf("closing: %w", releaseErr))
	}
	return err
}

func (s *Store) release() (err error) {
	s.fs.running.Store(false)
	s.workers.Wait()
	if s.journal != nil {
		err = s.journal.closeFiles()
	}
	if s.db != nil {
		// All that matters is in the journal, so a disk too full for Pebble's last words is no fault.
		if closeErr := s.db.Close(); !isDiskFull(closeErr) {
			err = errors.Join(err, closeErr)
		}
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}
