package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

const withStore = "\nstore { dir = \"data\" }\n"

func (r *routerProcess) storeDir() string { return filepath.Join(filepath.Dir(r.config), "data") }

// awaitTaken waits until that many messages are pending, and the source has had its acks.
func (r *routerProcess) awaitTaken(count int) {
	r.t.Helper()
	r.awaitStatus(fmt.Sprintf("%d messages are stored", count), func(route router.RouteStatus) bool {
		return route.Destinations[0].Pending == count && route.Unacknowledged == 0
	})
}

func unreachable(t *testing.T, queue *testbroker.Queue) (*testbroker.Queue, *testbroker.Proxy) {
	proxied, proxy := queue.Proxied(t)
	proxy.Down()
	return proxied, proxy
}

func TestStoreForwardsAfterAnOutageAndACrash(t *testing.T) {
	t.Parallel()
	from, queue := testbroker.NATS.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	backlog := traffic{count: 30_000, units: 1000}
	backlog.fill(t, from)

	to, proxy := unreachable(t, queue)
	running := startRouter(t, routeConfig(from, to)+withStore)
	running.awaitTaken(backlog.count)
	expectText(t, running.operate("status"), "30000 pending", "not connected")
	awaitAcknowledged(t, from)
	running.kill()

	running.start()
	must(t, proxy.Up())
	audit := backlog.watch(t, queue)
	audit.await(backlog.count)
	running.stop()
	audit.endOnce()
	expectEmpty(t, queue)
}

func TestDeadDestinationCostsTheOtherNothing(t *testing.T) {
	t.Parallel()
	directAndStored(t, func(t *testing.T, store string) {
		nats := testbroker.NATS.Shared(t)
		// So short a memory of IDs hides no repeat.
		from, live, dead := nats.Queue(t), nats.QueueWith(t, testbroker.QueueOptions{DuplicateWindow: 100 * time.Millisecond}), nats.Queue(t)
		to, proxy := dead.Proxied(t)
		running := startRouter(t, routeConfig(from, to, fmt.Sprintf(`to "from" { queue = %q }`, live.Name))+store)
		running.awaitSubscribed()
		proxy.Down()
		backlog := traffic{count: 20_000, units: 1000, edit: func(_ int, m *message.Message) { m.Body = m.Body[:8] }}
		backlog.fill(t, from)

		audit := backlog.watch(t, live)
		if store == "" {
			running.awaitStatus("the window is full", func(route router.RouteStatus) bool { return route.WindowFull })
		} else {
			audit.await(backlog.count)
		}
		expectText(t, running.operate("status"), "to to/"+dead.Name+": not connected")
		must(t, proxy.Up())
		backlog.watch(t, dead).endOnce()
		audit.await(backlog.count)
		running.stop()
		audit.endOnce()
		expectEmpty(t, live)
	})
}

func TestExactlyOnceThroughCrashesAndCuts(t *testing.T) {
	t.Parallel()
	for _, pair := range [][2]testbroker.Kind{{testbroker.ActiveMQ, testbroker.NATSLimits}, {testbroker.NATSLimits, testbroker.ActiveMQ}} {
		t.Run(pair[0].Name+" to "+pair[1].Name, func(t *testing.T) {
			source, sink := pair[0].Shared(t).Queue(t), pair[1].Shared(t).Queue(t)
			backlog := traffic{count: 10_000, units: 50}
			backlog.fill(t, source)

			from, sourceProxy := source.Proxied(t)
			to, sinkProxy := sink.Proxied(t)
			sourceProxy.SetLatency(linkDelay)
			sinkProxy.SetLatency(2 * linkDelay)
			running := startRouter(t, withWindow(routeConfig(from, to, `guarantee = "exactly_once"`), 100)+withStore)
			crash := func() { running.kill(); running.start() }
			audit := backlog.watch(t, sink)
			audit.inject(crash, sinkProxy.Cut, sourceProxy.Cut, crash, sinkProxy.Cut, crash, sinkProxy.Cut, sourceProxy.Cut, crash)
			audit.await(backlog.count)
			running.awaitTaken(0)
			running.stop()
			audit.endOnce()
			expectEmpty(t, sink)
		})
	}
}

func TestExactlyOnceDropsAProducersRepeats(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to := nats.Queue(t), nats.Queue(t)
	running := startRouter(t, routeConfig(from, to, `guarantee = "exactly_once"`, `order = "total"`, filterBlock("jsonid", `{ path = "id" }`))+withStore)
	send(t, from, text(`{"id":"a"}`), text(`{"id":"a"}`))
	take(t, to, 1)
	running.stop()

	running.start()
	send(t, from, text(`{"id":"a","again":true}`), text(`{"id":"b"}`))
	if next := take(t, to, 1)[0]; next.ID != "b" {
		t.Errorf("after a came %s", next.Body)
	}
}

func TestExactlyOnceIsRefusedWhereDoubtsCannotBeSettled(t *testing.T) {
	t.Parallel()
	from, to := testbroker.NATS.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	send(t, from, &message.Message{ID: "m"})
	config := routeConfig(from, to, `guarantee = "exactly_once"`) + withStore
	running := startRouter(t, config)
	running.awaitLog(`Set guarantee = \"at_least_once\" on this to`)
	running.awaitTaken(1)
	running.stop()
	expectEmpty(t, to)

	running.configure(withInTo(config, `guarantee = "at_least_once"`))
	running.start()
	take(t, to, 1)
}

