package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

const smallDiskSize = 24 << 20

// smallDisk is a simulated disk that fills up.
type smallDisk struct {
	vfs.FS
	// taken is what someone else has on it.
	taken atomic.Int64
}

func sizeOfTree(fs vfs.FS, path string) (size int64) {
	if info, err := fs.Stat(path); err == nil && !info.IsDir() {
		return info.Size()
	}
	names, _ := fs.List(path)
	for _, name := range names {
		size += sizeOfTree(fs, fs.PathJoin(path, name))
	}
	return size
}

func (d *smallDisk) free() int64 { return max(smallDiskSize-d.taken.Load()-sizeOfTree(d.FS, "/"), 0) }

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: uint64(d.free()), TotalBytes: smallDiskSize}, nil
}

func (d *smallDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := d.FS.Create(name, category)
	return smallDiskFile{file, d}, err
}

type smallDiskFile struct {
	vfs.File
	disk *smallDisk
}

func (f smallDiskFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data[:min(int64(len(data)), f.disk.free())])
	if n < len(data) {
		err = &os.PathError{Op: "write", Err: syscall.ENOSPC}
	}
	return n, err
}

// crowdedDisk is a store's disk on which someone else can take all that is free.
type crowdedDisk struct {
	options     Options
	fill, clear func()
}

func onSmallDisks(t *testing.T, test func(*testing.T, crowdedDisk)) {
	t.Run("simulated", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			disk := &smallDisk{FS: vfs.NewMem()}
			test(t, crowdedDisk{
				options: Options{Dir: "/store", FS: disk, MinFree: 8 << 20},
				fill:    func() { disk.taken.Add(disk.free()) }, clear: func() { disk.taken.Store(0) },
			})
		})
	})
	t.Run("real", func(t *testing.T) {
		mount := os.Getenv("SMALL_DISK")
		if mount == "" {
			t.Skip("set SMALL_DISK to an empty file system of 24 MiB, which the test will fill")
		}
		dir, filler := filepath.Join(mount, "store"), filepath.Join(mount, "filler")
		t.Cleanup(func() { _, _ = os.RemoveAll(dir), os.Remove(filler) })
		test(t, crowdedDisk{options: Options{Dir: dir, MinFree: 8 << 20}, clear: func() { must(t, os.Remove(filler)) }, fill: func() {
			file, err := os.OpenFile(filler, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
			must(t, err)
			if _, err := file.Write(make([]byte, smallDiskSize)); !isDiskFull(err) {
				t.Fatalf("the disk did not fill: %v", err)
			}
			must(t, file.Close())
		}})
	})
}

// appendUntilFull returns the IDs that were taken.
func appendUntilFull(t *testing.T, log router.StoredLog, most int) (ids []string) {
	for waits := 0; len(ids) < most; {
		id, done := fmt.Sprint(len(ids)), make(chan error, 1)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		err := log.Append(ctx, []*router.Entry{storetest.Bulky(id, 50_000, router.Assured, "a")}, func(err error) { done <- err })
		if cancel(); err != nil {
			if isSaidFull(log) {
				break
			}
			// The journal can give back room just as the wait ends.
			if waits++; waits == 10 {
				t.Fatalf("appending gave %v, though the disk is not said to be full", err)
			}
			continue
		}
		must(t, <-done)
		ids = append(ids, id)
	}
	return ids
}

func expectDiskFull(t *testing.T, log router.StoredLog) {
	t.Helper()
	storetest.Eventually(t, "the disk is said to be full", func() bool { return isSaidFull(log) })
}

func isSaidFull(log router.StoredLog) bool { return strings.HasPrefix(log.Usage().Full, "the disk is") }

func drain(t *testing.T, queue router.Queue, ids ...string) {
	t.Helper()
	must(t, queue.Apply(&router.Change{Finished: storetest.Expect(t, queue, ids...), Sync: true}))
}

func TestIntakeStopsAtMinFreeAndResumes(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, disk crowdedDisk) {
		log := storetest.OpenLog(t, mustOpen(t, disk.options), storetest.Spec("a"))
		ids := appendUntilFull(t, log, 1000)
		if len(ids) < 150 || len(ids) > 270 {
			t.Fatalf("%d messages of 50 kB went into 12 MiB", len(ids))
		}
		drain(t, log.Queue("a"), ids...)
		storetest.Append(t, log, storetest.Entry("after", "a"))
	})
}

