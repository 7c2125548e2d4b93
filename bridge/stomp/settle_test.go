package stomp_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

// settling is an open sink to an ActiveMQ queue, whose name also identifies the sender.
type settling struct {
	bridge.Settler
	t       testing.TB
	sender  bridge.Key
	results *transfer.Recorder
}

func openSettler(t testing.TB, queue *testbroker.Queue) *settling {
	t.Helper()
	s := &settling{t: t, sender: bridge.KeyOf(queue.Name), results: transfer.NewRecorder(1024)}
	for ctx := patient(t); ; time.Sleep(time.Millisecond) {
		sink, err := stomp.New(queue.Endpoint()).OpenSink(ctx, bridge.SinkSpec{Address: queue.Address(), Sender: s.sender}, s.results)
		if err == nil {
			s.Settler = sink.(bridge.Settler)
			t.Cleanup(func() { _ = sink.Close() })
			return s
		}
		if ctx.Err() != nil || !strings.Contains(err.Error(), "an earlier connection") {
			t.Fatal(err)
		}
	}
}

// round marks and sends the numbered messages, and returns a doubt that has one more.
func (s *settling) round(first, end int, nth func(int) *message.Message) bridge.Doubt {
	doubt := bridge.Doubt{Mark: s.Mark()}
	var batch []bridge.Envelope
	for number := first; number < end; number++ {
		batch = append(batch, bridge.Envelope{Message: nth(number), Key: s.sender.At(uint64(number))})
		doubt.Keys = append(doubt.Keys, s.sender.At(uint64(number)))
	}
	ctx := patient(s.t)
	must(s.t, s.Send(ctx, batch))
	for range batch {
		result, err := s.results.Next(ctx)
		must(s.t, errors.Join(err, result.Reason))
	}
	doubt.Keys = append(doubt.Keys, s.sender.At(uint64(end)))
	return doubt
}

func (s *settling) want(doubt bridge.Doubt, sent, unsent bridge.Verdict) {
	s.t.Helper()
	got, err := s.Settle(patient(s.t), doubt)
	must(s.t, err)
	if want := append(slices.Repeat([]bridge.Verdict{sent}, len(doubt.Keys)-1), unsent); !slices.Equal(got, want) {
		s.t.Fatalf("the verdicts are %v, not %v", got, want)
	}
}

// readMarkers reads the state queue as another consumer.
func (s *settling) readMarkers(queue *testbroker.Queue) bridge.Source {
	state := message.Address{Kind: message.Queue, Name: "wasmrouter.state." + s.sender.String()}
	source, err := stomp.New(queue.Endpoint()).OpenSource(patient(s.t), transfer.SourceSpec(state))
	must(s.t, err)
	return source
}

func removeNext(t *testing.T, source bridge.Source, count int) {
	for _, delivery := range receive(t, source, count) {
		must(t, source.Ack([]bridge.Tag{delivery.Tag}))
	}
	must(t, source.Close(patient(t)))
}

func TestPurgedMarkersProveNoAbsence(t *testing.T) {
	queue := testbroker.ActiveMQ.Shared(t).Queue(t)
	s := openSettler(t, queue)
	doubt := s.round(0, 5, numbered)
	must(t, s.Close())

	removeNext(t, s.readMarkers(queue), 1)
	s = openSettler(t, queue)
	s.want(doubt, bridge.Arrived, bridge.Unsettled)
	must(t, s.Close())

	removeNext(t, s.readMarkers(queue), 1)
	s = openSettler(t, queue)
	s.want(doubt, bridge.Unsettled, bridge.Unsettled)

	doubt = s.round(5, 10, numbered)
	must(t, s.Close())
	openSettler(t, queue).want(doubt, bridge.Arrived, bridge.Absent)
}

func TestMarkersAreNotSharedAndDoNotPileUp(t *testing.T) {
	const rounds = 50
	queue := testbroker.ActiveMQ.Shared(t).Queue(t)
	s := openSettler(t, queue)
	other := s.readMarkers(queue)
	defer abandon(other)
	for number := range rounds {
		s.round(number, number+1, numbered)
	}
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if got, _ := other.Receive(brief, make([]bridge.Delivery, 0, 1)); len(got) > 0 {
		t.Fatal("another consumer got a marker")
	}

	s.round(rounds, rounds+1, numbered)
	must(t, s.Close())
	if left := receive(t, other, 1)[0].Message.Body; bridge.Key(left) != s.sender.At(rounds-1) {
		t.Errorf("the oldest marker lists %x", left)
	}
}

func TestARoundWithMoreMarkersThanAPage(t *testing.T) {
	t.Parallel()
	broker := testbroker.ActiveMQ.Private(t)
	queue := broker.Queue(t)
	s := openSettler(t, queue)
	// Each is the largest so far, and so has a transaction to itself.
	doubt := s.round(0, 1000, func(number int) *message.Message { return &message.Message{Body: make([]byte, 17<<10+number)} })
	broker.Kill()
	must(t, broker.Start())
	openSettler(t, queue).want(doubt, bridge.Arrived, bridge.Absent)
}

func TestOtherBrokersCannotSettle(t *testing.T) {
	for server, advice := range map[string]string{"ActiveMQ-Artemis/2": "amqp URL", "other": "only ActiveMQ"} {
		spec := bridge.SinkSpec{Address: mockQueue, Sender: bridge.KeyOf("sender")}
		_, err := stomp.New(mock{server: server}.start(t)).OpenSink(patient(t), spec, transfer.NewRecorder(1))
		if wantInError(t, err, advice); !errors.Is(err, bridge.ErrCannotSettle) {
			t.Errorf("%s: %v", server, err)
		}
	}
}

func BenchmarkRounds(b *testing.B) {
	const size = 256
	s, m := openSettler(b, testbroker.ActiveMQ.Shared(b).Queue(b)), numbered(0)
	b.ResetTimer()
	for first := 0; first < b.N; first += size {
		s.round(first, min(first+size, b.N), func(int) *message.Message { return m })
	}
}
