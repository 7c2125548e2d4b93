package bridgetest

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

// sender sends numbered messages in rounds, as the engine does under exactly_once.
type sender struct {
	t     *trial
	queue *testbroker.Queue
	to    target
	id    bridge.Key

	sink    bridge.Settler
	results *transfer.Recorder
	close   func() error
}

func (t *trial) newSender(queue *testbroker.Queue) *sender {
	t.Helper()
	s := &sender{t: t, queue: queue, id: bridge.KeyOf(rand.Text()), close: func() error { return nil }}
	t.Cleanup(func() { _ = s.close() })
	s.restart()
	s.persist(s.open)
	return s
}

// restart leaves the bridge no memory, as if the process had ended.
func (s *sender) restart() {
	_ = s.close()
	s.to = s.t.reach(s.queue)
}

func (s *sender) open() error {
	_ = s.close()
	opening, cancel := context.WithCancel(s.t.ctx)
	defer cancel()
	s.results = transfer.NewRecorder(maxUnread)
	sink, err := s.to.OpenSink(opening, bridge.SinkSpec{Address: s.to.address, Sender: s.id}, s.results)
	if err == nil {
		s.sink, s.close = sink.(bridge.Settler), sync.OnceValue(sink.Close)
	}
	return err
}

// persist tries until the broker has let go of an earlier sink.
func (s *sender) persist(try func() error) {
	s.t.Helper()
	for err := try(); err != nil; err = try() {
		if s.t.ctx.Err() != nil {
			s.t.Fatal(err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func numbers(first, end int) (all []int) {
	for number := first; number < end; number++ {
		all = append(all, number)
	}
	return all
}

// mark begins a round of the numbered messages, and returns the doubt that it would leave.
func (s *sender) mark(numbers []int) bridge.Doubt {
	doubt := bridge.Doubt{Mark: s.sink.Mark(), SentAt: time.Now()}
	for _, number := range numbers {
		doubt.Keys = append(doubt.Keys, s.id.At(uint64(number)))
	}
	return doubt
}

func (s *sender) send(numbers []int) error {
	var batch []bridge.Envelope
	for _, number := range numbers {
		batch = append(batch, bridge.Envelope{Ref: uint64(number), Message: numbered(number), Key: s.id.At(uint64(number))})
	}
	return s.sink.Send(s.t.ctx, batch)
}

// deliver sends, and returns the numbers that have no result when the sink breaks.
func (s *sender) deliver(numbers []int) (unanswered []int) {
	s.t.Helper()
	unanswered = slices.Clone(numbers)
	for err := s.send(numbers); err == nil && len(unanswered) > 0; {
		var result bridge.Result
		if result, err = s.results.Next(s.t.ctx); err != nil {
			break
		}
		if result.Outcome != bridge.Accepted {
			s.t.Fatalf("message %d is %q: %v", result.Ref, result.Outcome, result.Reason)
		}
		unanswered = slices.DeleteFunc(unanswered, func(number int) bool { return number == int(result.Ref) })
	}
	return unanswered
}

// round marks the messages from first up to end, and has those below sent accepted.
func (s *sender) round(first, sent, end int) bridge.Doubt {
	s.t.Helper()
	doubt := s.mark(numbers(first, end))
	if unanswered := s.deliver(numbers(first, sent)); len(unanswered) > 0 {
		s.t.Fatalf("%d sends have no result: %v", len(unanswered), <-s.results.Failure)
	}
	return doubt
}

func (s *sender) trySettle(doubt bridge.Doubt) ([]bridge.Verdict, error) {
	if err := s.open(); err != nil {
		return nil, err
	}
	return s.sink.Settle(s.t.ctx, doubt)
}

func (s *sender) settle(doubt bridge.Doubt) (verdicts []bridge.Verdict) {
	s.t.Helper()
	s.persist(func() (err error) {
		verdicts, err = s.trySettle(doubt)
		return err
	})
	if len(verdicts) != len(doubt.Keys) {
		s.t.Fatalf("%d verdicts on %d keys", len(verdicts), len(doubt.Keys))
	}
	return verdicts
}

// expect settles a doubt of which just so many arrived, from its start.
func (s *sender) expect(doubt bridge.Doubt, arrived int) {
	s.t.Helper()
	want := slices.Repeat([]bridge.Verdict{bridge.Absent}, len(doubt.Keys))
	for i := range arrived {
		want[i] = bridge.Arrived
	}
	if got := s.settle(doubt); !slices.Equal(got, want) {
		s.t.Fatalf("the verdicts are %v, not %v", got, want)
	}
}

// expectQueued checks that the queue has the messages below end, once and in order.
func (s *sender) expectQueued(queue *testbroker.Queue, end int) {
	s.t.Helper()
	s.round(end, end+1, end+1)
	s.t.read(s.t.reach(queue)).consume(0, end+1)
}
