package storetest

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/router"
)

const modelSeeds, modelSteps = 8, 250

var modelDestinations = [...]string{"a", "b", "c"}

// state is what a log should hold.
type state struct {
	queues     [len(modelDestinations)]queueState
	identities map[bridge.Key]bool
}

type queueState struct {
	log, lot   []*router.Entry // in order
	holds      map[string]router.Hold
	checkpoint string
}

func (s state) clone() state {
	s.identities = maps.Clone(s.identities)
	for i, q := range s.queues {
		s.queues[i] = queueState{slices.Clone(q.log), slices.Clone(q.lot), maps.Clone(q.holds), q.checkpoint}
	}
	return s
}

// spell leaves out the entries of the log whose level is weaker than weakest.
func (s state) spell(weakest router.Reliability) string {
	var text strings.Builder
	for i, q := range s.queues {
		fmt.Fprintf(&text, "\n%s: checkpoint %q, holds", modelDestinations[i], q.checkpoint)
		for _, unit := range slices.Sorted(maps.Keys(q.holds)) {
			fmt.Fprint(&text, " ", unit, q.holds[unit].Reason, q.holds[unit].Since.UnixNano())
		}
		for _, entry := range slices.Concat(q.log, q.lot) {
			if entry.Parked || entry.Reliability <= weakest {
				fmt.Fprint(&text, " ", entry.Message.ID, entry.Position, entry.Unit, entry.To, entry.Parked)
			}
		}
	}
	return text.String()
}

type model struct {
	t      *testing.T
	place  Place
	random *rand.Rand
	store  router.Store
	log    router.StoredLog

	state
	// read counts the entries at the front of each queue's log that it has given.
	read [len(modelDestinations)]int
	// history has the state after each step. A crash may go back as far as safe.
	history []state
	safe    int
	lastSeq uint64
	made    int
}

// RunModel does random things to a store, power cuts too, and compares it with a simple model.
func RunModel(t *testing.T, place Place, seed uint64) {
	m := &model{t: t, place: place, random: rand.New(rand.NewPCG(seed, 0)), store: place.Open()}
	m.identities = map[bridge.Key]bool{}
	for i := range m.queues {
		m.queues[i].holds = map[string]router.Hold{}
	}
	m.openLog()
	m.record()
	for range modelSteps {
		switch queue, dice := m.random.IntN(len(m.queues)), m.random.IntN(100); {
		case dice < 25:
			m.append()
		case dice < 55:
			m.readSome(queue)
		case dice < 93:
			m.change(queue)
		case dice < 96:
			m.place.Close()
			m.store, m.safe = m.place.Open(), len(m.history)
			if got, want := m.observe().spell(router.BestEffort), m.spell(router.BestEffort); got != want {
				t.Fatalf("after reopening:%s\nwant:%s", got, want)
			}
		default:
			m.cut()
		}
		m.record()
		m.checkDepths()
	}
}

func (m *model) openLog() {
	destinations := slices.Clone(modelDestinations[:])
	m.random.Shuffle(len(destinations), func(i, j int) { destinations[i], destinations[j] = destinations[j], destinations[i] })
	m.log = OpenLog(m.t, m.store, Spec(destinations...))
	clear(m.read[:])
}

func (m *model) queue(i int) router.Queue { return m.log.Queue(modelDestinations[i]) }

// record ends a step with a note, which tells after a crash how far the store got.
func (m *model) record() {
	Must(m.t, m.log.SetNote("step", []byte(strconv.Itoa(len(m.history)))))
	m.history = append(m.history, m.clone())
}

func (m *model) unit() string { return fmt.Sprint("u", m.random.IntN(5)) }

func (m *model) append() {
	var offered, taken []*router.Entry
	level, mixed := router.Assured+router.Reliability(m.random.IntN(4)), m.random.IntN(4) == 0
	for range 1 + m.random.IntN([]int{3, 10, 100}[m.random.IntN(3)]) {
		m.made++
		entry, first := Entry(strconv.Itoa(m.made)), m.random.IntN(len(m.queues))
		entry.To, entry.Unit, entry.Reliability = modelDestinations[first:first+1+m.random.IntN(len(m.queues)-first)], m.unit(), level
		if mixed {
			entry.Reliability = router.Assured + router.Reliability(m.random.IntN(4))
		}
		if entry.Reliability <= router.Reliable && m.random.IntN(2) == 0 {
			entry.Identity = bridge.KeyOf(strconv.Itoa(m.random.IntN(m.made)))
		}
		if offered = append(offered, entry); !m.identities[entry.Identity] {
			taken, m.identities[entry.Identity] = append(taken, entry), !entry.Identity.IsZero()
		}
	}
	Append(m.t, m.log, offered...)
	for _, entry := range taken {
		if entry.Position.Seq <= m.lastSeq {
			m.t.Fatalf("message %s has Seq %d after %d", entry.Message.ID, entry.Position.Seq, m.lastSeq)
		}
		if m.lastSeq = entry.Position.Seq; entry.Reliability == router.Assured {
			m.safe = len(m.history)
		}
		for _, name := range entry.To {
			q := &m.queues[slices.Index(modelDestinations[:], name)]
			q.log = append(q.log, entry)
		}
	}
}

