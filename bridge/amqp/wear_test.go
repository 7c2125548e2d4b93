package amqp

import (
	"errors"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/bridge/internal/prefetch"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

func TestCrashLoopStopsShortOfTheDeliveryLimit(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		arguments map[string]any
		attaches  int
	}{
		{map[string]any{"x-queue-type": "quorum"}, 16},
		{map[string]any{"x-queue-type": "quorum", "x-delivery-limit": int32(4)}, 4},
	} {
		ctx, queue := patient(t), testbroker.RabbitAMQPQuorum.Shared(t).MissingQueue(testbroker.QueueOptions{})
		operator, spec := plainConn(t, queue), transfer.SourceSpec(queue.Address())
		must(t, management.Declare(ctx, operator, management.Queue{Name: queue.Name, Arguments: c.arguments}))
		must(t, transfer.Fill(ctx, New(queue.Endpoint()), queue.Address(), 3, withID))
		crash := func() {
			s, _ := openSource(t, New(queue.Endpoint()), spec).(*source)
			receive(t, s, 1)
			s.conn.socket.abort()
		}
		expectRefusal := func() {
			_, err := New(queue.Endpoint()).OpenSource(ctx, spec)
			if mustMention(t, err, "delete the empty queue "+prefetch.MarkPrefix); !errors.Is(err, bridge.ErrWorn) {
				t.Fatal(err)
			}
		}
		for range c.attaches {
			crash()
		}
		expectRefusal()
		expectRefusal()

		resumed := spec
		resumed.Resumed = true
		source := openSource(t, New(queue.Endpoint()), resumed)
		var tags []bridge.Tag
		for i, delivery := range receive(t, source, 3) {
			if tags = append(tags, delivery.Tag); delivery.Message.ID != withID(i).ID {
				t.Errorf("got message %s where %d was due", delivery.Message.ID, i)
			}
		}
		must(t, errors.Join(source.Ack(tags), source.Close(ctx)))
		if _, err := management.Inspect(ctx, operator, prefetch.MarkPrefix+readerKey(queue.Name, spec)); !isNotFound(err) {
			t.Errorf("the mark outlives the worn messages: %v", err)
		}
	}
}
