package nats_test

import (
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	natsbridge "github.com/wasmrouter/wasmrouter/bridge/nats"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

const briefWindow = 100 * time.Millisecond

func (f *fixture) settler(broker bridge.Broker) (bridge.Settler, *writing) {
	recorder := transfer.NewRecorder(4096)
	sink := must(broker.OpenSink(f.ctx, bridge.SinkSpec{Address: f.address(), Sender: bridge.KeyOf(f.subject)}, recorder))
	return sink.(bridge.Settler), &writing{sink, f, recorder}
}

// leaveDoubt sends the numbers from 1 to sent, of a round that goes to last.
func (f *fixture) leaveDoubt(broker bridge.Broker, sent, last int) bridge.Doubt {
	sink, w := f.settler(broker)
	defer sink.Close()
	doubt := bridge.Doubt{Mark: sink.Mark(), SentAt: time.Now()}
	for _, envelope := range numbers(1, last) {
		doubt.Keys = append(doubt.Keys, envelope.Key)
	}
	w.send(numbers(1, sent), bridge.Accepted)
	return doubt
}

func (f *fixture) wantVerdicts(broker bridge.Broker, doubt bridge.Doubt, want ...bridge.Verdict) {
	f.Helper()
	sink, _ := f.settler(broker)
	defer sink.Close()
	if got := must(sink.Settle(f.ctx, doubt)); !slices.Equal(got, want) {
		f.Fatalf("the verdicts are %v, not %v", got, want)
	}
}

// newProcess is a broker that remembers nothing.
func (f *fixture) newProcess() bridge.Broker { return natsbridge.New(f.endpoint) }

func TestSettlingShowsToNobody(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	doubt := f.leaveDoubt(f.newProcess(), 1, 2)
	f.check(f.stream.Purge(f.ctx))
	subscriber, _ := must(f.core.SubscribeSync(f.subject)), must(f.core.SubscribeSync("_INBOX.*.fence"))
	f.check(f.core.Flush())

	f.wantVerdicts(f.newProcess(), doubt, bridge.Arrived, bridge.Absent)
	state := must(f.stream.Info(f.ctx)).State
	if seen, _, _ := subscriber.Pending(); seen > 0 || state.LastSeq != 1 {
		t.Errorf("a subscriber got %d messages, and the stream ends at %d", seen, state.LastSeq)
	}
}

func TestAGapPastTheWindowLeavesADoubt(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{Duplicates: briefWindow})
	f.publish(1, 3)
	doubt := f.leaveDoubt(f.newProcess(), 2, 3)
	time.Sleep(3 * briefWindow)

	f.check(f.stream.DeleteMsg(f.ctx, 2)) // from before the mark
	f.wantVerdicts(f.newProcess(), doubt, bridge.Arrived, bridge.Arrived, bridge.Absent)
	f.check(f.stream.DeleteMsg(f.ctx, 5))
	f.wantVerdicts(f.newProcess(), doubt, bridge.Arrived, bridge.Unsettled, bridge.Unsettled)

	// A longer window does not bring back what the table has forgotten.
	config := f.stream.CachedInfo().Config
	config.Duplicates = time.Hour
	must(f.js.UpdateStream(f.ctx, config))
	f.wantVerdicts(f.newProcess(), doubt, bridge.Arrived, bridge.Unsettled, bridge.Unsettled)
}

func TestARecreatedStreamProvesNoAbsence(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	doubt := f.leaveDoubt(f.newProcess(), 1, 2)
	f.check(f.js.DeleteStream(f.ctx, f.subject))
	f.declare(jetstream.StreamConfig{})
	f.wantVerdicts(f.newProcess(), doubt, bridge.Unsettled, bridge.Unsettled)
}

func TestAMessageIsFoundUnderAnotherSubject(t *testing.T) {
	f := withoutStream(t)
	f.declare(jetstream.StreamConfig{
		Duplicates: briefWindow, SubjectTransform: &jetstream.SubjectTransformConfig{Source: f.subject, Destination: "elsewhere"},
	})
	doubt := f.leaveDoubt(f.newProcess(), 1, 2)
	time.Sleep(3 * briefWindow)
	f.wantVerdicts(f.newProcess(), doubt, bridge.Arrived, bridge.Absent)
}

func TestAnAtomicBatchExplainsItsGap(t *testing.T) {
	const sent = 40
	f := onEmbedded(t, jetstream.StreamConfig{Duplicates: briefWindow})
	f.publish(1, 1)
	broker := f.newProcess()
	doubt := f.leaveDoubt(broker, sent, sent+1)
	arrived := slices.Repeat([]bridge.Verdict{bridge.Arrived}, sent)
	time.Sleep(3 * briefWindow)
	f.wantVerdicts(f.newProcess(), doubt, append(arrived, bridge.Absent)...)

	f.check(f.stream.Purge(f.ctx))
	f.wantVerdicts(broker, doubt, append(arrived, bridge.Absent)...)
	f.wantVerdicts(f.newProcess(), doubt, slices.Repeat([]bridge.Verdict{bridge.Unsettled}, sent+1)...)
}

func BenchmarkSearch(b *testing.B) {
	queue := testbroker.NATS.Shared(b).QueueWith(b, testbroker.QueueOptions{DuplicateWindow: briefWindow})
	f := newFixture(b, queue.Endpoint(), queue.Name)
	doubt, other := f.leaveDoubt(f.newProcess(), 0, 1), &message.Message{Body: make([]byte, 1024)}
	f.check(transfer.Fill(f.ctx, f.newProcess(), f.address(), b.N, func(int) *message.Message { return other }))
	time.Sleep(briefWindow)
	b.ResetTimer()
	f.wantVerdicts(f.newProcess(), doubt, bridge.Absent)
}
