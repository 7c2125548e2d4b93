package nats_test

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	natsbridge "github.com/wasmrouter/wasmrouter/bridge/nats"
	"github.com/wasmrouter/wasmrouter/internal/embedded"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func onEmbedded(t testing.TB, config jetstream.StreamConfig) *fixture {
	server := must(embedded.Start(embedded.Options{
		Listen: &url.URL{Host: "127.0.0.1:0"}, Dir: t.TempDir(), Password: "token", Username: "app", MaxMessageSize: 16 << 10,
	}))
	t.Cleanup(func() { _ = server.Close() })
	f := newFixture(t, bridge.Endpoint{URL: server.URL(), Username: "app", Password: "token"}, "q")
	config.AllowAtomicPublish = true
	f.declare(config)
	return f
}

func TestBatchesAreCommittedWholeAndLeaveNoTrace(t *testing.T) {
	f := onEmbedded(t, jetstream.StreamConfig{})
	const count = 2500
	f.check(transfer.Fill(f.ctx, natsbridge.New(f.endpoint), f.address(), count, func(i int) *message.Message {
		return numbers(i+1, i+1)[0].Message
	}))
	if header := must(f.stream.GetMsg(f.ctx, count/2)).Header; header.Get("Nats-Batch-Id") == "" {
		t.Errorf("no atomic batch was used: %v", header)
	}
	source := f.read(window(count))
	for _, delivery := range source.expect(1, count) {
		if len(delivery.Message.Properties) > 0 {
			t.Fatalf("the batch shows: %v", delivery.Message.Properties)
		}
	}
}

func TestARepeatDoesNotSpoilItsBatch(t *testing.T) {
	f := onEmbedded(t, jetstream.StreamConfig{})
	sink := f.write()
	sink.send(numbers(1, 40), bridge.Accepted)
	sink.send(numbers(40, 80), bridge.Accepted)
	sink.send(numbers(1, 90), bridge.Accepted)
	sink.send(numbers(91, 130), bridge.Accepted)
	f.read().expect(1, 130)
}

func TestABatchStopsAtItsFirstFailure(t *testing.T) {
	for name, c := range failures {
		t.Run(name, func(t *testing.T) {
			f := onEmbedded(t, c.config)
			sink, batch := f.write(), numbers(1, 40)
			if sink.Traits().OrderedBatch < len(batch) {
				t.Fatalf("the traits are %+v", sink.Traits())
			}
			batch[10].Message.Body = make([]byte, c.size)
			sink.send(batch, accepted(10, c.outcome, bridge.Skipped)...)
			f.wantStored(10)
		})
	}
}

// BenchmarkSyncedBatch shows from what size an atomic batch pays.
func BenchmarkSyncedBatch(b *testing.B) {
	for _, size := range []int{1, 11, 12, 100, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			sink, batch := onEmbedded(b, jetstream.StreamConfig{}).write(), make([]bridge.Envelope, size)
			for i := range batch {
				batch[i].Message = &message.Message{Body: make([]byte, 1024)}
			}
			for b.Loop() {
				sink.send(batch, bridge.Accepted)
			}
			b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "msg/s")
		})
	}
}
