package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

func TestFailoverToAnotherURLOfTheBroker(t *testing.T) {
	t.Parallel()
	rabbit := testbroker.RabbitAMQP.Shared(t)
	source, sink := rabbit.Queue(t), rabbit.Queue(t)
	backlog := traffic{count: 3000, units: 20}
	backlog.fill(t, source)

	first, firstProxy := source.Proxied(t)
	second, secondProxy := source.Proxied(t)
	firstProxy.SetLatency(linkDelay)
	secondProxy.SetLatency(linkDelay)
	to := *sink
	to.URL = first.URL
	urls := fmt.Sprintf("[%q, %q]", first.URL, second.URL)
	startRouter(t, strings.ReplaceAll(withWindow(routeConfig(first, &to), 100), strconv.Quote(first.URL.String()), urls))
	audit := backlog.watch(t, sink)
	audit.inject(firstProxy.Down, func() { must(t, firstProxy.Up()); secondProxy.Down() })
	audit.end()
}

func distributed(members ...*testbroker.Queue) (config string) {
	block := "destination \"all\" {\n"
	for i, member := range members {
		config += brokerBlock(fmt.Sprint("m", i), member)
		block += fmt.Sprintf("member \"m%d\" { queue = %q }\n", i, member.Name)
	}
	return config + block + "}\n"
}

func TestUnitsWaitForTheirMemberAndOthersSkipIt(t *testing.T) {
	t.Parallel()
	mortal := testbroker.NATS.Private(t)
	from, steady, fragile := testbroker.NATS.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t), mortal.Queue(t)
	backlog := traffic{count: 4000, units: 40}
	backlog.fillPart(t, from, 0, 3000)
	running := startRouter(t, withStore+brokerBlock("from", from)+distributed(slowed(t, steady), slowed(t, fragile))+
		fmt.Sprintf("route \"r\" {\n from \"from\" { queue = %q }\n to \"all\" {}\n}", from.Name))

	// A unit stays with one member, so the two queues can feed one audit.
	audit := backlog.watch(t, steady, fragile)
	audit.inject(mortal.Kill)
	backlog.fillPart(t, from, 3000, backlog.count)
	running.awaitStatus("the dead member is named", func(route router.RouteStatus) bool { return strings.Contains(route.Destinations[0].WaitReason, "m1/") })
	send(t, from, &message.Message{ID: "a"}, &message.Message{ID: "b"})
	eventually(t, "the messages with no unit have passed", func() bool { return audit.hasSeenStranger("a") && audit.hasSeenStranger("b") })
	if audit.count() == backlog.count {
		t.Error("no unit waited for the dead member")
	}
	audit.forgetStrangers()
	must(t, mortal.Start())
	audit.end()
}

func TestDistributedQueueIsReadAtEveryMember(t *testing.T) {
	t.Parallel()
	first, second, to := testbroker.ActiveMQ.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t), testbroker.NATS.Shared(t).Queue(t)
	running := startRouter(t, brokerBlock("to", to)+distributed(first, second)+fmt.Sprintf("route \"r\" {\n from \"all\" {}\n to \"to\" { queue = %q }\n}", to.Name))
	for _, member := range []*testbroker.Queue{first, second} {
		send(t, member, text(member.Name))
		expectBodies(t, to, member.Name)
	}
	expectText(t, running.operate("status", "r"), "route r/m0/", "route r/m1/")
}

func TestTwoHundredQueuesAreOneRouteBlock(t *testing.T) {
	t.Parallel()
	const count = 200
	rabbit := testbroker.RabbitAMQP.Shared(t)
	names, queues := make([]string, count), make([]*testbroker.Queue, count)
	for i := range queues {
		queues[i] = rabbit.Queue(t)
		names[i] = strconv.Quote(queues[i].Name)
	}
	to := testbroker.NATS.Shared(t).Queue(t)
	from, fromProxy := queues[0].Proxied(t)
	proxiedTo, toProxy := to.Proxied(t)
	startRouter(t, brokerBlock("from", from)+brokerBlock("to", proxiedTo)+fmt.Sprintf(`
route "r" {
  for_each = [%s]
  from "from" { queue = each.value }
  to "to" { queue = %q }
}`, strings.Join(names, ", "), to.Name))

	producer := bridgeTo(t, queues[0])
	var senders sync.WaitGroup
	for part := range 4 {
		senders.Go(func() {
			for _, queue := range queues[part*count/4 : (part+1)*count/4] {
				if err := transfer.Fill(patient(t), producer, queue.Address(), 1, func(int) *message.Message { return text(queue.Name) }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	senders.Wait()
	arrived := map[string]bool{}
	for _, m := range take(t, to, count) {
		arrived[string(m.Body)] = true
	}
	if sources, sinks := fromProxy.Connections(), toProxy.Connections(); len(arrived) != count || sources > 25 || sinks > 25 {
		t.Errorf("%d queues were read, over %d and %d connections", len(arrived), sources, sinks)
	}
}

func TestReplicatedTopicIsReadAtOneMember(t *testing.T) {
	t.Parallel()
	for guarantee, from := range map[string]string{"at_least_once": `subscription = "replicated"`, "at_most_once": ""} {
		t.Run(guarantee, func(t *testing.T) {
			rabbit := testbroker.RabbitAMQP.Shared(t)
			first, second, to := rabbit.Topic(t), rabbit.Topic(t), rabbit.Queue(t)
			publish := func(body string) {
				send(t, first, text(body))
				send(t, second, text(body))
			}
			reachable, proxy := first.Proxied(t)
			members := strings.ReplaceAll(distributed(reachable, second), "{ queue", "{ topic")
			running := startRouter(t, brokerBlock("to", to)+members+
				fmt.Sprintf("route \"r\" {\n guarantee = %q\n from \"all\" { %s }\n to \"to\" { queue = %q }\n}", guarantee, strings.Replace(from, "replicated", first.Name, 1), to.Name))
			running.awaitSubscribed()
			publish("before")
			expectBodies(t, to, "before")

			proxy.Down()
			running.awaitLog("connection lost")
			if from == "" {
				running.awaitSubscribed()
			}
			publish("meanwhile")
			must(t, proxy.Up())
			got := take(t, to, 1)[0]
			if string(got.Body) == "before" && from != "" { // its ack may have been cut off
				got = take(t, to, 1)[0]
			}
			if string(got.Body) != "meanwhile" {
				t.Errorf("got %s", got.Body)
			}
		})
	}
}