func TestBallastLetsAFilledDiskDrain(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, disk crowdedDisk) {
		store := mustOpen(t, disk.options)
		ids := appendUntilFull(t, storetest.OpenLog(t, store, storetest.Spec("a")), 100)
		must(t, store.Close())
		disk.fill()
		store = mustOpen(t, disk.options)
		log := storetest.OpenLog(t, store, storetest.Spec("a"))
		expectDiskFull(t, log)
		drain(t, log.Queue("a"), ids...)
		storetest.Eventually(t, "the space is back", func() bool { return sizeOfTree(store.folder.fs, disk.options.Dir) < 1<<20 })
		disk.clear()
		storetest.Append(t, log, storetest.Entry("after", "a"))
		storetest.Eventually(t, "the ballast is back", func() bool { return sizeOfTree(store.folder.fs, store.folder.path(ballastFile)) == 4<<20 })
	})
}

// jam leaves no room at all, and a commit waiting for some.
func jam(t *testing.T, disk crowdedDisk, store *Store, log router.Log) {
	store.space.dropBallast()
	storetest.Eventually(t, "a write is stuck", func() bool {
		disk.fill()
		must(t, log.SetNote("bulk", make([]byte, 100_000)))
		return store.space.isStuck()
	})
}

func TestWritesWaitOutADiskWithNoRoomAtAll(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, disk crowdedDisk) {
		store := mustOpen(t, disk.options)
		log := storetest.OpenLog(t, store, storetest.Spec("a"))
		ids := appendUntilFull(t, log, 50)
		jam(t, disk, store, log)
		_, err := store.db.AsyncFlush() // so that Pebble meets the full disk too
		must(t, err)
		expectDiskFull(t, log)
		must(t, log.Queue("a").Apply(&router.Change{Finished: storetest.Expect(t, log.Queue("a"), ids...)[:10]}))
		disk.clear()
		storetest.Append(t, log, storetest.Entry("after", "a"))
		must(t, store.Close())
		drain(t, storetest.OpenLog(t, mustOpen(t, disk.options), storetest.Spec("a")).Queue("a"), append(ids[10:], "after")...)
	})
}

func TestALogClosesAndOpensAgainOnceTheDiskHasRoom(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, disk crowdedDisk) {
		store := mustOpen(t, disk.options)
		log := storetest.OpenLog(t, store, storetest.Spec("a"))
		ids := appendUntilFull(t, log, 50)
		jam(t, disk, store, log)
		closed := make(chan error, 1)
		go func() { closed <- log.Close() }()
		select {
		case err := <-closed:
			t.Fatalf("closing gave %v on a full disk", err)
		case <-time.After(closePatience + time.Second):
		}
		disk.clear()
		must(t, <-closed)
		drain(t, storetest.OpenLog(t, store, storetest.Spec("a")).Queue("a"), ids...)
	})
}

func TestNothingHangsOnADiskThatStaysFull(t *testing.T) {
	onSmallDisks(t, func(t *testing.T, disk crowdedDisk) {
		store := mustOpen(t, disk.options)
		log := storetest.OpenLog(t, store, storetest.Spec("a"))
		ids := appendUntilFull(t, log, 50)
		jam(t, disk, store, log)
		_, err := store.db.AsyncFlush()
		must(t, err)
		go store.StopWaiting()
		expectError(t, log.Queue("a").Apply(&router.Change{Checkpoint: []byte("doubt"), Sync: true}), "the disk is full")
		expectError(t, store.Close(), "the disk is full")
		disk.fill()
		_, err = Open(disk.options)
		if !isDiskFull(err) {
			t.Fatalf("opening gave %v", err)
		}
		disk.clear()
		drain(t, storetest.OpenLog(t, mustOpen(t, disk.options), storetest.Spec("a")).Queue("a"), ids...)
	})
}

func TestSpaceComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		place := newMemoryPlace(t)
		log := storetest.OpenLog(t, place.Open(), storetest.Spec("a"))
		expectShrink := func(what string, limit int64) {
			t.Helper()
			time.Sleep(10 * time.Second)
			if size := sizeOfTree(place.fs, "/"); size > limit {
				t.Fatalf("the store has %d bytes with %s", size, what)
			}
		}
		appendUntilFull(t, log, 400)
		entries := storetest.ReadAll(t, log.Queue("a"))
		var change router.Change
		for i, entry := range entries {
			if i%100 != 0 {
				change.Finished = append(change.Finished, entry)
			}
		}
		must(t, log.Queue("a").Apply(&change))
		expectShrink("4 of 400 messages left", 1<<20)

		entries = nil
		for i := range 20_000 {
			entries = append(entries, storetest.Entry(fmt.Sprint(i)))
			entries[i].Identity = entries[i].Key
		}
		storetest.Append(t, log, entries...)
		log.Age(61 * time.Minute)
		log.Age(61 * time.Minute)
		expectShrink("its identities forgotten", 400<<10)
	})
}
