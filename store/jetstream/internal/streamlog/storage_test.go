package streamlog

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

func (l waitingLog) messages(t testing.TB, subject string) (seqs []uint64) {
	t.Helper()
	must(t, l.stream.each(t.Context(), subject, 0, math.MaxUint64, func(m streamMessage) error { seqs = append(seqs, m.Seq); return nil }))
	return seqs
}

func (l waitingLog) count(t testing.TB, subject string) int { return len(l.messages(t, subject)) }

func readParked(t testing.TB, queue router.Queue, unit string) []*router.Entry {
	t.Helper()
	entries, err := queue.ReadParked(unit, router.Position{}, make([]*router.Entry, 0, 1000), math.MaxInt)
	must(t, err)
	return entries
}

func TestLargeEntriesAndCheckpoints(t *testing.T) {
	s, spec := newSite(t), storetest.Spec("a")
	huge := storetest.Bulky("huge", 9<<20, router.Assured, "a")
	huge.Original = storetest.Bulky("original", 5<<20, router.Assured).Message
	entries := []*router.Entry{storetest.Entry("before", "a"), huge, storetest.Entry("after", "a")}
	storetest.Append(t, s.open(spec, Hold{}), entries...)

	queue := s.open(spec, Hold{}).Queue("a")
	storetest.Equal(t, storetest.ReadAll(t, queue), entries)
	change := router.Change{Checkpoint: huge.Original.Body, Sync: true}
	parked := storetest.Park(&change, huge)
	must(t, queue.Apply(&change))

	l := s.open(spec, Hold{})
	storetest.Equal(t, readParked(t, l.Queue("a"), ""), []*router.Entry{parked})
	if checkpoint, err := l.Queue("a").Checkpoint(); string(checkpoint) != string(change.Checkpoint) {
		t.Errorf("the checkpoint has %d bytes, %v", len(checkpoint), err)
	}
	tooLarge := storetest.Entry("too large", "a")
	tooLarge.Message.Body = make([]byte, maxPieces*maxPiece)
	wantText(t, appendErr(t.Context(), l, tooLarge), "none larger than")
}

func TestWhatIsFinishedLeavesTheStream(t *testing.T) {
	s, spec := newSite(t), storetest.Spec("a")
	l := s.open(spec, Hold{})
	queue, kept := l.Queue("a"), map[string]*router.Entry{}
	for i := range 40 {
		entry := storetest.Entry(fmt.Sprint(i), "a")
		entry.Unit = entry.Message.ID
		storetest.Append(t, l, entry)
		storetest.Expect(t, queue, entry.Unit)
		change := router.Change{Checkpoint: make([]byte, 100<<10), Sync: true}
		if i == 3 { // in flight all along
			kept["log"] = entry
			continue
		}
		parked := storetest.Park(&change, entry)
		must(t, queue.Apply(&change))
		if i == 5 {
			kept["lot"] = parked
		} else {
			finish(t, queue, parked)
		}
	}
	l.abandon()

	l = s.open(spec, Hold{})
	storetest.Eventually(t, "one block and one parcel are left", func() bool {
		return l.count(t, l.stream.blocks(0)) == 1 && l.count(t, l.stream.lot(0)) == 1
	})
	queue = l.Queue("a")
	storetest.Equal(t, readParked(t, queue, "5"), []*router.Entry{kept["lot"]})
	finish(t, queue, append(storetest.Expect(t, queue, "3"), kept["lot"])...)
	for range 4 {
		must(t, queue.Apply(&router.Change{Checkpoint: make([]byte, 100<<10), Sync: true}))
	}
	must(t, l.Close())
	if info, err := l.stream.info(t.Context()); err != nil || info.State.Bytes > ballastSize+2*snapshotAfter || l.Usage().Bytes != 0 {
		t.Errorf("the stream has %d bytes, %v, and the usage is %+v", info.State.Bytes, err, l.Usage())
	}
}

func TestReadAheadIsBounded(t *testing.T) {
	s, spec := newSite(t), storetest.Spec("a")
	appender, body := s.open(spec, Hold{}), make([]byte, 1<<20)
	var ids []string
	for i := range 3 * readAheadBytes >> 20 {
		entry := storetest.Entry(fmt.Sprint(i), "a")
		entry.Message.Body, ids = body, append(ids, entry.Message.ID)
		storetest.Append(t, appender, entry)
	}
	for _, open := range []func() waitingLog{func() waitingLog { return appender }, func() waitingLog { return s.open(spec, Hold{}) }} {
		l := open()
		q := l.queues["a"]
		l.mu.Lock()
		err := l.await(t.Context(), func() bool { return !q.hasRoom() })
		isBehind := q.isBehind()
		l.mu.Unlock()
		if must(t, err); !isBehind {
			t.Error("all of the backlog is in memory")
		}
		storetest.Expect(t, l.Queue("a"), ids...)
	}
}

