package local

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

func exportIDs(t *testing.T, options Options, job Exporting) (ids []string, err error) {
	job.Write = func(m *message.Message) error {
		ids = append(ids, m.ID)
		return nil
	}
	return ids, Export(t.Context(), options, job)
}

// killedStore has messages in two flushes and in the journal, all synced.
func killedStore(t *testing.T) (place *memoryPlace, ids []string) {
	place = newMemoryPlace(t)
	log := storetest.OpenLog(t, place.Open(), storetest.Spec("a"))
	for i := range 30 {
		ids = append(ids, fmt.Sprint(i))
		storetest.Append(t, log, storetest.Bulky(ids[i], 5000, router.Assured, "a"))
		if i == 9 || i == 19 {
			place.store.journal.seal()
			must(t, place.store.journal.awaitRoom(t.Context(), 1))
		}
	}
	place.crash(100)
	return place, ids
}

func rewrite(t *testing.T, f folder, path string, change func([]byte) []byte) {
	content, err := f.read(path)
	must(t, err)
	must(t, f.write(path, change(content), 1))
}

func readEverything(options Options) (ids []string, err error) {
	store, err := Open(options)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	log, err := store.OpenLog(storetest.Spec("a"))
	if err != nil {
		return nil, err
	}
	entries, err := log.Queue("a").Read(make([]*router.Entry, 0, 100), 1<<30)
	return storetest.IDs(entries), err
}

// Whatever happens to one file, the store either has every message or says that it is damaged.
func TestDamageIsNeverSilent(t *testing.T) {
	place, want := killedStore(t)
	paths, err := folderOf(place.options()).files()
	must(t, err)
	type damage struct {
		name   string
		change func([]byte) []byte // nil removes the file
		// lost is how many messages it may cost.
		lost int
	}
	damages := []damage{{"removed", nil, 10}, {"halved", func(b []byte) []byte { return b[:len(b)/2] }, 10}, {"last byte cut", func(b []byte) []byte { return b[:max(len(b)-1, 0)] }, 10}}
	for _, percent := range []int{0, 10, 30, 50, 70, 90, 99, 100} {
		damages = append(damages, damage{fmt.Sprint("byte changed at ", percent, "%"), func(b []byte) []byte {
			if len(b) > 0 {
				b[(len(b)-1)*percent/100] ^= 0x5a
			}
			return b
		}, 1})
	}
	noticed := 0
	for _, path := range append(paths, place.fs.PathJoin(place.options().Dir, witnessFile)) {
		for _, damage := range damages {
			what, options := path+" "+damage.name, place.options()
			options.FS = place.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: place.random})
			if damage.change == nil {
				must(t, options.FS.Remove(path))
			} else {
				rewrite(t, folderOf(options), path, damage.change)
			}

			got, err := readEverything(options)
			switch {
			case err == nil && !slices.Equal(got, want):
				t.Errorf("%s: silently gave %q", what, got)
			case err != nil && (!errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "router store export")):
				t.Errorf("%s: %v", what, err)
			case err != nil:
				noticed++
			}

			got, err = exportIDs(t, options, Exporting{})
			inOrder := slices.DeleteFunc(slices.Clone(want), func(id string) bool { return !slices.Contains(got, id) })
			if !slices.Equal(got, inOrder) || len(got) < len(want)-damage.lost || len(got) < len(want) && !errors.Is(err, ErrDamaged) {
				t.Errorf("%s: exported %q, %v", what, got, err)
			}
		}
	}
	if noticed < 3*len(damages) {
		t.Errorf("only %d damages mattered", noticed)
	}
}

func TestTornTailIsNoDamage(t *testing.T) {
	place, want := killedStore(t)
	f := folderOf(place.options())
	paths, err := f.files()
	must(t, err)
	rewrite(t, f, paths[len(paths)-1], func(b []byte) []byte { return append(b, b[:1000]...) })
	storetest.Append(t, storetest.OpenLog(t, place.Open(), storetest.Spec("a")), storetest.Entry("next", "a"))
	place.crash(0)
	if got, err := readEverything(place.options()); !slices.Equal(got, append(want, "next")) {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestNothingIsRemovedFromADamagedStore(t *testing.T) {
	place, _ := killedStore(t)
	f := folderOf(place.options())
	paths, err := f.files()
	must(t, err)
	rewrite(t, f, paths[len(paths)-1], func(b []byte) []byte { return b[:len(b)-1] })
	for range 2 {
		ids, err := exportIDs(t, place.options(), Exporting{Secure: func() error { return nil }})
		if expectError(t, err, paths[len(paths)-1]); len(ids) != 29 {
			t.Fatalf("exported %q", ids)
		}
	}
}
