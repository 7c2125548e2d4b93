package amqp_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge/amqp"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

func TestRoutersAgreeOnTheBrokerID(t *testing.T) {
	ctx, topic := amqp.Patient(t), testbroker.RabbitAMQP.Shared(t).Topic(t)
	conn := amqp.PlainConn(t, topic)
	amqp.Must(t, management.Delete(ctx, conn, amqp.IdentityQueue))
	ids := make([]string, 8)
	var routers sync.WaitGroup
	for i := range ids {
		broker := amqp.New(topic.Endpoint())
		if i%4 == 0 {
			broker = stomp.New(testbroker.RabbitSTOMP.Shared(t).Topic(t).Endpoint())
		}
		routers.Go(func() { ids[i] = amqp.BrokerID(t, broker) })
	}
	routers.Wait()
	if ids = slices.Compact(ids); len(ids) != 1 || ids[0] == "" {
		t.Errorf("the IDs are %q", ids)
	}
	// The last reader's message is back only once the broker has seen its connection end.
	state, err := management.Inspect(ctx, conn, amqp.IdentityQueue)
	for err == nil && state.Ready == 0 {
		state, err = management.Inspect(ctx, conn, amqp.IdentityQueue)
	}
	if err != nil || state.Ready != 1 {
		t.Errorf("the queue is left as %+v, %v", state, err)
	}
	restricted := topic.Endpoint()
	restricted.Username = testbroker.RestrictedUsername
	if id := amqp.BrokerID(t, amqp.New(restricted)); id != "" {
		t.Errorf("a user who may declare nothing gets the ID %q", id)
	}
}
