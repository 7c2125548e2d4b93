package streamlog

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

var workloadDestinations = []string{"a", "b"}

// workload plays the source and the dispatchers of a route with a holder for each partition.
type workload struct {
	t        *testing.T
	site     site
	random   *rand.Rand
	replicas int
	logs     []waitingLog

	// unacked is what the source would offer again, and answers is one for each Append of it.
	unacked []int
	answers []chan error
	made    int
	// owed has each lane's messages that were never sent, in order, and synced those that must never be sent again.
	owed    map[lane][]int
	synced  map[sending]bool
	unsure  [][]sending // by partition
	repeats int
}

type lane struct{ destination, unit string }

type sending struct {
	destination string
	number      int
}

func newWorkload(t *testing.T, s site, partitions int, seed uint64) *workload {
	return &workload{
		t: t, site: s, random: rand.New(rand.NewPCG(seed, 1)), logs: make([]waitingLog, partitions),
		owed: map[lane][]int{}, synced: map[sending]bool{}, unsure: make([][]sending, partitions),
	}
}

func (w *workload) start() {
	for partition := range w.logs {
		w.open(partition)
	}
}

func (w *workload) open(partition int) {
	o := w.site.options(partitioned(len(w.logs), workloadDestinations...))
	o.Replicas = w.replicas
	w.logs[partition], w.unsure[partition] = openWith(w.t, o, Hold{Partition: partition}), nil
}

func numbered(n int) *router.Entry {
	entry := identified(strconv.Itoa(n), [][]string{{"a"}, {"b"}, {"a", "b"}}[n%3]...)
	entry.Unit = fmt.Sprint("u", n*n%23)
	return entry
}

func (w *workload) offer(numbers []int) {
	var entries []*router.Entry
	for _, n := range numbers {
		entries = append(entries, numbered(n))
	}
	answer := make(chan error, 1)
	w.answers = append(w.answers, answer)
	must(w.t, w.logs[0].Append(w.t.Context(), entries, func(err error) { answer <- err }))
}

func (w *workload) produce() {
	before := len(w.unacked)
	for range 1 + w.random.IntN(100) {
		w.made++
		w.unacked = append(w.unacked, w.made)
		entry := numbered(w.made)
		for _, name := range entry.To {
			w.owed[lane{name, entry.Unit}] = append(w.owed[lane{name, entry.Unit}], w.made)
		}
	}
	if w.offer(w.unacked[before:]); w.random.IntN(3) == 0 {
		w.awaitAnswers()
	}
}

func (w *workload) awaitAnswers() {
	for _, answer := range w.answers {
		must(w.t, <-answer)
	}
	w.unacked, w.answers = nil, nil
}

// takeOver replaces a holder that has closed, has died, or goes on writing.
func (w *workload) takeOver(partition int) {
	old := w.logs[partition]
	switch w.random.IntN(3) {
	case 0:
		must(w.t, old.Close())
		w.markSynced(partition)
	case 1:
		old.abandon()
	}
	w.open(partition)
	if old.fault() == nil {
		wantErr(w.t, old.Queue("a").Apply(&router.Change{Sync: true}), ErrFenced)
	}
	if partition == 0 {
		w.answers = nil
		w.offer(w.unacked)
	}
}

func (w *workload) markSynced(partition int) {
	for _, sent := range w.unsure[partition] {
		w.synced[sent] = true
	}
	w.unsure[partition] = nil
}

func (w *workload) send(partition int, destination string, entry *router.Entry, change *router.Change) {
	n, _ := strconv.Atoi(entry.Message.ID)
	key, sent := lane{destination, entry.Unit}, sending{destination, n}
	switch owed := w.owed[key]; {
	case w.synced[sent] || slices.Contains(w.unsure[partition], sent):
		w.t.Fatalf("%v was finished, and has come back", sent)
	case len(owed) > 0 && owed[0] < n:
		w.t.Fatalf("%v has passed %d", sent, owed[0])
	case len(owed) > 0 && owed[0] == n:
		w.owed[key] = owed[1:]
	default:
		w.repeats++
	}
	change.Finished, w.unsure[partition] = append(change.Finished, entry), append(w.unsure[partition], sent)
}

// dispatch sends some parked units, and then sends or parks what the log has.
func (w *workload) dispatch(partition int, destination string, parks bool) {
	queue := w.logs[partition].Queue(destination)
	units, err := queue.ParkedUnits("", 1+w.random.IntN(3))
	must(w.t, err)
	var change router.Change
	for _, unit := range units {
		for _, entry := range readParked(w.t, queue, unit.Unit) {
			w.send(partition, destination, entry, &change)
		}
	}
	must(w.t, queue.Apply(&change))

	entries, err := queue.Read(make([]*router.Entry, 0, 1+w.random.IntN(200)), math.MaxInt)
	must(w.t, err)
	change = router.Change{Sync: w.random.IntN(4) == 0}
	parked := map[string]bool{}
	for _, entry := range entries {
		if isParked, _ := queue.IsParked(entry.Unit); isParked || parked[entry.Unit] || parks && w.random.IntN(30) == 0 {
			parked[storetest.Park(&change, entry).Unit] = true
		} else {
			w.send(partition, destination, entry, &change)
		}
	}
	if must(w.t, queue.Apply(&change)); change.Sync {
		w.markSynced(partition)
	}
}

func (w *workload) step() {
	if w.random.IntN(3) == 0 {
		w.produce()
	} else {
		w.dispatch(w.random.IntN(len(w.logs)), workloadDestinations[w.random.IntN(2)], true)
	}
}

// drain ends with all sent, and nothing of it left in the stream.
func (w *workload) drain() {
	w.awaitAnswers()
	zero := w.logs[0]
	storetest.Eventually(w.t, "only the identities are left", func() bool {
		for partition := range w.logs {
			for _, name := range workloadDestinations {
				w.dispatch(partition, name, false)
			}
		}
		return zero.Usage().Bytes == 0
	})
	for key, owed := range w.owed {
		if len(owed) > 0 {
			w.t.Errorf("%v never got %v", key, owed)
		}
	}
	for partition, l := range w.logs {
		must(w.t, l.Close())
		if left := l.count(w.t, l.stream.blocks(partition)); left > 0 {
			w.t.Errorf("partition %d still has %d blocks", partition, left)
		}
	}
}

func TestTakeoversLoseAndReorderNothing(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorkload(t, newSite(t), 2+int(seed), seed)
			w.start()
			for range 200 {
				if w.step(); w.random.IntN(10) == 0 {
					w.takeOver(w.random.IntN(len(w.logs)))
				}
			}
			w.drain()
		})
	}
}