// readEverything opens the route "orders", and returns the first error in reading it.
func readEverything(t *testing.T, o Options) error {
	l, err := Open(t.Context(), o, Hold{})
	if err != nil {
		return err
	}
	defer l.stop()
	queue := waitingLog{l}.Queue("a")
	if _, err := queue.Read(make([]*router.Entry, 0, 100), math.MaxInt); err != nil {
		return err
	}
	_, err = queue.ReadParked("", router.Position{}, make([]*router.Entry, 0, 100), math.MaxInt)
	return err
}

func TestDamageIsReported(t *testing.T) {
	lose := func(subject string, index int) func(*testing.T, waitingLog) {
		return func(t *testing.T, l waitingLog) {
			seqs := l.messages(t, l.stream.kept(subject))
			must(t, l.stream.delete(t.Context(), seqs[(index+len(seqs))%len(seqs)]))
		}
	}
	for name, harm := range map[string]func(*testing.T, waitingLog){
		"nothing":     nil,
		"first block": lose("log.0", 0), "piece of a block": lose("log.0", 2), "last block": lose("log.0", -1),
		"parcel": lose("lot.0", 0), "identities": lose("log.ids", 1), "journal record": lose("journal.0", 3),
		"everything": func(t *testing.T, l waitingLog) {
			must(t, l.stream.trim(t.Context(), l.stream.kept(">"), math.MaxInt64))
		},
		"stranger's record": func(t *testing.T, l waitingLog) {
			_, err := l.stream.js.Publish(t.Context(), l.stream.journal(0), []byte("not a record"))
			must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, spec := newSite(t), storetest.Spec("a")
			l := s.open(spec, Hold{})
			for _, entry := range []*router.Entry{identified("parked", "a"), identified("1", "a"), storetest.Bulky("2", 3*maxPiece, router.Assured, "a"), identified("3", "a")} {
				storetest.Append(t, l, entry)
			}
			var change router.Change
			storetest.Park(&change, storetest.ReadAll(t, l.Queue("a"))[0])
			must(t, l.Queue("a").Apply(&change))
			must(t, l.Close())
			if harm == nil {
				must(t, readEverything(t, s.options(spec)))
				return
			}
			harm(t, l)
			wantErr(t, readEverything(t, s.options(spec)), ErrDamaged)
		})
	}
}

func TestDeletedStream(t *testing.T) {
	s, spec := newSite(t), partitioned(2, "a")
	busy, idle := s.open(spec, Hold{}), s.open(spec, Hold{Partition: 1})
	storetest.Append(t, busy, storetest.Entry("1", "a"))
	must(t, busy.stream.js.DeleteStream(t.Context(), busy.stream.name))
	_, err := Open(t.Context(), s.options(spec), Hold{})
	wantErr(t, err, ErrGone)

	again := s.open(spec, Hold{})
	if again.Layout().ID == busy.Layout().ID {
		t.Error("the new stream has the old one's ID")
	}
	wantErr(t, appendErr(t.Context(), busy, storetest.Entry("2", "a")), ErrGone)
	storetest.Eventually(t, "the idle holder notices", func() bool { return idle.fault() != nil })
	wantErr(t, idle.fault(), ErrGone)
	storetest.Expect(t, again.Queue("a"))
}

func TestTheWidestRouteFitsAndAWiderIsRefused(t *testing.T) {
	s, spec := newSite(t), partitioned(MaxPartitions)
	for i := range 500 {
		spec.Destinations = append(spec.Destinations, fmt.Sprintf("%0100d", i))
	}
	var entries []*router.Entry
	for partition := range MaxPartitions {
		entries = append(entries, inPartition(partition, MaxPartitions, storetest.Entry("1", spec.Destinations...)))
	}
	l := s.open(spec, Hold{})
	storetest.Append(t, l, entries...)
	storetest.Expect(t, l.Queue(spec.Destinations[499]), "1")

	spec.Destinations = append(spec.Destinations, strings.Repeat("long", 10_000))
	_, err := Declare(t.Context(), s.options(spec))
	wantText(t, err, "max_payload")
}

func TestUnfitStreamsAreRefused(t *testing.T) {
	for text, change := range map[string]func(*jetstream.StreamConfig){
		"format 2":       func(c *jetstream.StreamConfig) { c.Metadata[formatKey] = "2" },
		"no router made": func(c *jetstream.StreamConfig) { c.Metadata = nil },
		"may discard":    func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"NATS 2.12":      func(c *jetstream.StreamConfig) { c.AllowAtomicPublish = false },
	} {
		o := newSite(t).options(storetest.Spec("a"))
		config := openWith(t, o, Hold{}).stream.config
		change(&config)
		_, err := o.JetStream.UpdateStream(t.Context(), config)
		must(t, err)
		_, err = Declare(t.Context(), o)
		wantText(t, err, text)
		_, err = Open(t.Context(), o, Hold{})
		wantText(t, err, text)
	}
}
