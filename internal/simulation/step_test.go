package simulation

import (
	"testing/synctest"
	"time"

	"github.com/wasmrouter/wasmrouter/router"
)

type action struct {
	name   string
	weight int
	do     func()
}

// step does one thing at random.
func (w *world) step() {
	queue, count := pick(w.random, append(w.queues(), w.destinations...)...), pick(w.random, 1, 3, 10, 50)
	eachSink := func(act func(*sink)) func() {
		return func() {
			for _, s := range w.openSinks(queue) {
				act(s)
			}
		}
	}
	// Whatever takes a dispatcher's lock would wait, in real time, for a sync that is held.
	unheld := func(act func()) func() {
		return func() {
			w.process.letSyncsPass(false)
			act()
			synctest.Wait()
		}
	}
	survives := func(level router.Reliability) int {
		if w.reliability > level {
			return 0
		}
		return 2
	}
	pipeline := w.process.pipeline
	actions := []action{
		{"deliver", 20, func() { w.withSource(func(s *source) { s.deliver(min(count, 10)) }) }},
		{"land acks", 20, func() { w.withSource((*source).landAcks) }},
		{"take at " + queue.name, 45, eachSink(func(s *sink) { w.locked(func() { s.take(count) }) })},
		{"confirm at " + queue.name, 45, eachSink(func(s *sink) { w.confirm(s, count) })},
		{"sync", 25, func() { w.process.letSyncsPass(true) }},
		{"wait", 15, func() { w.sleep(time.Duration(count*count) * 20 * time.Millisecond) }},
		{"cut the source", 2, func() { w.locked(w.source.cut) }},
		{"cut " + queue.name, 4, func() { w.locked(queue.cut) }},
		{"change " + queue.name, 6, func() {
			w.locked(func() {
				queue.down, queue.full, queue.forgetful = w.random.IntN(6) == 0, w.random.IntN(4) == 0, w.random.IntN(5) == 0
			})
		}},
		{"kill", survives(router.Reliable), func() { w.crash(100) }},
		{"cut the power", survives(router.Assured), func() { w.crash(0) }},
		{"restart", 1, func() { w.shutDown(); w.start() }},
		{"pause", 1, unheld(func() { w.must(pipeline.Pause("")) })},
		{"resume", 6, unheld(func() { w.must(pipeline.Resume("")) })},
		{"retry all", 1, unheld(func() { w.must(pipeline.RetryAll("", false)) })},
		{"decide doubts", 2, unheld(w.decideDoubts)},
		{"look", 4, unheld(func() { w.checkBounds(pipeline.Status()) })},
	}
	total := 0
	for _, action := range actions {
		total += action.weight
	}
	choice := w.random.IntN(total)
	for _, action := range actions {
		if choice -= action.weight; choice < 0 {
			w.locked(func() { w.note("%s", action.name) })
			action.do()
			return
		}
	}
}
