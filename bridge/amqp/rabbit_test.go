package amqp

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func withID(number int) *message.Message { return &message.Message{ID: strconv.Itoa(number)} }

func TestLockAdmitsOneSourceOfARoute(t *testing.T) {
	t.Parallel()
	ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	broker, spec := New(queue.Endpoint()), transfer.SourceSpec(queue.Address())
	first := openSource(t, broker, spec)
	_, err := broker.OpenSource(ctx, spec)
	mustMention(t, err, "another connection reads it")

	otherRoute := spec
	otherRoute.Reader.Route = "other"
	must(t, openSource(t, broker, otherRoute).Close(ctx))
	must(t, first.Close(ctx))
	openSource(t, broker, spec)
}

func TestUserWhoMayNotLockWaitsForTheConsumerToGo(t *testing.T) {
	t.Parallel()
	ctx := patient(t)
	queue, proxy := testbroker.RabbitAMQP.Shared(t).Queue(t).Proxied(t)
	endpoint := queue.Endpoint()
	endpoint.Username = testbroker.RestrictedUsername
	broker, spec := New(endpoint), transfer.SourceSpec(queue.Address())
	spec.Window = 2
	must(t, transfer.Fill(ctx, broker, queue.Address(), 5, withID))
	receive(t, openSource(t, broker, spec), 2)

	proxy.Silence()
	spec.LostAt = time.Now()
	_, err := broker.OpenSource(ctx, spec)
	mustMention(t, err, "Permission to configure")
	proxy.EndSilent()
	if first := receive(t, openSource(t, broker, spec), 1)[0].Message; first.ID != "0" || first.Redeliveries != 1 {
		t.Fatalf("the first delivery is %+v", first)
	}
}

func TestCreatedQueueNeverDiscards(t *testing.T) {
	ctx, rabbit := patient(t), testbroker.RabbitAMQPQuorum.Shared(t)
	queue := rabbit.MissingQueue(testbroker.QueueOptions{})
	queue.Name += " a/b%é"
	endpoint := queue.Endpoint()
	endpoint.Create = true
	broker := New(endpoint)
	must(t, transfer.Fill(ctx, broker, queue.Address(), 10, withID))
	for attach := range 25 {
		spec := transfer.SourceSpec(queue.Address())
		spec.Window = 1 + attach%10
		source := openSource(t, broker, spec)
		if first := receive(t, source, 1)[0].Message; first.ID != "0" || int(first.Redeliveries) != attach || source.Traits().LimitsDeliveries {
			t.Fatalf("attach %d starts with %+v, and has %+v", attach, first, source.Traits())
		}
		must(t, source.Close(ctx))
	}
	if !openSource(t, broker, transfer.SourceSpec(rabbit.Queue(t).Address())).Traits().LimitsDeliveries {
		t.Error("a default quorum queue passes for one with no limit")
	}
}

func TestAddresses(t *testing.T) {
	ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	broker := New(queue.Endpoint())
	stream := message.Address{Kind: message.Queue, Name: queue.Name + ".stream"}
	must(t, management.Declare(ctx, plainConn(t, queue), management.Queue{Name: stream.Name, Arguments: map[string]any{"x-queue-type": "stream"}}))
	unbound := message.Address{Name: "/exchanges/amq.direct/" + queue.Name}

	for reason, address := range map[string]message.Address{
		"not durable":             {Name: queue.Name},
		"exchange cannot be read": unbound,
		"it is a stream":          stream,
	} {
		_, err := broker.OpenSource(ctx, transfer.SourceSpec(address))
		mustMention(t, err, reason)
	}
	mustMention(t, transfer.Fill(ctx, broker, unbound, 1, withID), "try later")

	raw := message.Address{Name: "/queues/" + queue.Name}
	must(t, transfer.Fill(ctx, broker, raw, 1, withID))
	_, err := transfer.Take(ctx, broker, raw, 1)
	must(t, err)
}

func TestVirtualHost(t *testing.T) {
	queue := testbroker.RabbitAMQP.Shared(t).Queue(t)
	send := func(path string) error {
		endpoint := queue.Endpoint()
		endpoint.URL = new(*endpoint.URL)
		endpoint.URL.Path = path
		return transfer.Fill(patient(t), New(endpoint), queue.Address(), 1, withID)
	}
	must(t, send("//"))
	mustMention(t, send("/absent"), "absent")
}

func TestDeadLetterKeepsItsHistory(t *testing.T) {
	ctx, rabbit := patient(t), testbroker.RabbitAMQP.Shared(t)
	dead, onward, doomed := rabbit.Queue(t), rabbit.Queue(t), rabbit.MissingQueue(testbroker.QueueOptions{})
	must(t, management.Declare(ctx, plainConn(t, dead), management.Queue{Name: doomed.Name, Arguments: map[string]any{
		"x-message-ttl": int64(0), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead.Name}}))
	broker := New(dead.Endpoint())
	must(t, transfer.Fill(ctx, broker, doomed.Address(), 1, withID))
	letters, err := transfer.Take(ctx, broker, dead.Address(), 1)
	must(t, err)
	must(t, transfer.Fill(ctx, broker, onward.Address(), 1, func(int) *message.Message { return letters[0] }))

	receiver, err := plainSession(t, onward).NewReceiver(ctx, management.QueueAddress(onward.Name), nil)
	must(t, err)
	seen, err := receiver.Receive(ctx, nil)
	must(t, err)
	deaths, _ := seen.Annotations["x-opt-deaths"].([]map[any]any)
	if len(deaths) != 1 || deaths[0]["queue"] != doomed.Name || deaths[0]["count"] != uint64(1) || len(seen.ApplicationProperties) > 0 {
		t.Fatalf("a plain client sees %v and %v", seen.Annotations, seen.ApplicationProperties)
	}
}

func TestLargeMessagesAfterSmallOnesStayInTheBroker(t *testing.T) {
	const large, count = 1 << 20, 100
	ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	broker, body := New(queue.Endpoint()), make([]byte, large)
	must(t, transfer.Fill(ctx, broker, queue.Address(), count, func(i int) *message.Message {
		return &message.Message{Body: body[:min(i, 1)*large]}
	}))
	spec := transfer.SourceSpec(queue.Address())
	spec.WindowBytes = large
	opened := openSource(t, broker, spec)
	s, _ := opened.(*source)
	for i := range count {
		delivery := receive(t, opened, 1)[0]
		if i == 1 {
			time.Sleep(300 * time.Millisecond) // time for an unbounded reader to take the rest
		}
		s.update(func() {
			if held := s.window.Held(); held.Count > count/2 {
				t.Fatalf("it holds %+v for a window of %d bytes", held, large)
			}
		})
		must(t, errors.Join(delivery.Unreadable, opened.Ack([]bridge.Tag{delivery.Tag})))
	}
}
