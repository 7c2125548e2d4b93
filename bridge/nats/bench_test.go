package nats_test

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
)

// BenchmarkCoreTopic sends 1 KiB messages through a core sink to a core source, a batch at a time.
func BenchmarkCoreTopic(b *testing.B) {
	topic := testbroker.NATS.Shared(b).MissingQueue(testbroker.QueueOptions{})
	f := newFixture(b, topic.Endpoint(), topic.Name)
	f.kind = message.Topic
	source, sink := f.read(mayLose), f.write()
	batch, deliveries := numbers(1, 512), make([]bridge.Delivery, 0, 512)
	for _, envelope := range batch {
		envelope.Message.Body = make([]byte, 1024)
	}
	for b.Loop() {
		sink.send(batch, bridge.Accepted)
		for left := len(batch); left > 0; left -= len(deliveries) {
			deliveries = must(source.Receive(f.ctx, deliveries[:0]))
			source.ack(deliveries)
		}
	}
	b.ReportMetric(float64(b.N*len(batch))/b.Elapsed().Seconds(), "msg/s")
}
