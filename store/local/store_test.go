package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

// readTree returns the content of each file.
func readTree(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			content, readErr := os.ReadFile(filepath.Join(dir, path))
			files[path], err = string(content), readErr
		}
		return err
	}))
	return files
}

func TestFolderIsGuarded(t *testing.T) {
	options := Options{Dir: filepath.Join(t.TempDir(), "new", "store"), MinFree: 1 << 20}
	if _, err := Inspect(options.Dir); !errors.Is(err, ErrNoStore) {
		t.Fatal(err)
	}
	store := mustOpen(t, options)
	log := storetest.OpenLog(t, store, storetest.Spec("a", "idle"))
	storetest.Append(t, log, storetest.Entry("1", "a"))
	storetest.Append(t, log, storetest.Bulky("2", 1, router.Express, "a"))
	want := []Backlog{{Route: "orders", Destination: "a", Depth: router.Depth{Entries: 2}}}
	if got, err := store.Backlogs(); !reflect.DeepEqual(got, want) {
		t.Errorf("the backlogs are %+v, %v", got, err)
	}
	_, openErr := Open(options)
	if _, err := Inspect(options.Dir); !errors.Is(err, ErrInUse) || !errors.Is(openErr, ErrInUse) {
		t.Fatal(err, openErr)
	}
	must(t, store.Close())

	before := readTree(t, options.Dir)
	if got, err := Inspect(options.Dir); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(before, readTree(t, options.Dir)) {
		t.Errorf("Inspect gave %+v, %v, or changed a file", got, err)
	}
	for path := range before {
		if info, err := os.Stat(filepath.Join(options.Dir, path)); runtime.GOOS != "windows" && (err != nil || info.Mode()&0o077 != 0) {
			t.Errorf("others can read %s", path)
		}
	}

	must(t, os.WriteFile(filepath.Join(options.Dir, formatFile), []byte("wasmrouter store, format 2\n"), 0o600))
	_, err := Open(options)
	expectError(t, err, "it has format 2")
	_, err = Open(Options{Dir: filepath.Dir(options.Dir)})
	expectError(t, err, `other things in it, such as "store"`)
}

func TestLevelsWaitForTheirOwnSafety(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const syncTime = 20 * time.Millisecond
		disk := vfs.NewCrashableMem()
		slow := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if isSync(op) && strings.Contains(op.Path, journalFolder) {
				time.Sleep(syncTime)
			}
			return nil
		}))
		log := storetest.OpenLog(t, mustOpen(t, Options{Dir: "store", FS: slow}), storetest.Spec("a"))
		const powerCut, kill = 0, 100
		survivors := func(unsyncedPercent int, ids ...string) {
			t.Helper()
			copied := disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: newMemoryPlace(t).random})
			storetest.Expect(t, storetest.OpenLog(t, mustOpen(t, Options{Dir: "store", FS: copied}), storetest.Spec("a")).Queue("a"), ids...)
		}

		began := time.Now()
		storetest.Append(t, log, storetest.Bulky("express", 1, router.Express, "a"))
		storetest.Append(t, log, storetest.Bulky("reliable", 1, router.Reliable, "a"))
		storetest.Expect(t, log.Queue("a"), "express", "reliable")
		if time.Since(began) > 0 {
			t.Error("the weaker levels waited for a sync")
		}
		survivors(kill, "reliable")
		survivors(powerCut)
		time.Sleep(100 * time.Millisecond)
		survivors(powerCut, "reliable")

		var done atomic.Int32
		began = time.Now()
		for _, level := range []router.Reliability{router.Assured, router.Reliable, router.Assured} {
			entry := storetest.Bulky("assured", 1, level, "a")
			entry.Identity = entry.Key
			must(t, log.Append(t.Context(), []*router.Entry{entry}, func(error) { done.Add(1) }))
		}
		storetest.Append(t, log, storetest.Bulky("behind", 1, router.Express, "a"))
		synctest.Wait()
		storetest.Expect(t, log.Queue("a"))
		if done.Load() > 0 || time.Since(began) > 0 {
			t.Error("Append waited for the sync, or done did not")
		}
		time.Sleep(2*syncTime + time.Millisecond)
		if done.Load() != 3 {
			t.Error("the appends did not share two syncs")
		}
		storetest.Expect(t, log.Queue("a"), "assured", "behind")
		survivors(powerCut, "reliable", "assured")
	})
}

// A failure at any point of making a store must leave a folder that can be used.
func TestInterruptedCreation(t *testing.T) {
	for budget, finished := int32(0), false; !finished; budget++ {
		place := newMemoryPlace(t)
		var used atomic.Int32
		var atCut atomic.Pointer[vfs.MemFS]
		options := place.options()
		options.FS = errorfs.Wrap(place.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if isSync(op) && used.Add(1) == budget+1 {
				atCut.Store(place.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * int(budget%3), RNG: place.random}))
			}
			return nil
		}))
		must(t, mustOpen(t, options).Close())
		if finished = atCut.Load() == nil; !finished {
			place.fs = atCut.Load()
			storetest.Append(t, storetest.OpenLog(t, place.Open(), storetest.Spec("a")), storetest.Entry("1", "a"))
			place.Close()
		}
	}
}

func TestFailedSyncBreaksTheStore(t *testing.T) {
	var failing atomic.Bool
	disk := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && isSync(op) {
			return errors.New("input/output error")
		}
		return nil
	}))
	store := mustOpen(t, Options{Dir: "store", FS: disk})
	log, done := storetest.OpenLog(t, store, storetest.Spec("a")), make(chan error, 1)
	must(t, log.Queue("a").Apply(&router.Change{Sync: true}))
	failing.Store(true)
	must(t, log.Append(t.Context(), []*router.Entry{storetest.Entry("1", "a")}, func(err error) { done <- err }))
	expectError(t, <-done, "input/output error")
	failing.Store(false)
	expectError(t, log.Append(t.Context(), nil, nil), "input/output error")
	expectError(t, store.Close(), "input/output error")
}

func TestSeqStaysAheadPastAReservation(t *testing.T) {
	place := newMemoryPlace(t)
	opened := storetest.OpenLog(t, place.Open(), storetest.Spec("a"))
	var last *router.Entry
	for range 3 {
		opened.(*log).head.nextBatch += batchStride / 2
		last = storetest.Bulky("lost", 1, router.Express, "a")
		storetest.Append(t, opened, last)
		must(t, opened.Queue("a").Apply(&router.Change{Sync: true}))
	}
	place.crash(0)
	next := storetest.Entry("next", "a")
	storetest.Append(t, storetest.OpenLog(t, place.Open(), storetest.Spec("a")), next)
	if next.Position.Seq <= last.Position.Seq {
		t.Errorf("Seq %d came after %d", next.Position.Seq, last.Position.Seq)
	}
}

func TestStalledRoutesLeaveMemoryForOthers(t *testing.T) {
	store := newMemoryPlace(t).Open()
	for _, route := range []string{"first", "second"} {
		log := storetest.OpenLog(t, store, router.LogSpec{Route: route, Destinations: []string{"a"}})
		for range maxUnwrittenPerLog >> 20 {
			storetest.Append(t, log, storetest.Bulky("stalled", 1<<20, router.Express, "a"))
		}
	}
	log := storetest.OpenLog(t, store, storetest.Spec("a"))
	storetest.Append(t, log, storetest.Bulky("small", 10, router.BestEffort, "a"))
	storetest.Expect(t, log.Queue("a"), "small")
}
