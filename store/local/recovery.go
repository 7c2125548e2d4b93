package local

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wasmrouter/wasmrouter/store/internal/record"
)

// errMissing is something that was synced and is not there.
var errMissing = errors.New("data is missing")

// image is a stopped store as it would be after recovery. Making one changes no
// file, which matters: Pebble, opened for writing on a damaged list of its files,
// deletes those that the list lacks.
type image struct {
	db *pebble.DB
	// commits are those in the journal that the database lacks, and last the newest.
	commits  [][]byte
	last     uint64
	segments []segment
	// gaps is the damage to the journal. commits then goes on past it.
	gaps error
	// outdated says that the database ends before the journal begins.
	outdated bool
}

func readImage(f folder) (*image, error) {
	options := databaseOptions(f.fs, func(error) {}) // the read that met it fails too
	options.ReadOnly = true
	db, err := pebble.Open(f.path(dataFolder), options)
	if err != nil {
		return nil, err
	}
	im := &image{db: db}
	if err = checkBlobFiles(f, db); err == nil {
		err = parse(db, []byte{kindCommit}, func(r *record.Reader) { im.last = r.Number() })
	}
	if err == nil {
		err = im.readJournal(f)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return im, nil
}

func (im *image) readJournal(f folder) error {
	names, err := f.fs.List(f.path(journalFolder))
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		if first, err := strconv.ParseUint(name, 10, 64); err == nil {
			im.segments = append(im.segments, segment{first: first})
		}
	}
	witnessed, err := readWitness(f)
	if err != nil {
		return err
	}

	place := f.path(dataFolder)
	skipTo := func(number uint64) {
		if number > im.last {
			gap := fmt.Errorf("%w: commits %d to %d were synced, and cannot be read from %s", errMissing, im.last+1, number, place)
			im.gaps, im.last = errors.Join(im.gaps, gap), number
		}
	}
	for i := range im.segments {
		current := &im.segments[i]
		// What follows the next segment's start was torn off by a crash, and its numbers used again.
		end, knownSynced := uint64(math.MaxUint64), witnessed
		if i+1 < len(im.segments) {
			end = im.segments[i+1].first
			knownSynced = end - 1
		}
		im.outdated = im.outdated || i == 0 && current.first-1 > im.last
		skipTo(current.first - 1)
		place = f.path(journalFolder, current.name())
		data, err := f.read(place)
		if err != nil {
			return err
		}
		current.size = int64(len(data))
		for commit := range frames(data, commitMagic) {
			number := commitNumber(commit)
			if number >= end || number > im.last+1 && im.last >= knownSynced {
				break
			}
			if number > im.last {
				skipTo(number - 1)
				im.commits, im.last = append(im.commits, commit.content), number
			}
		}
	}
	skipTo(witnessed)
	return nil
}

func commitNumber(commit frame) uint64 {
	if len(commit.key) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64(commit.key)
}

// readWitness returns a commit that was synced. It is what tells a damaged end
// of the journal from one that was being written.
func readWitness(f folder) (uint64, error) {
	data, err := f.read(f.path(witnessFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	witness, _ := readFrame(data, commitMagic) // a torn one says nothing
	return commitNumber(witness), nil
}

// replay gives each of the image's commits to apply.
func (im *image) replay(db *pebble.DB, apply func(*pebble.Batch, *pebble.WriteOptions) error) error {
	for _, content := range im.commits {
		e := edit{db.NewBatch()}
		err := e.redo(content)
		if err == nil {
			err = apply(e.Batch, pebble.NoSync)
		}
		if err := errors.Join(err, e.Close()); err != nil {
			return err
		}
	}
	return nil
}

// contents is the database with the journal's commits on top.
func (im *image) contents() (pebble.Reader, error) {
	overlay := im.db.NewIndexedBatch()
	return overlay, im.replay(im.db, overlay.Apply)
}

// resume takes up the journal where the image ends.
func (j *journal) resume(im *image) error {
	if err := im.replay(j.db, j.db.Apply); err != nil {
		return err
	}
	j.last = im.last
	j.lastSynced.Store(im.last)
	for _, old := range im.segments {
		// After a kill, its end is with the system and not yet on the disk.
		if err := syncAndClose(j.files.fs.OpenReadWrite(j.files.path(journalFolder, old.name()), vfs.WriteCategoryUnspecified)); err != nil {
			return err
		}
		if old.first <= im.last {
			j.full, j.unflushed = append(j.full, old), j.unflushed+old.size
		}
	}
	var err error
	path := j.files.path(witnessFile)
	if _, missing := j.files.fs.Stat(path); missing != nil {
		j.witness, err = j.files.fs.Create(path, vfs.WriteCategoryUnspecified)
	} else {
		j.witness, err = j.files.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	}
	if err != nil {
		j.witness = nil
		return err
	}
	return j.nextSegment(im.last + 1)
}
