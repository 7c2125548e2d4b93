package nats_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

// run is numbers of which each follows the one before.
func run(first, last int) []bridge.Envelope {
	batch := numbers(first, last)
	for i := range batch {
		batch[i].Follows = i > 0
	}
	return batch
}

func (f *fixture) wantStored(want uint64) {
	f.Helper()
	if stored := must(f.stream.Info(f.ctx)).State.Msgs; stored != want {
		f.Errorf("the stream has %d messages, not %d", stored, want)
	}
}

var failures = map[string]struct {
	config  jetstream.StreamConfig
	size    int
	outcome bridge.Outcome
}{
	// Smaller messages would still fit.
	"full":                     {jetstream.StreamConfig{MaxBytes: 15_000, Discard: jetstream.DiscardNew}, 14_500, bridge.TryLater},
	"too large for the stream": {jetstream.StreamConfig{MaxMsgSize: 1000}, 2000, bridge.Refused},
	"too large for the server": {jetstream.StreamConfig{}, 2 << 20, bridge.Refused},
}

func TestARunStopsAtItsFirstFailure(t *testing.T) {
	for name, c := range failures {
		t.Run(name, func(t *testing.T) {
			f := withStream(t, c.config)
			sink, batch := f.write(), run(1, 40)
			if !sink.Traits().TakesRuns {
				t.Fatal("the sink takes no runs")
			}
			batch[10].Message.Body = make([]byte, c.size)
			sink.send(batch, accepted(10, c.outcome, bridge.Skipped)...)
			f.wantStored(10)
			sink.send(run(11, 40), bridge.Accepted)
			for _, delivery := range f.read().expect(1, 40) {
				if len(delivery.Message.Properties) > 0 {
					t.Fatalf("the run shows: %v", delivery.Message.Properties)
				}
			}
		})
	}
}

func TestARunThatIsSentAgainPassesNothing(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	sink := f.write()
	sink.send(run(1, 5), bridge.Accepted)
	sink.send(run(1, 10), bridge.Accepted)
	sink.send(numbers(100, 100), bridge.Accepted)
	sink.send(run(8, 20), accepted(3, bridge.Skipped)...)
	f.wantStored(11)
}

func TestAReplicatedStreamTakesARunWholeOrNotAtAll(t *testing.T) {
	f := onCluster(t)
	sink, batch := f.write(), run(1, 40)
	if !sink.Traits().TakesRuns {
		t.Fatal("the sink takes no runs")
	}
	batch[10].Message.Body = make([]byte, 2<<20)
	sink.send(batch, bridge.Skipped)
	sink.send(run(1, 20), bridge.Accepted)
	sink.send(run(20, 40), bridge.Skipped)
	sink.send(run(21, 40), bridge.Accepted)
	f.read().expect(1, 40)
}

func TestSendsThatShareATicketArePutOffTogetherAndThenToldApart(t *testing.T) {
	for name, c := range failures {
		t.Run(name, func(t *testing.T) {
			f := withStream(t, c.config)
			recorder := transfer.NewRecorder(100)
			sink := &writing{must(f.reach().OpenSink(f.ctx, bridge.SinkSpec{Address: f.address(), MayRepeat: true}, recorder)), f, recorder}
			defer sink.Close()
			sink.send(numbers(1, 40), bridge.Accepted)
			batch := numbers(41, 60)
			batch[10].Message.Body = make([]byte, c.size)
			sink.send(batch, bridge.TryLater)
			sink.send(batch, accepted(10, c.outcome, bridge.Accepted)...)
			f.wantStored(59)
		})
	}
}
