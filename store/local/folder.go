package local

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Format is the version of the files that this package writes.
const Format = 1

const (
	formatFile = "FORMAT"
	// newFormatFile is renamed to formatFile once the store is whole.
	newFormatFile = "FORMAT.new"
	formatLine    = "wasmrouter store, format %d\n"
	lockFile      = "LOCK"
	ballastFile   = "BALLAST"
	witnessFile   = "SYNCED"
	dataFolder    = "data"
	journalFolder = "journal"
)

var (
	// ErrInUse is a store that is open elsewhere.
	ErrInUse = errors.New("it is in use by a running router; stop that one, or give each router a folder of its own")
	// ErrNoStore is a folder that is missing or has no store in it.
	ErrNoStore = errors.New("there is no store there")
	// ErrDamaged is a store that does not hold what was written to it.
	ErrDamaged = errors.New("it is damaged")
)

// folder is where a store's files are.
type folder struct {
	fs  vfs.FS
	dir string
}

func folderOf(options Options) folder {
	return folder{fs: privateFS{cmp.Or(options.FS, vfs.Default)}, dir: options.Dir}
}

func (f folder) path(names ...string) string {
	return f.fs.PathJoin(append([]string{f.dir}, names...)...)
}

// explain makes an error name the store.
func (f folder) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the store in %s: %w", f.dir, err)
}

func (f folder) damaged(cause error) error {
	return fmt.Errorf("%w: %w\nSave what is left with `router store export %s`, then move the folder away", ErrDamaged, cause, f.dir)
}

// claim locks the folder, and reports whether its store is still to be made.
func (f folder) claim(mayCreate bool) (lock io.Closer, isNew bool, err error) {
	// A look before the lock, so that a stranger's folder gets no lock file.
	if _, err := f.survey(mayCreate); err != nil {
		return nil, false, err
	}
	if err := f.makeDir(f.dir); err != nil {
		return nil, false, err
	}
	if lock, err = f.fs.Lock(f.path(lockFile)); err != nil {
		if !isAboutFile(err) {
			err = ErrInUse
		}
		return nil, false, err
	}
	if isNew, err = f.survey(mayCreate); err != nil {
		return nil, false, errors.Join(err, lock.Close())
	}
	return lock, isNew, nil
}

func isAboutFile(err error) bool {
	_, is := errors.AsType[*fs.PathError](err)
	return is
}

func (f folder) survey(mayCreate bool) (isNew bool, err error) {
	names, err := f.fs.List(f.dir)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return false, err
	case slices.Contains(names, formatFile):
		return false, f.checkFormat()
	case slices.Contains(names, newFormatFile):
	case slices.Contains(names, witnessFile):
		return false, fmt.Errorf("%w: its file %s is missing", ErrDamaged, formatFile)
	case mayCreate:
		for _, name := range slices.Sorted(slices.Values(names)) {
			if name != lockFile && name != "lost+found" {
				return false, fmt.Errorf("the folder is no store, and has other things in it, such as %q; name an empty or new folder", name)
			}
		}
	}
	if !mayCreate {
		return false, ErrNoStore
	}
	return true, nil
}

func (f folder) checkFormat() error {
	text, err := f.read(f.path(formatFile))
	if err != nil {
		return err
	}
	var format int
	if _, err := fmt.Sscanf(string(text), formatLine, &format); err != nil || format < 1 {
		return fmt.Errorf("%w: its file %s should have a line such as %q", ErrDamaged, formatFile, fmt.Sprintf(formatLine, Format))
	}
	if format > Format {
		return fmt.Errorf("it has format %d, and this router reads up to format %d; use the newer router that wrote it", format, Format)
	}
	return nil
}

// beginNew clears what an interrupted attempt left. The folder is a store only after endNew.
func (f folder) beginNew() error {
	if err := f.write(f.path(newFormatFile), fmt.Appendf(nil, formatLine, Format), 1); err != nil {
		return err
	}
	if err := f.syncDir(f.dir); err != nil {
		return err
	}
	for _, name := range []string{witnessFile, dataFolder, journalFolder} {
		if err := f.fs.RemoveAll(f.path(name)); err != nil {
			return err
		}
	}
	return errors.Join(f.makeDir(f.path(dataFolder)), f.makeDir(f.path(journalFolder)))
}

func (f folder) endNew() error {
	if err := f.fs.Rename(f.path(newFormatFile), f.path(formatFile)); err != nil {
		return err
	}
	return f.syncDir(f.dir)
}

// makeDir makes a folder and its parents so that they survive a power cut.
func (f folder) makeDir(dir string) error {
	parent := f.fs.PathDir(dir)
	if _, err := f.fs.Stat(dir); err == nil || parent == dir {
		return nil
	}
	if err := f.makeDir(parent); err != nil {
		return err
	}
	if err := f.fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return f.syncDir(parent)
}

func (f folder) syncDir(dir string) error { return syncAndClose(f.fs.OpenDir(dir)) }

func syncAndClose(file vfs.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (f folder) read(path string) ([]byte, error) {
	file, err := f.fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// write makes a synced file of content, so many times over.
func (f folder) write(path string, content []byte, times int) error {
	file, err := f.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	for ; times > 0 && err == nil; times-- {
		_, err = file.Write(content)
	}
	return errors.Join(err, syncAndClose(file, nil))
}

// files lists the paths in the folders that hold messages.
func (f folder) files() (paths []string, err error) {
	for _, sub := range []string{dataFolder, journalFolder} {
		names, listErr := f.fs.List(f.path(sub))
		err = errors.Join(err, listErr)
		for _, name := range slices.Sorted(slices.Values(names)) {
			paths = append(paths, f.path(sub, name))
		}
	}
	return paths, err
}

// privateFS makes files that only the user can read.
type privateFS struct{ vfs.FS }

func (p privateFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := p.FS.Create(name, category)
	p.restrict(name)
	return file, err
}

func (p privateFS) Lock(name string) (io.Closer, error) {
	lock, err := p.FS.Lock(name)
	p.restrict(name)
	return lock, err
}

func (p privateFS) restrict(name string) {
	if vfs.Root(p.FS) == vfs.Default {
		_ = os.Chmod(name, 0o600) // some volumes have no modes
	}
}
