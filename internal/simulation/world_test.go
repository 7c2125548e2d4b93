package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/router"
)

// stormSteps is how many steps are taken at random before everything is allowed to work.
const stormSteps = 400

// world is the brokers and the disk around the router, and what has happened so far.
type world struct {
	scenario
	t *testing.T
	// plant may put a fault between the engine and the store.
	plant              func(router.Store) router.Store
	random, diskRandom *rand.Rand
	mended             atomic.Bool
	process            *process

	mu           sync.Mutex
	disk         *vfs.MemFS
	source       sourceQueue
	destinations []*sinkQueue
	dead         *sinkQueue
	history      []string
	violation    string
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 1)), diskRandom: rand.New(rand.NewPCG(seed, 2)), disk: vfs.NewCrashableMem()}
	w.scenario = newScenario(w.random)
	newQueue := func(name string) *sinkQueue {
		return &sinkQueue{name: name, isDead: name == "dead", keys: map[bridge.Key]bool{}, copies: map[string]int{}, excused: map[string]bool{}}
	}
	for i := range w.scenario.destinations {
		w.destinations = append(w.destinations, newQueue(fmt.Sprint("to", i)))
	}
	w.dead = newQueue("dead")
	for _, order := range w.orders {
		w.source.messages = append(w.source.messages, w.message(order))
		// Under exactly-once, producers repeat themselves.
		if earlier := w.orders[w.random.IntN(order.number+1)]; w.guarantee == router.ExactlyOnce && w.random.IntN(8) == 0 {
			w.source.messages = append(w.source.messages, w.message(earlier))
		}
	}
	w.source.acked = make([]bool, len(w.source.messages))
	return w
}

func (w *world) queues() []*sinkQueue { return append([]*sinkQueue{w.dead}, w.destinations...) }

func (w *world) must(err error) {
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) note(format string, values ...any) {
	w.history = append(w.history, fmt.Sprintf(format, values...))
}

// locked changes the world, and lets the router do all that follows from it.
func (w *world) locked(change func()) {
	w.mu.Lock()
	change()
	w.mu.Unlock()
	synctest.Wait()
}

func (w *world) sleep(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

// run returns the first promise that was broken, if any.
func (w *world) run() string {
	w.start()
	for step := 0; step < stormSteps && w.violation == ""; step++ {
		w.step()
	}

	w.process.letSyncsPass(false)
	w.must(w.process.pipeline.Resume(""))
	w.locked(func() {
		for _, queue := range w.queues() {
			queue.down, queue.full, queue.forgetful = false, false, false
		}
	})
	mayLose := w.guarantee == router.AtMostOnce
	if isFree := w.freeOrders(); isFree != nil && !mayLose {
		w.await("while other units were held", func() string { return w.firstMissing(isFree) })
	}
	w.mended.Store(true)
	w.await("at the end", func() string {
		if missing := w.firstMissing(func(order) bool { return !mayLose }); missing != "" {
			return missing
		}
		return w.leftover()
	})
	w.shutDown()
	return w.violation
}

// await lets everything work until nothing is lacking.
func (w *world) await(when string, lacking func() string) {
	for round := 0; w.violation == "" && lacking() != ""; round++ {
		if round == 600 {
			w.note("%s", w.waiting())
			w.violate("lost or stuck %s: %s", when, lacking())
		}
		w.flow()
		w.decideDoubts()
		w.sleep(time.Second)
	}
}

func (w *world) leftover() (what string) {
	w.locked(func() {
		if !w.source.isEmpty() {
			what = "the source is not empty"
		}
	})
	for _, to := range w.process.pipeline.Status().Destinations {
		if to.Pending > 0 || to.HeldUnits > 0 {
			what = fmt.Sprintf("%s has %d pending and %d held", to.Name, to.Pending, to.HeldUnits)
		}
	}
	return what
}

// flow moves everything along once.
func (w *world) flow() {
	w.withSource(func(s *source) { s.landAcks(); s.deliver(100) })
	for _, queue := range w.queues() {
		for _, s := range w.openSinks(queue) {
			w.locked(func() {
				for len(s.batches) > 0 {
					s.take(1000)
				}
			})
			w.confirm(s, 1000)
		}
	}
}

func (w *world) withSource(act func(*source)) {
	w.locked(func() {
		if w.source.attached != nil {
			act(w.source.attached)
		}
	})
}

func (w *world) openSinks(queue *sinkQueue) (sinks []*sink) {
	w.locked(func() { sinks = append(sinks, queue.open...) })
	return sinks
}

// confirm reports results one by one, so that the router cannot see more or fewer by chance.
func (w *world) confirm(s *sink, count int) {
	for ; count > 0 && len(s.results) > 0; count-- {
		w.locked(func() {
			if slices.Contains(s.queue.open, s) {
				s.reporter.Report(s.results[0])
			}
			s.results = s.results[1:]
		})
	}
}

// decideDoubts is the operator, who looks at the destination and then retries or skips.
func (w *world) decideDoubts() {
	pipeline := w.process.pipeline
	units, err := pipeline.Held("", 1000)
	w.must(err)
	for _, unit := range units {
		if synctest.Wait(); !unit.InDoubt {
			continue
		}
		shown, err := pipeline.HeldMessages(unit.Destination, unit.Unit)
		if errors.Is(err, router.ErrNotFound) {
			w.note("%s is no longer held", unit.Unit)
			continue
		}
		w.must(err)
		w.note("the operator decides on %s at %s", shown[0].Message.Body, unit.Destination)
		queue := w.destinations[slices.IndexFunc(w.destinations, func(q *sinkQueue) bool { return q.name == unit.Destination })]
		if queue.copies[string(shown[0].Message.Body)] > 0 {
			_, err = pipeline.Skip(context.Background(), unit.Destination, unit.Unit)
		} else {
			_, err = pipeline.Retry(unit.Destination, unit.Unit)
		}
		w.must(err)
	}
	synctest.Wait()
}

// waiting describes the orders with a fate, and what the router holds.
func (w *world) waiting() string {
	held, err := w.process.pipeline.Held("", 1000)
	w.must(err)
	text := fmt.Sprintf("orders, with their units and fates: %v", w.orders)
	for _, unit := range held {
		text += fmt.Sprintf("\nheld at %s: %d of unit %q from %s: %s", unit.Destination, unit.Messages, unit.Unit, unit.MessageID, unit.Reason)
	}
	return text
}