func (m *model) readSome(i int) {
	count, maxBytes := 1+m.random.IntN(150), math.MaxInt
	got := make([]*router.Entry, 0, count)
	if m.random.IntN(10) == 0 {
		count, maxBytes = 1, 1
	}
	got, err := m.queue(i).Read(got, maxBytes)
	Must(m.t, err)
	unread := m.queues[i].log[m.read[i]:]
	Equal(m.t, got, unread[:min(count, len(unread))])
	m.read[i] += len(got)

	unit, after := m.unit(), router.Position{}
	want := ofUnit(m.queues[i].lot, unit)
	if parked, err := m.queue(i).IsParked(unit); parked != (len(want) > 0) || err != nil {
		m.t.Fatalf("IsParked(%s) is %v, %v, with %d entries", unit, parked, err, len(want))
	}
	if skip := m.random.IntN(len(want) + 1); skip > 0 {
		after, want = want[skip-1].Position, want[skip:]
	}
	got, err = m.queue(i).ReadParked(unit, after, got[:0], maxBytes)
	Must(m.t, err)
	Equal(m.t, got, want[:min(count, len(want))])
}

func ofUnit(entries []*router.Entry, unit string) []*router.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(entry *router.Entry) bool { return entry.Unit != unit })
}

func byPosition(a, b *router.Entry) int { return a.Position.Compare(b.Position) }

func (m *model) change(i int) {
	q, change := &m.queues[i], router.Change{Sync: m.random.IntN(10) == 0}
	var kept []*router.Entry
	for _, entry := range q.log[:m.read[i]] {
		switch dice := m.random.IntN(20); {
		case dice < 14:
			change.Finished = append(change.Finished, entry)
		case dice < 16:
			parked := Park(&change, entry)
			parked.Position.Part = uint32(dice % 2)
			q.lot = append(q.lot, parked)
		default:
			kept = append(kept, entry)
		}
	}
	q.log, m.read[i] = append(kept, q.log[m.read[i]:]...), len(kept)
	slices.SortFunc(q.lot, byPosition)

	held := router.ParkedUnit{Unit: m.unit()}
	delete(q.holds, held.Unit)
	if m.random.IntN(4) > 0 {
		held.Hold = router.Hold{Reason: "refused", Since: time.Unix(0, m.random.Int64())}
		q.holds[held.Unit] = held.Hold
	}
	change.Holds = append(change.Holds, held)
	q.lot = slices.DeleteFunc(q.lot, func(entry *router.Entry) bool {
		finished := m.random.IntN(4) == 0
		if finished {
			change.Finished = append(change.Finished, entry)
		}
		return finished
	})
	maps.DeleteFunc(q.holds, func(unit string, _ router.Hold) bool { return len(ofUnit(q.lot, unit)) == 0 })
	if m.random.IntN(3) == 0 {
		q.checkpoint = strconv.Itoa(len(m.history))
		change.Checkpoint = []byte(q.checkpoint)
	}
	Must(m.t, m.queue(i).Apply(&change))
	if change.Sync {
		m.safe = len(m.history)
	}
}

func (m *model) checkDepths() {
	for i, q := range m.queues {
		want := router.Depth{Entries: len(q.log) + len(q.lot), Parked: len(q.lot), HeldUnits: len(q.holds)}
		if got := m.queue(i).Depth(); got != want {
			m.t.Fatalf("the depth of %s is %+v, want %+v", modelDestinations[i], got, want)
		}
	}
}

// observe reads all that the newly opened store has, and leaves its log open and unread.
func (m *model) observe() (found state) {
	m.openLog()
	for i := range found.queues {
		checkpoint, err := m.queue(i).Checkpoint()
		Must(m.t, err)
		q := queueState{log: ReadAll(m.t, m.queue(i)), holds: map[string]router.Hold{}, checkpoint: string(checkpoint)}
		for from := ""; ; {
			units, err := m.queue(i).ParkedUnits(from, 1)
			if Must(m.t, err); len(units) == 0 {
				break
			}
			unit := units[0]
			entries, err := m.queue(i).ReadParked(unit.Unit, router.Position{}, make([]*router.Entry, 0, unit.Entries+1), math.MaxInt)
			if Must(m.t, err); len(entries) != unit.Entries {
				m.t.Fatalf("%+v has %d entries", unit, len(entries))
			}
			if q.lot, from = append(q.lot, entries...), unit.Unit+"\x00"; unit.Hold.IsSet() {
				q.holds[unit.Unit] = unit.Hold
			}
		}
		slices.SortFunc(q.lot, byPosition)
		found.queues[i] = q
	}
	Must(m.t, m.log.Close())
	m.openLog()
	return found
}

// cut checks that a power cut leaves the state after some step that is not before the last sync.
func (m *model) cut() {
	m.place.Cut()
	m.store = m.place.Open()
	found := m.observe()
	note, err := m.log.Note("step")
	Must(m.t, err)
	noted, _ := strconv.Atoi(string(note))
	for step := max(noted, m.safe); step <= noted+1 && step < len(m.history); step++ {
		if then := m.history[step]; then.spell(router.Reliable) == found.spell(router.Reliable) {
			found.identities = maps.Clone(then.identities)
			m.state, m.safe = found, len(m.history)
			m.record()
			Must(m.t, m.queue(0).Apply(&router.Change{Sync: true}))
			return
		}
	}
	m.t.Fatalf("after a power cut at step %d, with step %d synced and step %d noted:%s\nwant:%s",
		len(m.history), m.safe, noted, found.spell(router.Reliable), m.history[noted].spell(router.Reliable))
}
