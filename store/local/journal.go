package local

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

const (
	// lazySync is how long a commit that nobody waits for stays unsynced.
	lazySync = 50 * time.Millisecond
	// maxUnflushed bounds the memory of commits that do not wait for room.
	maxUnflushed = 64 << 20
)

// safety is how far a commit has got.
type safety int

const (
	written safety = iota // the process may die
	synced                // the power may fail
	safeties
)

// journal makes commits durable. It stands in for Pebble's own log, which cannot
// report a write without a sync, takes damage near its end for a torn write, and
// cannot be read past damage.
//
// Its invariants:
//
//   - Commits are numbered from 1, and reach the database and the files in that order.
//   - A segment is a file of commit frames, named for its first. It is synced
//     before the next one is made, and removed only once Pebble has flushed it.
//   - The witness is never ahead of what is synced.
type journal struct {
	*health
	db          *pebble.DB
	files       folder
	segmentSize int64
	work        wake.Signal
	sealed      wake.Signal
	// lastSynced is set before those who wait for it are told.
	lastSynced atomic.Uint64

	order sync.Mutex // held from numbering a commit until it is queued

	mu       sync.Mutex
	last     uint64 // changed under both mutexes
	queued   []byte
	waiters  [safeties][]func(error)
	stopped  bool
	wantSeal bool
	// full are the segments that wait for a flush, and unflushed the bytes of all.
	full      []segment
	unflushed int64
	roomier   wake.Broadcast

	// Only run uses these.
	file, witness vfs.File
	current       segment
}

type segment struct {
	first uint64
	size  int64
}

func (s segment) name() string { return fmt.Sprintf("%020d", s.first) }

// commit makes an edit visible at once, and queues it for the disk. Unless it
// fails, it calls then, if there is one, when the edit is that safe or cannot be.
func (j *journal) commit(e edit, when safety, then func(error)) (number uint64, err error) {
	j.order.Lock()
	defer j.order.Unlock()
	if err := j.fault(); err != nil {
		return 0, err
	}
	number = j.last + 1
	e.setNumbers([]byte{kindCommit}, number)
	content := e.Repr()
	if err := j.db.Apply(e.Batch, pebble.NoSync); err != nil {
		return 0, j.check(err)
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stopped {
		return 0, j.fault()
	}
	had := len(j.queued)
	j.queued = appendFrame(j.queued, commitMagic, binary.BigEndian.AppendUint64(nil, number), appending(content))
	j.last, j.unflushed = number, j.unflushed+int64(len(j.queued)-had)
	if then != nil {
		j.waiters[when] = append(j.waiters[when], then)
	}
	j.work.Raise()
	return number, nil
}

// awaitRoom waits until fewer than limit bytes are only in memory and the journal.
func (j *journal) awaitRoom(ctx context.Context, limit int64) error {
	for {
		j.mu.Lock()
		if j.unflushed < limit {
			j.mu.Unlock()
			return j.fault()
		}
		roomier := j.roomier.Next()
		j.mu.Unlock()
		if err := j.await(ctx, roomier); err != nil {
			return err
		}
	}
}

// seal ends the current segment early, so that its space comes back.
func (j *journal) seal() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.wantSeal = true
	j.work.Raise()
}

// run writes what is queued. Commits that come during a sync share the next one.
func (j *journal) run() {
	var buffer []byte
	var syncDue <-chan time.Time
	for stopping := false; !stopping; {
		mustSync := false
		select {
		case <-j.work:
		case <-syncDue:
			mustSync = true
		case <-j.alive.Done():
			stopping = true
		}

		j.mu.Lock()
		buffer, j.queued = j.queued, buffer[:0]
		last, waiters, seal := j.last, j.waiters, j.wantSeal
		j.waiters, j.wantSeal, j.stopped = [safeties][]func(error){}, false, stopping
		j.mu.Unlock()

		j.do(func() error { return j.write(buffer) })
		j.tell(waiters[written])
		seal = j.current.size >= j.segmentSize || seal && j.current.size > 0
		if mustSync || seal || len(waiters[synced]) > 0 {
			j.do(func() error { return j.sync(last) })
			j.tell(waiters[synced])
			syncDue = nil
		} else if syncDue == nil && len(buffer) > 0 {
			syncDue = time.After(lazySync)
		}
		if seal {
			j.do(func() error { return j.nextSegment(last + 1) })
		}
		if cap(buffer) > 4<<20 {
			buffer = nil
		}
	}
}

func (j *journal) do(step func() error) {
	if j.fault() == nil {
		_ = j.check(step())
	}
}

func (j *journal) tell(waiters []func(error)) {
	for _, then := range waiters {
		then(j.fault())
	}
}

func (j *journal) write(commits []byte) error {
	if len(commits) == 0 {
		return nil
	}
	j.current.size += int64(len(commits))
	_, err := j.file.Write(commits)
	return err
}

func (j *journal) sync(last uint64) error {
	if err := j.file.SyncData(); err != nil {
		return err
	}
	j.lastSynced.Store(last)
	// A witness that is behind only finds less.
	_, _ = j.witness.WriteAt(appendFrame(nil, commitMagic, binary.BigEndian.AppendUint64(nil, last), appending(nil)), 0)
	return nil
}

func (j *journal) nextSegment(first uint64) error {
	next := segment{first: first}
	file, err := j.files.fs.Create(j.files.path(journalFolder, next.name()), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if j.file != nil {
		err = j.file.Close()
		j.mu.Lock()
		j.full = append(j.full, j.current)
		j.mu.Unlock()
	}
	j.file, j.current = file, next
	err = errors.Join(err, j.files.syncDir(j.files.path(journalFolder)))
	j.sealed.Raise()
	return err
}

// trim has Pebble flush the full segments, and removes them.
func (j *journal) trim() error {
	j.mu.Lock()
	full := j.full
	j.full = nil
	j.mu.Unlock()
	if len(full) == 0 {
		return nil
	}
	flushed, err := j.db.AsyncFlush()
	if err != nil {
		return err
	}
	if err := j.await(context.Background(), flushed); err != nil {
		return err
	}
	for _, old := range full {
		if err := j.files.fs.Remove(j.files.path(journalFolder, old.name())); err != nil {
			return err
		}
		j.mu.Lock()
		j.unflushed -= old.size
		j.roomier.Wake()
		j.mu.Unlock()
	}
	return nil
}

func (j *journal) closeFiles() (err error) {
	for _, file := range []vfs.File{j.file, j.witness} {
		if file != nil {
			err = errors.Join(err, syncAndClose(file, nil))
		}
	}
	return err
}
