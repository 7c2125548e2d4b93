package stomp_test

import (
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

// sendEach opens a sink that ends with the test, and sends each message as a batch of its own.
func sendEach(t *testing.T, broker bridge.Broker, queue *testbroker.Queue, count int) *transfer.Recorder {
	t.Helper()
	recorder := transfer.NewRecorder(count)
	sink, err := broker.OpenSink(patient(t), bridge.SinkSpec{Address: queue.Address()}, recorder)
	must(t, err)
	t.Cleanup(func() { sink.Close() })
	for number := range count {
		if sink.Send(patient(t), []bridge.Envelope{{Message: numbered(number)}}) != nil {
			break
		}
	}
	return recorder
}

func TestBusySinksTakeTurnsInOrder(t *testing.T) {
	for _, kind := range bothBrokers {
		t.Run(kind.Name, func(t *testing.T) {
			const sinks, count = 14, 40
			queues := make([]*testbroker.Queue, sinks)
			for i := range queues {
				queues[i] = kind.Shared(t).Queue(t)
			}
			broker := stomp.New(queues[0].Endpoint())
			var sending sync.WaitGroup
			for _, queue := range queues {
				sending.Go(func() {
					t.Run(queue.Name, func(t *testing.T) {
						recorder := sendEach(t, broker, queue, count)
						source := read(t, queue.Endpoint(), transfer.SourceSpec(queue.Address()))
						defer abandon(source)
						expectFromStart(t, source, count)
						for range count {
							if result, err := recorder.Next(patient(t)); result.Outcome != bridge.Accepted {
								t.Fatalf("got %+v, %v", result, err)
							}
						}
					})
				})
			}
			sending.Wait()
		})
	}
}

// A full queue blocks its connection on ActiveMQ, and ends it on RabbitMQ.
func TestFullQueuesHarmNoOtherSink(t *testing.T) {
	for _, kind := range bothBrokers {
		t.Run(kind.Name, func(t *testing.T) {
			healthy := kind.Shared(t).Queue(t)
			broker := stomp.New(healthy.Endpoint())
			for range 3 {
				sendEach(t, broker, healthy, 0) // These get the connections that are not pooled.
			}
			recorder := transfer.NewRecorder(1)
			sink, err := broker.OpenSink(patient(t), bridge.SinkSpec{Address: healthy.Address()}, recorder)
			must(t, err)
			defer sink.Close()
			for range 5 {
				sendEach(t, broker, kind.Shared(t).QueueWith(t, testbroker.QueueOptions{Capacity: 2}), 20)
			}
			must(t, sink.Send(patient(t), []bridge.Envelope{{Message: numbered(0)}}))
			if result, err := recorder.Next(patient(t)); result.Outcome != bridge.Accepted {
				t.Fatalf("got %+v, %v", result, err)
			}
		})
	}
}

func TestPooledSinkBringsBackADeletedQueue(t *testing.T) {
	queue := testbroker.RabbitSTOMP.Shared(t).Queue(t)
	broker := stomp.New(queue.Endpoint())
	for range 10 {
		sendEach(t, broker, queue, 0) // Now every connection has declared it.
	}
	must(t, queue.Delete())
	settle(t, broker, queue.Address(), 2, numbered(0))
	_, err := transfer.Take(patient(t), broker, queue.Address(), 1)
	must(t, err)
}
