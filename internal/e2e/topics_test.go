package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// topicRoute has its own brokers, which it names after itself, so that only their IDs can show a loop.
func topicRoute(name string, from, to *testbroker.Queue) string {
	return brokerBlock(name+"-from", from) + brokerBlock(name+"-to", to) + fmt.Sprintf(`
route %[1]q {
  from "%[1]s-from" {
    topic        = %[2]q
    subscription = "%[1]s-%[2]s"
  }
  to "%[1]s-to" { %[3]s = %[4]q }
}
`, name, from.Name, to.Address().Kind, to.Name)
}

func (r *routerProcess) awaitSubscribed() {
	r.t.Helper()
	r.awaitRoutes("every source is attached", func(routes []router.RouteStatus) bool {
		for _, route := range routes {
			if !route.Source.Connected {
				return false
			}
		}
		return true
	})
}

// awaitLooped waits until that many messages have been stopped, and nothing else is under way.
func (r *routerProcess) awaitLooped(count int64) {
	r.t.Helper()
	r.awaitRoutes(fmt.Sprintf("%d are stopped as loops", count), func(routes []router.RouteStatus) bool {
		looped := int64(0)
		for _, route := range routes {
			looped += route.Destinations[0].Looped
		}
		return looped == count
	})
}

// subscriber is an application's durable subscription.
type subscriber struct {
	t      *testing.T
	topic  *testbroker.Queue
	source bridge.Source
}

func subscribe(t *testing.T, topic *testbroker.Queue) *subscriber {
	spec := transfer.SourceSpec(topic.Address())
	spec.Subscription = "app-" + topic.Name
	source, err := bridgeTo(t, topic).OpenSource(patient(t), spec)
	must(t, err)
	t.Cleanup(func() { _ = source.Close(patient(t)) })
	return &subscriber{t: t, topic: topic, source: source}
}

// expectOnly publishes an end mark, and expects just the bodies before it.
func (s *subscriber) expectOnly(bodies ...string) {
	s.t.Helper()
	send(s.t, s.topic, text("the end"))
	var got []string
	for len(got) == 0 || got[len(got)-1] != "the end" {
		deliveries, err := s.source.Receive(patient(s.t), make([]bridge.Delivery, 0, 1))
		must(s.t, err)
		got = append(got, string(deliveries[0].Message.Body))
	}
	if fmt.Sprint(got[:len(got)-1]) != fmt.Sprint(bodies) {
		s.t.Errorf("%s has %q, want %q", s.topic.URL.Scheme, got, bodies)
	}
}

func TestRingOfRoutersDeliversOneCopyToEachBroker(t *testing.T) {
	t.Parallel()
	t.Run("two", func(t *testing.T) { testRing(t, testbroker.NATS, testbroker.RabbitAMQP) })
	t.Run("three", func(t *testing.T) { testRing(t, testbroker.NATS, testbroker.RabbitAMQP, testbroker.ActiveMQ) })
}

func testRing(t *testing.T, kinds ...testbroker.Kind) {
	var topics []*testbroker.Queue
	var subscribers []*subscriber
	for _, kind := range kinds {
		topic := kind.Shared(t).Topic(t)
		topics, subscribers = append(topics, topic), append(subscribers, subscribe(t, topic))
	}
	var routers []*routerProcess
	for i, topic := range topics {
		routers = append(routers, startRouter(t, topicRoute(fmt.Sprint("r", i), topic, topics[(i+1)%len(topics)])))
		routers[i].awaitSubscribed()
	}
	send(t, topics[0], inUnit("a", "same"), inUnit("a", "same"))
	routers[len(routers)-1].awaitLooped(2)
	for _, running := range routers {
		running.stop()
	}
	for _, subscriber := range subscribers {
		subscriber.expectOnly("same", "same")
	}
}

func TestTwoWayBridgeOverDifferentProtocolsStopsOnlyLoops(t *testing.T) {
	t.Parallel()
	nats, amqp := testbroker.NATS.Shared(t).Topic(t), testbroker.RabbitAMQP.Shared(t).Topic(t)
	stomp := testbroker.RabbitSTOMP.Shared(t).Topic(t)
	stomp.Name = amqp.Name
	near, far := subscribe(t, amqp), subscribe(t, nats)
	running := startRouter(t, topicRoute("out", amqp, nats)+topicRoute("back", nats, stomp))
	running.awaitSubscribed()
	send(t, amqp, text("question"))
	running.awaitLooped(1)

	// An application answers with the question's properties, trail and all.
	deliveries, err := far.source.Receive(patient(t), make([]bridge.Delivery, 0, 1))
	must(t, err)
	answer := deliveries[0].Message.Clone()
	if _, hasTrail := answer.Properties.Get(router.TrailProperty); !hasTrail {
		t.Fatal("the question has no trail")
	}
	answer.Body = []byte("answer")
	send(t, nats, answer)
	running.awaitLooped(2)
	running.stop()
	near.expectOnly("question", "answer")
	far.expectOnly("answer")
}

