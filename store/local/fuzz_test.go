package local

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"math"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

// The fuzzers put sound checksums on their input, or hardly any would reach a parser.

// A store's goroutines cover other code each time, so nearly any input seems new and none can be shrunk.
// By default, Go would try that for a minute with each. The command line still outranks this.
func TestMain(m *testing.M) {
	if err := flag.Set("test.fuzzminimizetime", "5x"); err != nil {
		panic(err)
	}
	m.Run()
}

// stocked is a closed store with a key of every kind.
type stocked struct {
	fs *vfs.MemFS
	// next is the number of the next commit, and pairs has the keys and their values.
	next  uint64
	pairs [][2][]byte
}

func stock(t testing.TB) stocked {
	s := stocked{fs: vfs.NewCrashableMem()}
	store := mustOpen(t, Options{Dir: "/store", FS: s.fs})
	log := storetest.OpenLog(t, store, storetest.Spec("a", "b"))
	storetest.Append(t, log, identified("1", "a", "b"), identified("2", "a"))
	change := router.Change{Holds: []router.ParkedUnit{{Unit: "unit", Hold: router.Hold{Reason: "refused"}}}, Checkpoint: []byte{}}
	storetest.Park(&change, storetest.ReadAll(t, log.Queue("a"))[0])
	must(t, log.Queue("a").Apply(&change))
	must(t, log.SetNote("note", []byte("noted")))
	must(t, scan(store.db, nil, nil, func(it *pebble.Iterator) error {
		s.pairs = append(s.pairs, [2][]byte{bytes.Clone(it.Key()), bytes.Clone(it.Value())})
		return nil
	}))
	must(t, store.Close())
	s.next = store.journal.last + 1
	return s
}

// with is a copy whose journal ends with one more commit.
func (s stocked) with(t *testing.T, commit []byte) Options {
	options := Options{Dir: "/store", FS: s.fs.CrashClone(vfs.CrashCloneCfg{})}
	f := folderOf(options)
	content := appendFrame(nil, commitMagic, binary.BigEndian.AppendUint64(nil, s.next), appending(commit))
	must(t, f.write(f.path(journalFolder, segment{first: s.next}.name()), content, 1))
	return options
}

func commitOf(key, value []byte) []byte {
	e := edit{new(pebble.Batch)}
	e.set(key, value)
	return e.Repr()
}

// useInEveryWay may meet any error, but must neither panic nor hang.
func useInEveryWay(t *testing.T, options Options) {
	_, _ = Summarize(options)
	_, _ = exportIDs(t, options, Exporting{})
	salvage := &exporter{ctx: t.Context(), folder: folderOf(options), reached: map[logID]router.Position{}, keys: map[bridge.Key]bool{}}
	salvage.Write = func(*message.Message) error { return nil }
	salvage.fromFiles()

	if store, err := Open(options); err == nil {
		if log, err := store.OpenLog(storetest.Spec("a", "b")); err == nil {
			_, _ = log.Claim(t.Context(), identified("1").Identity, 9)
			_ = log.Append(t.Context(), []*router.Entry{identified("3", "a")}, func(error) {})
			queue := log.Queue("a")
			entries, _ := queue.Read(make([]*router.Entry, 0, 100), math.MaxInt)
			units, _ := queue.ParkedUnits("", 100)
			for _, unit := range units {
				entries, _ = queue.ReadParked(unit.Unit, router.Position{}, entries, math.MaxInt)
			}
			_ = queue.Apply(&router.Change{Finished: entries})
		}
		_ = store.Close()
	}
	_ = Move(options, Selection{Route: "orders"}, Selection{Route: "sales"})
	_, _ = exportIDs(t, options, Exporting{Secure: func() error { return nil }})
}

func FuzzKeyAndValue(f *testing.F) {
	s := stock(f)
	for _, pair := range s.pairs {
		key, value := pair[0], pair[1]
		f.Add(key[:min(len(key), queueKeySize+1)], []byte(nil), value, false)
		if found, err := readFrame(value, valueMagic); err == nil {
			f.Add(key, key, found.content, true)
			f.Add(key, key[:0], found.content, true)
			f.Add(key, key, []byte{0}, true)
		} else {
			f.Add(key, []byte(nil), value, false)
			f.Add(key, []byte(nil), bytes.Repeat([]byte{0}, len(value)), false)
		}
	}
	f.Fuzz(func(t *testing.T, key, keyInFrame, value []byte, isFramed bool) {
		if isFramed {
			value = appendFrame(nil, valueMagic, keyInFrame, appending(value))
		}
		useInEveryWay(t, s.with(t, commitOf(key, value)))
	})
}

func FuzzCommit(f *testing.F) {
	s := stock(f)
	e := edit{new(pebble.Batch)}
	e.set(s.pairs[0][0], s.pairs[0][1])
	e.delete(s.pairs[2][0])
	e.deletePrefix([]byte{kindIdentity})
	f.Add(e.Repr())
	f.Add(e.Repr()[:13])
	f.Fuzz(func(t *testing.T, commit []byte) {
		// A store costs thousands of times as much, and all that it can do with the others is refuse them.
		if (edit{new(pebble.Batch)}).redo(commit) == nil {
			useInEveryWay(t, s.with(t, commit))
		}
	})
}

func TestACommitThatIsCutShortIsRefused(t *testing.T) {
	s := stock(t)
	options := s.with(t, commitOf(s.pairs[0][0], s.pairs[0][1])[:13])
	if _, err := Open(options); !errors.Is(err, ErrDamaged) {
		t.Errorf("opening gave %v", err)
	}
	useInEveryWay(t, options)
}

func FuzzFrames(f *testing.F) {
	sound := appendFrame(nil, commitMagic, []byte("key"), appending([]byte("content")))
	f.Add(sound[:9], []byte("content"), sound)
	f.Add([]byte(commitMagic+"0000\xff\xff\xff\xff"), sound, sound[:20])
	f.Fuzz(func(t *testing.T, before, content, after []byte) {
		data := append(appendFrame(slices.Clip(before), commitMagic, nil, appending(content)), after...)
		storetest.Frugal(t, len(data), func() {
			for found := range frames(data, commitMagic) {
				if found.start == len(before) && bytes.Equal(found.content, content) {
					return
				}
			}
			t.Error("a sound frame was not found")
		})
	})
}

// Each false start claims nearly all the rest. To check them all would take hours.
func TestFalseStartsDoNotMakeASearchQuadratic(t *testing.T) {
	const size = 32 << 20
	var data []byte
	for len(data) < size {
		data = binary.BigEndian.AppendUint64(append(data, commitMagic...), uint64(size-len(data)))
	}
	data = appendFrame(data, commitMagic, nil, appending([]byte("sound")))
	if found := slices.Collect(frames(data, commitMagic)); len(found) != 1 {
		t.Errorf("%d frames were found", len(found))
	}
}
