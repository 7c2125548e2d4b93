package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// hop is a route between two brokers that are named already.
func hop(name, fromBroker string, from *testbroker.Queue, toBroker string, to *testbroker.Queue) string {
	return fmt.Sprintf("route %q {\n order = \"total\"\n from %q { queue = %q }\n to %q { queue = %q }\n}\n", name, fromBroker, from.Name, toBroker, to.Name)
}

func TestWholeMessagesReturnFromEveryProtocol(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbroker.Kind{testbroker.NATS, testbroker.ActiveMQ, testbroker.RabbitSTOMP} {
		t.Run(kind.Name, func(t *testing.T) {
			rabbit := testbroker.RabbitAMQP.Shared(t)
			first, between, last := rabbit.Queue(t), kind.Shared(t).Queue(t), rabbit.Queue(t)
			// ActiveMQ lets persistent messages pass others, so the samples are told apart by name.
			samples := map[string]*message.Message{}
			for _, sample := range bridgetest.Samples() {
				// A temporary ReplyTo is replaced on purpose, and a delivery time is acted on.
				if !sample.Message.ReplyTo.IsTemporary() && sample.Message.DeliveryTime < message.Now() {
					sample.Message.Properties.Set("sample", message.StringValue(sample.Name))
					samples[sample.Name] = sample.Message
					send(t, first, sample.Message)
				}
			}
			startRouter(t, brokerBlock("amqp", first)+brokerBlock("other", between)+withStore+
				hop("there", "amqp", first, "other", between)+hop("back", "other", between, "amqp", last))
			for _, got := range take(t, last, len(samples)) {
				name, _ := got.Properties.Get("sample")
				if differences := bridgetest.Differences(samples[name.String()], got); len(differences) > 0 {
					t.Errorf("%s: %q", name, differences)
				}
				samples[name.String()] = &message.Message{ID: "it has arrived already"}
			}
		})
	}
}

func TestLifeRunsOutWhileAMessageWaits(t *testing.T) {
	t.Parallel()
	for _, kind := range testbroker.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			from, queue, dead := testbroker.NATS.Shared(t).Queue(t), kind.Shared(t).Queue(t), kind.Shared(t).Queue(t)
			to, proxy := unreachable(t, queue)
			running := startRouter(t, routeConfig(from, to, fmt.Sprintf(`dead_letter "dead" { queue = %q }`, dead.Name))+brokerBlock("dead", dead)+withStore)
			running.awaitSubscribed()
			sentAt := time.Now()
			brief, lasting := message.TimeOf(sentAt.Add(2*time.Second)), message.TimeOf(sentAt.Add(10*time.Minute))
			send(t, from, &message.Message{ID: "brief", Expiration: brief}, &message.Message{ID: "lasting", Expiration: lasting})
			running.awaitTaken(2)
			eventually(t, "three seconds have passed", func() bool { return time.Since(sentAt) > 3*time.Second })
			must(t, proxy.Up())

			if got := take(t, queue, 1)[0]; got.ID != "lasting" || got.Expiration == 0 || got.Expiration > lasting {
				t.Errorf("got %q, to expire at %v and not %v", got.ID, got.Expiration.Std(), lasting.Std())
			}
			letter := take(t, dead, 1)[0]
			expectText(t, reasonOf(letter), "expired")
			if was, _ := letter.Properties.Get(router.ExpirationProperty); letter.Expiration != 0 || was.Int() != int64(brief) {
				t.Errorf("the dead letter expires at %v, and was to at %v", letter.Expiration, was)
			}
		})
	}
}

func TestOptionsOfOneDestinationLeaveTheOtherAlone(t *testing.T) {
	t.Parallel()
	rabbit := testbroker.RabbitAMQP.Shared(t)
	from, changed, plain := rabbit.Queue(t), rabbit.Queue(t), rabbit.Queue(t)
	sent := inUnit("a", "body")
	send(t, from, sent)
	startRouter(t, withInTo(routeConfig(from, changed, fmt.Sprintf(`to "from" { queue = %q }`, plain.Name)), strings.Join([]string{
		`priority = 0`, `ttl = "1h"`, `persistent = false`, `type = "t"`, `correlation_id = "c"`, `reply_to = "answers"`,
		`properties = { small = { int = 7 } }`, `stamp_user_id = true`,
	}, "\n")))

	got, want := take(t, changed, 1)[0], sent.Clone()
	want.Priority, want.NonPersistent, want.Type, want.CorrelationID, want.UserID = message.PriorityOf(0), true, "t", "c", testbroker.Username
	want.ReplyTo, want.Expiration = message.Address{Kind: message.Queue, Name: "answers"}, got.Expiration
	want.Properties.Set("small", message.IntValue(7))
	if life := time.Until(got.Expiration.Std()); life < 50*time.Minute || life > time.Hour {
		t.Errorf("it has %v to live", life)
	}
	if differences := append(bridgetest.Differences(want, got), bridgetest.Differences(sent, take(t, plain, 1)[0])...); len(differences) > 0 {
		t.Error(differences)
	}
}

func TestDelayIsByTheStoreOrRefused(t *testing.T) {
	t.Parallel()
	rabbit := testbroker.RabbitAMQP.Shared(t)
	from, to := rabbit.Queue(t), rabbit.Queue(t)
	config := withInTo(routeConfig(from, to), `delay = "1s"`)
	running := startRouter(t, config)
	running.awaitLog("delay is refused")
	running.stop()

	running.configure(config + withStore)
	running.start()
	sentAt := time.Now()
	send(t, from, text("1"), text("2"), inUnit("a", "3"))
	first := take(t, to, 1)[0]
	if waited := time.Since(sentAt); waited < 999*time.Millisecond || string(first.Body) != "1" {
		t.Errorf("%s arrived after %v", first.Body, waited)
	}
}

func TestDelayedMessagesDoNotHoldUpTheRest(t *testing.T) {
	t.Parallel()
	from, to := testbroker.NATS.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	traffic{count: 50, units: 50, edit: func(_ int, m *message.Message) { m.DeliveryTime = message.TimeOf(time.Now().Add(time.Hour)) }}.fill(t, from)
	send(t, from, text("now"))
	running := startRouter(t, withWindow(routeConfig(from, to), 10)+withStore)
	expectBodies(t, to, "now")
	running.awaitTaken(50)
}

func TestTemplateSendsEachMessageToItsOwnQueue(t *testing.T) {
	t.Parallel()
	for _, kind := range []testbroker.Kind{testbroker.NATS, testbroker.RabbitAMQP} {
		t.Run(kind.Name, func(t *testing.T) {
			broker := kind.Shared(t)
			from, first, second, dead := broker.Queue(t), broker.Queue(t), broker.Queue(t), broker.Queue(t)
			typed := func(name, body string) *message.Message {
				return &message.Message{GroupID: "a", Type: name, Body: []byte(body)}
			}
			send(t, from, typed(first.Name, "1"), typed("missing", "2"), typed(second.Name, "3"), typed("a.>", "4"), typed(first.Name, "5"))
			template := *first
			template.Name = "${message.type}"
			startRouter(t, routeConfig(from, &template, deadLetterBlock(dead)))
			expectBodies(t, first, "1", "5")
			expectBodies(t, second, "3")
			expectBodies(t, dead, "2", "4")
		})
	}
}