func TestWildcardRouteWithinOneBrokerCopiesOnce(t *testing.T) {
	t.Parallel()
	for _, kind := range testbroker.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			base := kind.Shared(t).Topic(t)
			below := func(segment string) *testbroker.Queue {
				topic := *base
				topic.Name += "." + segment
				return &topic
			}
			running := startRouter(t, brokerBlock("b", base)+fmt.Sprintf(`
route "copy" {
  from "b" {
    topic        = "%[1]s.>"
    subscription = "copy-%[1]s"
  }
  to "b" { topic = "%[1]s.copy" }
}`, base.Name))
			running.awaitSubscribed()
			send(t, below("x.y"), text("once"))
			running.awaitLooped(1)
			running.awaitStatus("one copy is sent", func(route router.RouteStatus) bool { return route.Destinations[0].Sent == 1 && route.Received == 2 })
		})
	}
}

func TestSubscriptionGetsWhatWasPublishedWhileTheRouterWasDown(t *testing.T) {
	t.Parallel()
	for _, kind := range testbroker.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			topic, to := kind.Shared(t).Topic(t), testbroker.NATS.Shared(t).Queue(t)
			running := startRouter(t, topicRoute("r", topic, to))
			running.awaitSubscribed()
			running.kill()

			backlog := traffic{count: 500, units: 10}
			backlog.fill(t, topic)
			running.start()
			backlog.watch(t, to).endOnce()
		})
	}
}

func TestTopicThatCannotRedeliverNeedsAtMostOnce(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	uncovered, to := nats.MissingQueue(testbroker.QueueOptions{}), nats.Queue(t)
	config := func(guarantee string) string {
		return brokerBlock("b", to) + fmt.Sprintf("route \"r\" {\n guarantee = %q\n from \"b\" { topic = %q }\n to \"b\" { queue = %q }\n}", guarantee, uncovered.Name, to.Name)
	}
	running := startRouter(t, config("at_least_once"))
	running.awaitLog("accept the loss with guarantee")
	running.stop()

	running.configure(config("at_most_once"))
	running.start()
	running.awaitSubscribed()
	topic := message.Address{Kind: message.Topic, Name: uncovered.Name}
	must(t, transfer.Fill(patient(t), bridgeTo(t, uncovered), topic, 1, func(int) *message.Message { return text("heard") }))
	expectBodies(t, to, "heard")
}

func TestARouteFromEveryTopicDisturbsNoOtherClient(t *testing.T) {
	t.Parallel()
	overheard, to := testbroker.NATS.Private(t), testbroker.NATS.Shared(t).Queue(t)
	stream := overheard.MissingQueue(testbroker.QueueOptions{})
	config := strings.Replace(routeConfig(stream, to, `guarantee = "at_most_once"`, `order = "total"`), fmt.Sprintf("queue = %q", stream.Name), `topic = ">"`, 1)
	running := startRouter(t, config)
	running.awaitSubscribed()

	must(t, stream.Declare())
	client := jetStreamOf(t, stream).Conn()
	requests, err := client.SubscribeSync("slow")
	must(t, err)
	replies, err := client.SubscribeSync(nats.NewInbox())
	must(t, err)
	must(t, client.PublishRequest("slow", replies.Subject, []byte("request")))
	// The responder is so slow that the router has finished with the request.
	expectBodies(t, to, "request")
	running.awaitUnacknowledged(0)
	request, err := requests.NextMsg(*patience)
	must(t, err)
	must(t, request.Respond([]byte("reply")))
	if first, err := replies.NextMsg(*patience); err != nil || string(first.Data) != "reply" {
		t.Errorf("the first answer is %+v, with the error %v", first, err)
	}
	must(t, client.Publish("$SYS.own", []byte("system")))
	must(t, client.Publish("last", []byte("last")))
	expectBodies(t, to, "last")
}
