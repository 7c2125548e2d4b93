package bridgetest

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

// briefWindow is a duplicate window too short to hide a wrong verdict.
const briefWindow = 100 * time.Millisecond

func (t *trial) forgetfulQueue() *testbroker.Queue {
	return t.broker.QueueWith(t, testbroker.QueueOptions{DuplicateWindow: briefWindow})
}

func outlastBriefWindow() { time.Sleep(3 * briefWindow) }

func refusesToSettle(t *trial) {
	queue := t.reach(t.broker.Queue(t), func(endpoint *bridge.Endpoint) { endpoint.DuplicateWindow = time.Hour })
	sink, err := queue.OpenSink(t.ctx, bridge.SinkSpec{Address: queue.address, Sender: bridge.KeyOf("sender")}, transfer.NewRecorder(1))
	if !errors.Is(err, bridge.ErrCannotSettle) {
		t.Fatalf("got %v, %v", sink, err)
	}
}

// To a broker, a confirm that was lost on its way is the same as one that a process
// had not recorded when it ended. The cases lose confirms in the second way.
func settlesArrivedAndAbsent(t *trial) {
	queue := t.broker.Queue(t)
	proxied, proxy := queue.Proxied(t)
	s := t.newSender(proxied)

	// The very first round is lost on its way.
	doubt := s.mark(numbers(0, 20))
	proxy.Silence()
	t.must(s.send(numbers(0, 20)))
	s.restart()
	proxy.EndSilent()
	s.expect(doubt, 0)

	doubt = s.round(0, 20, 20)
	s.restart()
	s.expect(doubt, 20)

	// This one takes more than one transaction, and its end is never sent.
	doubt = s.round(20, 620, 700)
	for range 3 {
		s.restart()
		s.expect(doubt, 600)
		s.sink.Mark() // A mark that was never stored changes nothing.
	}
	s.expectQueued(queue, 620)
}

func settlesLateDelivery(t *trial) {
	const count = 20
	queue := t.forgetfulQueue()
	proxied, proxy := queue.Proxied(t)
	s := t.newSender(proxied)
	doubt := s.mark(numbers(0, count))
	proxy.HoldFrom(t.suite.CommitText)
	t.must(s.send(numbers(0, count)))
	last := cmp.Or(t.suite.CommitText, string(numbered(count-1).Body))
	s.persist(func() error {
		if !proxy.Holds(last) {
			return errors.New("the sends did not reach the proxy")
		}
		return nil
	})
	s.restart()
	if verdicts, err := s.trySettle(doubt); err == nil {
		t.Fatalf("while the sends may yet arrive, the verdicts are %v", verdicts)
	}
	proxy.DeliverLate()
	s.expect(doubt, count)
	s.expectQueued(queue, count)
}

func settlesPastTheDuplicateWindow(t *trial) {
	queue := t.forgetfulQueue()
	s := t.newSender(queue)
	s.round(0, 10, 10)
	t.fill(t.reach(queue), 10, 50)
	doubt := s.round(50, 70, 90)
	s.restart()
	t.fill(t.reach(queue), 70, 500)
	outlastBriefWindow()
	s.expect(doubt, 20)
	s.expectQueued(queue, 500)
}

func (t *trial) consumeFrom(queue *testbroker.Queue, first, end int) {
	t.Helper()
	source := t.read(t.reach(queue))
	source.consume(first, end)
	t.must(source.close())
}

func settlesWhatWasConsumed(t *trial) {
	queue := t.broker.Queue(t)
	s := t.newSender(queue)
	doubt := s.round(0, 20, 30)
	s.restart()
	t.fill(t.reach(queue), 20, 25)
	t.consumeFrom(queue, 0, 25)
	s.expect(doubt, 20)

	// Past the window too, there may be no telling. But nothing must be wrong.
	queue = t.forgetfulQueue()
	s = t.newSender(queue)
	doubt = s.round(0, 20, 30)
	s.restart()
	t.consumeFrom(queue, 0, 10)
	outlastBriefWindow()
	verdicts := s.settle(doubt)
	if slices.Contains(verdicts[:10], bridge.Absent) || slices.Contains(verdicts[20:], bridge.Arrived) ||
		slices.ContainsFunc(verdicts[10:20], func(verdict bridge.Verdict) bool { return verdict != bridge.Arrived }) {
		t.Fatalf("the verdicts are %v", verdicts)
	}
}

func settlesAfterAKill(t *trial) {
	t.broker = t.suite.Kind.Private(t)
	kept, consumed, confirmed := t.newSender(t.broker.Queue(t)), t.newSender(t.broker.Queue(t)), t.newSender(t.broker.Queue(t))
	kept.round(0, 10, 10)
	keptDoubt, consumedDoubt, confirmedDoubt := kept.round(10, 30, 40), consumed.round(0, 20, 30), confirmed.round(0, 20, 30)
	t.consumeFrom(consumed.queue, 0, 20)
	t.consumeFrom(confirmed.queue, 0, 20)
	t.broker.Kill()
	t.must(t.broker.Start())

	kept.restart()
	kept.expect(keptDoubt, 20)
	kept.expectQueued(kept.queue, 30)

	consumed.restart()
	if verdicts := consumed.settle(consumedDoubt); slices.Contains(verdicts[:20], bridge.Absent) || slices.Contains(verdicts[20:], bridge.Arrived) {
		t.Fatalf("the verdicts are %v", verdicts)
	}

	// A process that lives on has had the confirms, and doubts only the rest.
	confirmedDoubt.Keys = confirmedDoubt.Keys[20:]
	confirmed.expect(confirmedDoubt, 0)
}

func exactlyOnceThroughCuts(t *trial) {
	const rounds, size, latency = 30, 40, time.Millisecond
	queue := t.forgetfulQueue()
	proxied, proxy := queue.Proxied(t)
	proxy.SetLatency(latency)
	s, random := t.newSender(proxied), rand.New(rand.NewPCG(1, 2))
	next, tally := 0, map[bridge.Verdict]int{}
	for range rounds {
		batch := numbers(next, next+size)
		doubt, cut := s.mark(batch), make(chan struct{})
		time.AfterFunc(time.Duration(random.Int64N(int64(10*latency))), func() { proxy.Cut(); close(cut) })
		unanswered := s.deliver(batch)
		<-cut
		if random.IntN(2) == 0 {
			s.restart()
		} else {
			next += size - len(unanswered)
			doubt.Keys = doubt.Keys[size-len(unanswered):]
		}
		// What arrived is a prefix, or the queue will show otherwise.
		for _, verdict := range s.settle(doubt) {
			if tally[verdict]++; verdict == bridge.Arrived {
				next++
			}
		}
		if tally[bridge.Absent] > 0 && random.IntN(8) == 0 {
			outlastBriefWindow()
		}
	}
	t.Logf("%d arrived, %d absent", tally[bridge.Arrived], tally[bridge.Absent])
	if tally[bridge.Unsettled]+tally[bridge.Covered] > 0 {
		t.Fatalf("not all was settled: %v", tally)
	}
	s.expectQueued(queue, next)
}
