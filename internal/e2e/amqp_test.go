package e2e

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
)

func TestADeletedQueueIsNamedAndWaitedFor(t *testing.T) {
	t.Parallel()
	from, to := testbroker.NATS.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	running := startRouter(t, routeConfig(from, to))
	send(t, from, text("1"))
	expectBodies(t, to, "1")
	awaitAcknowledged(t, from)

	must(t, to.Delete())
	send(t, from, text("2"))
	running.awaitStatus("the queue is named as what 2 waits for", func(route router.RouteStatus) bool {
		sink := route.Destinations[0]
		return sink.Pending == 1 && strings.Contains(sink.Sink.Reason+sink.WaitReason, to.Name)
	})
	expectAtSource(t, from, 1)
	must(t, to.Declare())
	expectBodies(t, to, "2")
	awaitAcknowledged(t, from)
}

func TestAReleasedMessageStaysAtItsSource(t *testing.T) {
	t.Parallel()
	from := testbroker.NATS.Shared(t).Queue(t)
	to, relay := relayed(t, testbroker.RabbitAMQP.Shared(t).Queue(t))
	running := startRouter(t, routeConfig(from, to, "tries = 1"))
	send(t, from, text("1"))
	awaitAcknowledged(t, from)

	relay.locked(func() { relay.releasing = true })
	send(t, from, text("2"))
	relay.await(t, "it has been released again and again", func() bool { return relay.released >= 4 })
	expectText(t, running.operate("status"), "1 sent, 1 pending")
	expectAtSource(t, from, 1)
	relay.locked(func() { relay.releasing = false })
	awaitAcknowledged(t, from)
}

func TestATopicWithNoBindingsIsNoFailure(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbroker.Kind{testbroker.RabbitAMQP, testbroker.RabbitSTOMP} {
		t.Run(kind.Name, func(t *testing.T) {
			from, topic := testbroker.NATS.Shared(t).Queue(t), kind.Shared(t).Topic(t)
			running := startRouter(t, strings.Replace(routeConfig(from, topic), `to "to" { queue`, `to "to" { topic`, 1))
			send(t, from, text("unheard"))
			awaitAcknowledged(t, from)
			expectText(t, running.operate("status"), "connected; 1 sent, 0 pending\n")
		})
	}
}

func TestADetachedSourceIsAttachedAgainWithBackoff(t *testing.T) {
	t.Parallel()
	queue, to := testbroker.RabbitAMQP.Shared(t).Queue(t), testbroker.NATS.Shared(t).Queue(t)
	from, relay := relayed(t, queue)
	const refusals = 5
	relay.locked(func() { relay.detaches = refusals })
	running := startRouter(t, withWindow(routeConfig(from, slowed(t, to)), 20))
	relay.await(t, "a link has stayed", func() bool { return len(relay.attaches) > refusals })
	running.awaitLog(`reason="reading queue://` + queue.Name)

	backlog := traffic{count: 1000, units: 2}
	backlog.fill(t, queue)
	audit := backlog.watch(t, to)
	detach := func() { relay.locked(relay.detachAll) }
	audit.inject(detach, detach, detach)
	audit.end()
	relay.locked(func() {
		if took := relay.attaches[refusals].Sub(relay.attaches[0]); took < time.Second {
			t.Errorf("it attached %d times in %v", refusals, took)
		}
		// The relay may see a new connection's link before the end of the last.
		if len(relay.attaches) <= refusals+1 || relay.mostLinks > 2 {
			t.Errorf("it attached %d times, and had up to %d links", len(relay.attaches), relay.mostLinks)
		}
	})
}

func TestRabbitMQsDeadLetterKeepsItsTypesAndHistoryThroughNATS(t *testing.T) {
	t.Parallel()
	ctx, rabbit := patient(t), testbroker.RabbitAMQP.Shared(t)
	doomed, dead, last := rabbit.MissingQueue(testbroker.QueueOptions{}), rabbit.Queue(t), rabbit.Queue(t)
	conn, err := amqp.Dial(ctx, dead.URL.String(), &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(testbroker.Username, testbroker.Password)})
	must(t, err)
	defer conn.Close()
	must(t, management.Declare(ctx, conn, management.Queue{Name: doomed.Name, Arguments: map[string]any{
		"x-message-ttl": int64(0), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead.Name,
	}}))
	session, err := conn.NewSession(ctx, nil)
	must(t, err)
	sender, err := session.NewSender(ctx, management.QueueAddress(doomed.Name), nil)
	must(t, err)
	properties := map[string]any{"int": int32(7), "long": int64(7), "boolean": true, "binary": []byte{0, 0xff}}
	must(t, sender.Send(ctx, &amqp.Message{Data: [][]byte{[]byte("letter")}, ApplicationProperties: properties}, nil))

	between := testbroker.NATS.Shared(t).Queue(t)
	running := startRouter(t, brokerBlock("amqp", dead)+brokerBlock("nats", between)+
		hop("there", "amqp", dead, "nats", between)+hop("back", "nats", between, "amqp", last))
	running.awaitStatus("the letter is on its way", func(route router.RouteStatus) bool { return route.Received > 0 })
	send(t, dead, text("plain"))

	receiver, err := session.NewReceiver(ctx, management.QueueAddress(last.Name), &amqp.ReceiverOptions{Credit: 2})
	must(t, err)
	letter, err := receiver.Receive(ctx, nil)
	must(t, err)
	if string(letter.GetData()) != "letter" || !reflect.DeepEqual(letter.ApplicationProperties, properties) {
		t.Errorf("the letter is %q, with %#v", letter.GetData(), letter.ApplicationProperties)
	}
	deaths, _ := letter.Annotations["x-opt-deaths"].([]map[any]any)
	if len(deaths) != 1 || deaths[0]["queue"] != doomed.Name || deaths[0]["count"] != uint64(1) {
		t.Errorf("its annotations are %#v", letter.Annotations)
	}
	plain, err := receiver.Receive(ctx, nil)
	if must(t, err); plain.Value != "plain" || len(plain.ApplicationProperties) > 0 {
		t.Errorf("behind it came %+v", plain)
	}
}