func TestOneProducerIDIsNoProofOfARepeat(t *testing.T) {
	t.Parallel()
	from, stream := testbroker.RabbitAMQP.Shared(t).Queue(t), testbroker.NATSLimits.Shared(t).MissingQueue(testbroker.QueueOptions{})
	for n := range 5 {
		send(t, from, &message.Message{ID: "same", Body: fmt.Append(nil, n)})
	}
	declared := strings.Replace(brokerBlock("to", stream), "timeout", fmt.Sprintf("create = true\nstream {\nname = %q\nsubjects = [\"%[1]s.*\"]\n}\ntimeout", stream.Name), 1)
	running := startRouter(t, withStore+brokerBlock("from", from)+declared+fmt.Sprintf(`
route "fan" {
  from "from" { queue = %q }
  to "to" { queue = "%s.a" }
  to "to" { queue = "%[2]s.b" }
}`, from.Name, stream.Name))
	running.awaitStatus("ten are sent", func(route router.RouteStatus) bool {
		return route.Destinations[0].Sent+route.Destinations[1].Sent == 10
	})
	if stored := depth(t, stream); stored != 10 {
		t.Errorf("the stream has %d messages", stored)
	}
}

func TestSidecarsWithOneConfigLoseNothingIntoOneStream(t *testing.T) {
	t.Parallel()
	to := testbroker.NATSLimits.Shared(t).Queue(t)
	for sidecar := range 2 {
		from := testbroker.RabbitAMQP.Shared(t).Queue(t)
		traffic{count: 100, units: 5}.fill(t, from)
		running := startRouter(t, routeConfig(from, to)+withStore)
		running.awaitStatus("all are sent", func(route router.RouteStatus) bool { return route.Destinations[0].Sent == 100 })
		if stored := depth(t, to); stored != 100*(sidecar+1) {
			t.Errorf("after sidecar %d the stream has %d messages", sidecar+1, stored)
		}
	}
}

func TestQuotaStopsIntakeUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, queue := nats.Queue(t), nats.Queue(t)
	backlog := traffic{count: 20_000, units: 100}
	backlog.fill(t, from)

	to, proxy := unreachable(t, queue)
	running := startRouter(t, routeConfig(from, to, `max_size = "64KiB"`)+withStore)
	running.awaitStatus("the store is full", func(route router.RouteStatus) bool { return route.Store.Full != "" })
	expectText(t, running.operate("status"), "taking nothing", "max_size")
	if depth(t, from) == 0 {
		t.Error("the quota held nothing back")
	}
	must(t, proxy.Up())
	backlog.watch(t, queue).endOnce()
}

func TestMessageThatAsksForTooMuchReliabilityIsDeadLettered(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to, dead := nats.Queue(t), nats.Queue(t), nats.Queue(t)
	send(t, from, &message.Message{ID: "persistent"}, &message.Message{ID: "fleeting", NonPersistent: true})
	config := routeConfig(from, to, `non_persistent = "express"`, deadLetterBlock(dead))
	startRouter(t, withInTo(config, `max_reliability = "express"`)+withStore)

	letter := take(t, dead, 1)[0]
	reason := reasonOf(letter)
	if passed := take(t, to, 1)[0]; passed.ID != "fleeting" || letter.ID != "persistent" || !strings.Contains(reason, "max_reliability") {
		t.Errorf("%q passed, and %q was dead-lettered because %q", passed.ID, letter.ID, reason)
	}
}

func TestAtMostOnceNeverRepeats(t *testing.T) {
	t.Parallel()
	for _, kind := range testbroker.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			from, queue := kind.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
			backlog := traffic{count: 3000, units: 20}
			backlog.fill(t, from)

			to, proxy := queue.Proxied(t)
			proxy.SetLatency(linkDelay)
			running := startRouter(t, withWindow(routeConfig(from, to, `guarantee = "at_most_once"`), 50))
			audit := backlog.watch(t, queue)
			audit.inject(proxy.Cut, func() { running.kill(); running.start() })
			send(t, from, &message.Message{ID: "last"})
			eventually(t, "the last message has arrived", func() bool { return audit.hasSeenStranger("last") })
			if audit.stop(); audit.repeats > 0 || audit.count() < backlog.count-400 {
				t.Errorf("%d of %d arrived, and %d were repeated", audit.count(), backlog.count, audit.repeats)
			}
		})
	}
}

func TestConfigThatWouldStrandMessagesIsRefused(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, queue := nats.Queue(t), nats.Queue(t)
	backlog := traffic{count: 10, units: 2}
	backlog.fill(t, from)
	to, proxy := unreachable(t, queue)
	config := routeConfig(from, to)
	running := startRouter(t, config+withStore)
	running.awaitTaken(backlog.count)
	running.stop()

	renamed := strings.Replace(config, `route "test"`, `route "renamed"`, 1) + withStore
	for edited, mend := range map[string]string{
		renamed: "--route test --new-route NAME",
		withInTo(config, `name = "other"`) + withStore:              "--to to/" + to.Name + " --new-to NAME",
		routeConfig(from, to, `reliability = "direct"`) + withStore: "router store export",
		config:                             "Put back store",
		config + `store { dir = "other" }`: "Put back store",
	} {
		running.configure(edited)
		for _, command := range []string{"check", "run"} {
			output, err := runCommand(t, command, running.config)
			if expectText(t, output, "10 stored messages", mend); err == nil {
				t.Errorf("%s accepted:\n%s", command, edited)
			}
		}
	}
	if _, err := os.Stat(filepath.Join(running.storeDir(), "..", "other")); err == nil {
		t.Error("a refused config made a store")
	}

	if output, err := runCommand(t, "store", "move", running.storeDir(), "--route", "test", "--new-route", "renamed"); err != nil {
		t.Fatal(output)
	}
	running.configure(renamed)
	running.start()
	must(t, proxy.Up())
	backlog.watch(t, queue).endOnce()
}
