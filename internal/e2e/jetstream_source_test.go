package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// ackWait is that of a consumer which the user made. Tests sleep through it: no event says that a timer has not fired.
const ackWait = time.Second

func withOwnConsumer(t *testing.T, config string, from *testbroker.Queue) string {
	_, err := jetStreamOf(t, from).CreateConsumer(t.Context(), from.Name, jetstream.ConsumerConfig{Durable: "own", FilterSubject: from.Name, AckWait: ackWait})
	must(t, err)
	return addTo(config, `from "from"`, `consumer = "own"`)
}

func (r *routerProcess) awaitUnacknowledged(count int64) {
	r.t.Helper()
	r.awaitStatus("the messages are taken and unacknowledged", func(route router.RouteStatus) bool { return route.Unacknowledged == count })
}

// cutOffSink starts a direct route into RabbitMQ, which hides no repeat, and cuts off that broker.
func cutOffSink(t *testing.T) (running *routerProcess, from, to *testbroker.Queue, proxy *testbroker.Proxy) {
	from, to = testbroker.NATSLimits.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	proxied, proxy := to.Proxied(t)
	running = startRouter(t, withOwnConsumer(t, routeConfig(from, proxied), from))
	running.awaitSubscribed()
	proxy.Down()
	return running, from, to, proxy
}

func TestWhatACrashLeftUnacknowledgedComesBeforeNewerMessages(t *testing.T) {
	t.Parallel()
	for name, downtime := range map[string]time.Duration{"before the ack timeout": 0, "after it": 2 * ackWait} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			running, from, to, proxy := cutOffSink(t)
			unit := traffic{count: 15, units: 1}
			unit.fillPart(t, from, 0, 10)
			running.awaitUnacknowledged(10)
			running.kill()

			unit.fillPart(t, from, 10, 15)
			must(t, proxy.Up())
			time.Sleep(downtime)
			running.start()
			unit.watch(t, to).end()
		})
	}
}

// expectNoRedelivery also shows that waiting takes no memory: nothing comes in to be kept.
func (r *routerProcess) expectNoRedelivery(count int) {
	r.t.Helper()
	time.Sleep(2 * ackWait)
	if route := r.routes()[0]; route.Received != int64(count) || route.Destinations[0].Pending != count {
		r.t.Errorf("of %d messages, %d were received and %d are pending", count, route.Received, route.Destinations[0].Pending)
	}
}

func TestAnOutageLongerThanTheAckTimeoutRepeatsNothing(t *testing.T) {
	t.Parallel()
	running, from, to, proxy := cutOffSink(t)
	unit := traffic{count: 20, units: 1}
	unit.fill(t, from)
	running.awaitUnacknowledged(20)
	running.expectNoRedelivery(unit.count)
	expectText(t, running.operate("held", "list"), "Nothing is held")

	must(t, proxy.Up())
	audit := unit.watch(t, to)
	audit.await(unit.count)
	running.stop()
	audit.endOnce()
	expectEmpty(t, to)
}

func TestAHoldLongerThanTheAckTimeoutRepeatsNothing(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATSLimits.Shared(t)
	from, to := nats.Queue(t), nats.QueueWith(t, testbroker.QueueOptions{LimitSize: true})
	unit := traffic{count: 20, units: 1, edit: func(n int, m *message.Message) {
		if n == 0 {
			m.Body = make([]byte, to.MaxMessageSize+1)
		}
	}}
	unit.fill(t, from)
	running := startRouter(t, withOwnConsumer(t, routeConfig(from, to, `held_retry = "100ms"`), from))
	running.awaitUnacknowledged(20)
	running.expectNoRedelivery(unit.count)
	var held string
	eventually(t, "the unit is listed", func() bool { held = running.operate("held", "list"); return strings.Contains(held, "20 messages") })
	if strings.Count(held, "unit0") != 1 {
		t.Errorf("the unit is not listed once:\n%s", held)
	}

	_, err := jetStreamOf(t, to).UpdateStream(t.Context(), jetstream.StreamConfig{Name: to.Name, Subjects: []string{to.Name}})
	must(t, err)
	unit.watch(t, to).endOnce()
	running.awaitUnacknowledged(0)
	if sent := running.routes()[0].Destinations[0].Sent; sent != 20 { // the stream would hide a repeat
		t.Errorf("%d were sent", sent)
	}
}

func TestARecreatedSourceStreamIsNotTakenForRepeats(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []string{"at_least_once", "exactly_once"} {
		t.Run(guarantee, func(t *testing.T) {
			t.Parallel()
			nats := testbroker.NATSLimits.Shared(t)
			from, to := nats.Queue(t), nats.Queue(t)
			// With no ID, only its stream and its number tell a message from another.
			both := traffic{count: 10, units: 1, edit: func(_ int, m *message.Message) { m.ID = "" }}
			both.fillPart(t, from, 0, 5)
			running := startRouter(t, routeConfig(from, to, `guarantee = "`+guarantee+`"`)+withStore)
			audit := both.watch(t, to)
			audit.await(5)

			must(t, from.Delete())
			running.awaitStatus("the route waits for its stream", func(route router.RouteStatus) bool {
				return !route.Source.Connected && strings.Contains(route.Source.Reason, from.Name) && strings.Contains(route.Source.Reason, "stream")
			})
			must(t, from.Declare())
			both.fillPart(t, from, 5, 10)
			audit.endOnce()
		})
	}
}
