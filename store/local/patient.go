package local

import (
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const retryInterval = 100 * time.Millisecond

// patientFS waits out a full disk, which Pebble would take for fatal, and changes
// nothing once the store has a fault. A failed sync is never tried again, since
// the system may have dropped the data and would then report success.
type patientFS struct {
	vfs.FS
	space *space
	// running is false while the store opens and closes, when nothing may wait.
	running atomic.Bool
	halted  atomic.Bool
}

// halt takes a fault of Pebble's, which may come while the store closes.
func (p *patientFS) halt(err error) {
	_ = p.space.check(err)
	p.halted.Store(true)
}

func isDiskFull(err error) bool { return vfs.IsNoSpaceError(err) || errors.Is(err, syscall.EDQUOT) }

func (p *patientFS) persist(change func() error) error {
	for stuck := false; ; {
		if halted, fault := p.halted.Load(), p.space.fault(); halted || fault != nil && !errors.Is(fault, errClosed) {
			p.pause() // Pebble tries again at once
			return fault
		}
		err := change()
		if !isDiskFull(err) {
			return err
		}
		if p.space.dropBallast() {
			continue
		}
		if !p.pause() {
			return err
		}
		if !stuck {
			stuck = true
			p.space.addStuck(1)
			defer p.space.addStuck(-1)
		}
	}
}

func (p *patientFS) pause() bool {
	running := p.running.Load()
	if running {
		time.Sleep(retryInterval)
	}
	return running
}

func (p *patientFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	var file vfs.File
	err := p.persist(func() (err error) {
		file, err = p.FS.Create(name, category)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &patientFile{File: file, fs: p}, nil
}

func (p *patientFS) Rename(from, to string) error {
	return p.persist(func() error { return p.FS.Rename(from, to) })
}

func (p *patientFS) Remove(name string) error {
	return p.persist(func() error { return p.FS.Remove(name) })
}

type patientFile struct {
	vfs.File
	fs *patientFS
}

func (f *patientFile) Write(data []byte) (written int, err error) {
	err = f.fs.persist(func() error {
		n, err := f.File.Write(data[written:])
		written += n
		return err
	})
	return written, err
}

// Preallocate does nothing: Pebble would reserve megabytes for a log that stays empty.
func (f *patientFile) Preallocate(int64, int64) error { return nil }
