package amqp

import (
	"context"
	"sync"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

var benchMessage = &message.Message{
	GroupID: "customer-42", Body: make([]byte, 1024),
	Properties: message.Properties{{Name: "qty", Value: message.LongValue(3)}},
}

func fillBacklog(b *testing.B, queue *testbroker.Queue) {
	must(b, transfer.Fill(b.Context(), New(queue.Endpoint()), queue.Address(), b.N, func(int) *message.Message { return benchMessage }))
}

// benchmark times run on a classic queue, which is empty or holds b.N messages.
func benchmark(b *testing.B, name string, backlog bool, run func(*testing.B, *testbroker.Queue)) {
	b.Run(name, func(b *testing.B) {
		queue := testbroker.RabbitAMQP.Shared(b).Queue(b)
		if backlog {
			fillBacklog(b, queue)
		}
		b.ReportAllocs()
		b.ResetTimer()
		run(b, queue)
		b.StopTimer()
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
		must(b, queue.Delete())
	})
}

func BenchmarkSink(b *testing.B) {
	benchmark(b, "bridge", false, fillBacklog)
	benchmark(b, "go-amqp", false, func(b *testing.B, queue *testbroker.Queue) {
		ctx := context.Background()
		sender, err := plainSession(b, queue).NewSender(ctx, management.QueueAddress(queue.Name), nil)
		must(b, err)
		receipts := make(chan amqp.SendReceipt, 2048)
		var confirmer sync.WaitGroup
		defer confirmer.Wait()
		defer close(receipts)
		confirmer.Go(func() {
			for receipt := range receipts {
				if _, err := receipt.Wait(ctx); err != nil {
					b.Error(err)
				}
			}
		})
		for range b.N {
			receipt, err := sender.SendWithReceipt(ctx, &amqp.Message{
				Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Properties: &amqp.MessageProperties{GroupID: &benchMessage.GroupID},
				ApplicationProperties: map[string]any{"qty": int64(3)}, Data: [][]byte{benchMessage.Body},
			}, nil)
			must(b, err)
			receipts <- receipt
		}
	})
}

func BenchmarkSource(b *testing.B) {
	benchmark(b, "bridge", true, func(b *testing.B, queue *testbroker.Queue) {
		taken := 0
		must(b, transfer.Drain(b.Context(), New(queue.Endpoint()), queue.Address(), func(*message.Message) bool {
			taken++
			return taken < b.N
		}))
	})
	benchmark(b, "go-amqp", true, func(b *testing.B, queue *testbroker.Queue) {
		ctx := context.Background()
		receiver, err := plainSession(b, queue).NewReceiver(ctx, management.QueueAddress(queue.Name), &amqp.ReceiverOptions{Credit: 2048})
		must(b, err)
		for range b.N {
			received, err := receiver.Receive(ctx, nil)
			must(b, err)
			must(b, receiver.AcceptMessage(ctx, received))
		}
	})
}
