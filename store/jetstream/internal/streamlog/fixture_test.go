package streamlog

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

var writeFixture = flag.Bool("write-fixture", false, "write the fixture of the test that -run names, if testdata lacks it")

// fixture is a stream with the route "orders". It is never written again.
type fixture struct {
	Config   jetstream.StreamConfig
	Layout   Layout
	Messages []fixtureMessage
}

type fixtureMessage struct {
	Seq     uint64
	Subject string
	Data    []byte
}

var (
	fixtureHold       = router.Hold{Reason: "refused for good", Since: time.Unix(1700000000, 5)}
	fixtureCheckpoint = bytes.Repeat([]byte("in doubt"), 40_000)
)

// fixtureEntries are a partition's, as they were appended.
func fixtureEntries(partition int) []*router.Entry {
	entries := storetest.Samples("north", "south")[:10]
	entries[0].Identity[15] = byte(partition)
	for i, entry := range entries {
		entry.Unit, entry.Position.Seq = "", uint64(10*partition+i+1)
		inPartition(partition, 2, entry)
	}
	return entries
}

func fixtureSite(t *testing.T) (site, router.LogSpec, *stream) {
	s, spec := newSite(t), partitioned(2, "south", "north")
	s.store = "fixture"
	stream := newStream(s.options(spec))
	t.Cleanup(func() { _ = stream.js.DeleteStream(context.Background(), stream.name) })
	return s, spec, stream
}

func fixturePath(format int) string { return fmt.Sprintf("testdata/format%d.json.gz", format) }

// A format's fixture has two partitions. In each, "north" has finished nothing. "south" has
// parked the first entry and finished the last, with a snapshot between the two.
func TestWriteFixture(t *testing.T) {
	if !*writeFixture {
		t.Skip("needs -write-fixture")
	}
	s, spec, _ := fixtureSite(t)
	appender := s.open(spec, Hold{})
	storetest.Append(t, appender, fixtureEntries(0)...)
	appender.Age(40 * time.Minute)
	storetest.Append(t, appender, fixtureEntries(1)...)
	for _, l := range []waitingLog{appender, s.open(spec, Hold{Partition: 1})} {
		queue := l.Queue("south")
		entries := storetest.ReadAll(t, queue)
		change := router.Change{Holds: []router.ParkedUnit{{Unit: entries[0].Unit, Hold: fixtureHold}}, Checkpoint: fixtureCheckpoint, Sync: true}
		storetest.Park(&change, entries[0]).Position.Part = 2
		must(t, errors.Join(l.SetNote("note", []byte("noted")), queue.Apply(&change)))
		finish(t, queue)
		finish(t, queue, entries[9])
		must(t, l.Close())
	}
	saveFixture(t, appender, fixturePath(Format))
}

func saveFixture(t *testing.T, appender waitingLog, path string) {
	stream := appender.stream
	must(t, stream.dropBallast(t.Context()))
	handle, err := stream.js.Stream(t.Context(), stream.name)
	must(t, err)
	f := fixture{Config: handle.CachedInfo().Config, Layout: appender.Layout()}
	for _, seq := range appender.messages(t, stream.kept(">")) {
		m, err := handle.GetMsg(t.Context(), seq)
		must(t, err)
		f.Messages = append(f.Messages, fixtureMessage{seq, m.Subject, m.Data})
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	must(t, err)
	zipped := gzip.NewWriter(file)
	must(t, errors.Join(json.NewEncoder(zipped).Encode(f), zipped.Close(), file.Close()))
}

func restoreFixture(t *testing.T, js jetstream.JetStream, path string) (f fixture) {
	content, err := os.ReadFile(path)
	must(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(content))
	must(t, err)
	must(t, json.NewDecoder(unzipped).Decode(&f))
	handle, err := js.CreateStream(t.Context(), f.Config)
	must(t, err)
	for _, m := range f.Messages {
		// Copies fill the places of messages that were deleted.
		for {
			ack, err := js.Publish(t.Context(), m.Subject, m.Data)
			if must(t, err); ack.Sequence >= m.Seq {
				break
			}
			must(t, handle.DeleteMsg(t.Context(), ack.Sequence))
		}
	}
	return f
}

func TestEveryFormatOpensWhole(t *testing.T) {
	for format := 1; format <= Format; format++ {
		t.Run(fmt.Sprint(format), func(t *testing.T) {
			s, spec, stream := fixtureSite(t)
			f := restoreFixture(t, stream.js, fixturePath(format))
			for partition := range 2 {
				l, want := s.open(spec, Hold{Partition: partition}), fixtureEntries(partition)
				south := l.Queue("south")
				storetest.Equal(t, storetest.ReadAll(t, l.Queue("north")), want)
				storetest.Equal(t, storetest.ReadAll(t, south), want[1:9])
				want[0].Parked, want[0].Position.Part = true, 2
				storetest.Equal(t, readParked(t, south, want[0].Unit), want[:1])
				units, _ := south.ParkedUnits("", 9)
				checkpoint, _ := south.Checkpoint()
				note, _ := l.Note("note")
				if !slices.Equal(units, []router.ParkedUnit{{Unit: want[0].Unit, Hold: fixtureHold, Entries: 1}}) ||
					!bytes.Equal(checkpoint, fixtureCheckpoint) || string(note) != "noted" || l.Layout() != f.Layout {
					t.Errorf("partition %d has %+v, a checkpoint of %d bytes, the note %q and %v", partition, units, len(checkpoint), note, l.Layout())
				}
			}

			l := s.open(spec, Hold{})
			l.Age(30 * time.Minute)
			for partition, want := range []uint64{99, 11} { // the first has been forgotten
				if owner, err := l.Claim(t.Context(), fixtureEntries(partition)[0].Identity, 99); owner != want {
					t.Errorf("identity %d belongs to %d, %v, want %d", partition, owner, err, want)
				}
			}
			next := storetest.Entry("next", "north")
			if storetest.Append(t, l, next); next.Position.Seq != 21 {
				t.Errorf("the next Seq is %d", next.Position.Seq)
			}
		})
	}
}
