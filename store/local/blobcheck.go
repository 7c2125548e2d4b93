package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble v2.1 panics, in whichever goroutine, when it opens a blob file that is
// missing or has a damaged footer. This file finds such damage first.

const blobSuffix = ".blob"

// checkBlobFiles fails unless every blob file in use is there, at its full size.
func checkBlobFiles(f folder, db *pebble.DB) error {
	for file := range db.DebugCurrentVersion().BlobFiles.All() {
		path := f.path(dataFolder, file.Physical.FileNum.String()+blobSuffix)
		info, err := f.fs.Stat(path)
		if err != nil {
			return err
		}
		if uint64(info.Size()) != file.Physical.Size {
			return fmt.Errorf("%w: %s has %d bytes, and should have %d", errMissing, path, info.Size(), file.Physical.Size)
		}
	}
	return nil
}

// blobCheckFS fails to open a damaged blob file, with an error that Pebble passes on.
type blobCheckFS struct{ vfs.FS }

func (b blobCheckFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if strings.HasSuffix(name, blobSuffix) {
		if err := b.checkFooter(name); pebble.IsCorruptionError(err) || errors.Is(err, fs.ErrNotExist) {
			return nil, &fs.PathError{Op: "open", Path: name, Err: fmt.Errorf("%w: %s", errMissing, err.Error())}
		}
	}
	return b.FS.Open(name, options...)
}

func (b blobCheckFS) checkFooter(name string) error {
	file, err := b.FS.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	readable, err := sstable.NewSimpleReadable(file)
	if err == nil {
		_, err = blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
	}
	return err
}
