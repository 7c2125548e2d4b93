package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

func inUnit(unit, body string) *message.Message {
	m := text(body)
	m.GroupID = unit
	return m
}

func expectBodies(t *testing.T, queue *testbroker.Queue, bodies ...string) {
	t.Helper()
	for i, m := range take(t, queue, len(bodies)) {
		if string(m.Body) != bodies[i] {
			t.Errorf("message %d is %s, not %s", i, m.Body, bodies[i])
		}
	}
}

func (r *routerProcess) awaitHeld(units int) {
	r.t.Helper()
	r.awaitStatus(fmt.Sprintf("%d units are held", units), func(route router.RouteStatus) bool { return route.Destinations[0].HeldUnits == units })
}

// directAndStored runs a test without a store and with one.
func directAndStored(t *testing.T, test func(t *testing.T, store string)) {
	t.Run("direct", func(t *testing.T) { test(t, "") })
	t.Run("stored", func(t *testing.T) { test(t, withStore) })
}

func TestHeldUnitsSurviveACrashAndAreSkippedOrMended(t *testing.T) {
	t.Parallel()
	directAndStored(t, func(t *testing.T, store string) {
		nats := testbroker.NATS.Shared(t)
		from, to := nats.Queue(t), nats.Queue(t)
		send(t, from, inUnit("a", `{"n":1}`), inUnit("a", `{"id":2}`), inUnit("b\x1b[2J", `not JSON`), inUnit("b\x1b[2J", `{"id":4}`), inUnit("c", `{"id":5}`))
		running := startRouter(t, routeConfig(from, to, filterBlock("jsonid", `{ path = "id" }`))+store)
		expectBodies(t, to, `{"id":5}`)
		running.awaitHeld(2)
		running.kill()

		running.start()
		running.awaitHeld(2)
		expectText(t, running.operate("status"), "2 units held")
		expectText(t, running.operate("held", "list"), `"b\x1b[2J"`, "2 messages", "jsonid")
		expectText(t, running.operate("held", "show", "test", "a"), `"body":"{\"n\":1}"`)
		running.operate("held", "retry", "test", "a")
		expectText(t, running.operate("held", "skip", "test", "b\x1b[2J"), `"body":"not JSON"`)
		expectBodies(t, to, `{"id":4}`)
		if output, err := running.try("held", "skip", "test", "c"); err == nil || !strings.Contains(output, `holds no unit "c"`) {
			t.Errorf("skipping a unit that is not held: %v\n%s", err, output)
		}
		running.stop()

		running.configure(routeConfig(from, to) + store)
		running.start()
		expectBodies(t, to, `{"n":1}`, `{"id":2}`)
		running.awaitHeld(0)
		expectText(t, running.operate("held", "list"), "Nothing is held")
	})
}

func TestPauseAndResume(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to := nats.Queue(t), nats.Queue(t)
	running := startRouter(t, routeConfig(from, to)+withStore)
	expectText(t, running.operate("pause", "test", "--to", "to/"+to.Name), "paused by an operator")
	send(t, from, text("1"))
	running.awaitTaken(1)

	running.operate("pause")
	send(t, from, text("2"))
	running.awaitStatus("the second is delivered and not taken", func(route router.RouteStatus) bool { return route.Unacknowledged == 1 })
	expectEmpty(t, to)
	running.operate("resume", "test")
	expectBodies(t, to, "1", "2")

	if output, err := running.try("status", "--token", "guess"); err == nil || !strings.Contains(output, "token is missing or wrong") {
		t.Errorf("with a wrong token: %v\n%s", err, output)
	}
}

func TestReplayTakesChosenLettersBack(t *testing.T) {
	t.Parallel()
	for _, kind := range testbroker.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			nats := testbroker.NATS.Shared(t)
			from, to, dead := nats.Queue(t), nats.Queue(t), kind.Shared(t).Queue(t)
			for n := range 4 {
				m := inUnit("a", fmt.Sprintf(`{"n":%d}`, n))
				m.ID = fmt.Sprint("m", n)
				send(t, from, m)
			}
			config := func(path string) string {
				return brokerBlock("dead", dead) + withStore + routeConfig(from, to, `guarantee = "exactly_once"`,
					filterBlock("jsonid", `{ path = "`+path+`" }`), fmt.Sprintf(`dead_letter "dead" { queue = %q }`, dead.Name))
			}
			running := startRouter(t, config("misspelt"))
			running.awaitStatus("all are dead", func(route router.RouteStatus) bool { return route.Destinations[0].DeadLettered == 4 })
			expectText(t, running.operate("replay", "test"), "Replayed 4 dead letters")
			running.awaitStatus("all are dead again", func(route router.RouteStatus) bool { return route.Destinations[0].DeadLettered == 8 })
			running.stop()

			running.configure(config("n"))
			running.start()
			expectText(t, running.operate("replay", "test", "--dry-run", "--select", "JMSMessageID = 'm2'"), `"id":"m2"`, "Would replay 1 dead letter, and leave 3")
			expectText(t, running.operate("replay", "test", "--select", "JMSMessageID <> 'm0'", "--count", "2"), "Replayed 2 dead letters, and left 2")
			expectText(t, running.operate("replay", "test"), "Replayed 2 dead letters, and left 0")
			for i, m := range take(t, to, 4) {
				if want := []string{"1", "2", "0", "3"}[i]; m.ID != want || len(m.Properties) > 0 {
					t.Errorf("got %q with %v, want %q with no properties", m.ID, m.Properties, want)
				}
			}
			expectEmpty(t, dead)
		})
	}
}

func TestReplayGoesOnlyWhereItFailedAndIsNoDuplicate(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, small, other, dead := nats.Queue(t), nats.QueueWith(t, testbroker.QueueOptions{LimitSize: true}), nats.Queue(t), nats.Queue(t)
	send(t, from, &message.Message{ID: "large", Body: make([]byte, 2*small.MaxMessageSize)})
	config := routeConfig(from, small, `guarantee = "exactly_once"`, fmt.Sprintf(`to "from" { queue = %q }`, other.Name), deadLetterBlock(dead)) + withStore
	running := startRouter(t, config)
	take(t, other, 1)
	running.awaitStatus("it is dead", func(route router.RouteStatus) bool { return route.Destinations[0].DeadLettered == 1 })
	running.stop()

	running.configure(withInTo(config, "compress {}"))
	running.start()
	running.operate("replay", "test")
	if got := take(t, small, 1)[0]; got.ID != "large" {
		t.Errorf("got %q", got.ID)
	}
	running.stop()
	expectEmpty(t, other)
}

func TestDryRunsDoNotUseUpALettersDeliveries(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	dead := testbroker.RabbitAMQPQuorum.Shared(t).Queue(t)
	send(t, dead, text("1"), text("2"))
	running := startRouter(t, brokerBlock("dead", dead)+routeConfig(nats.Queue(t), nats.Queue(t), fmt.Sprintf(`dead_letter "dead" { queue = %q }`, dead.Name)))
	for range 23 {
		expectText(t, running.operate("replay", "test", "--dry-run"), "and leave 2")
	}
	expectBodies(t, dead, "1", "2")
}

func TestMessageThatNoDestinationTookGoesToOneAddedLater(t *testing.T) {
	t.Parallel()
	for _, kept := range []string{"held", "dead-lettered"} {
		t.Run(kept, func(t *testing.T) {
			nats := testbroker.NATS.Shared(t)
			from, picky, rest, dead := nats.Queue(t), nats.Queue(t), nats.Queue(t), ""
			if kept == "dead-lettered" {
				dead = deadLetterBlock(nats.Queue(t))
			}
			send(t, from, inUnit("a", "unwanted"))
			running := startRouter(t, withInTo(routeConfig(from, picky, dead), `when = "wanted"`)+withStore)
			running.awaitLog("a message failed and is " + kept)
			running.stop()

			running.configure(withInTo(routeConfig(from, picky, dead, fmt.Sprintf("to \"to\" {\nqueue = %q\notherwise = true\n}", rest.Name)), `when = "wanted"`) + withStore)
			running.start()
			if dead != "" {
				running.operate("replay", "test")
			}
			expectBodies(t, rest, "unwanted")
			running.awaitTaken(0)
		})
	}
}

func TestRefusedPartOfASplitIsReplayedAlone(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to, dead := nats.Queue(t), nats.QueueWith(t, testbroker.QueueOptions{LimitSize: true}), nats.Queue(t)
	send(t, from, inUnit("a", `[1,"`+strings.Repeat("x", to.MaxMessageSize)+`",3]`))
	config := routeConfig(from, to, filterBlock("split", "{}"), deadLetterBlock(dead)) + withStore
	running := startRouter(t, config)
	expectBodies(t, to, "1", "3")
	running.stop()

	running.configure(withInTo(config, "compress {}"))
	running.start()
	running.operate("replay", "test")
	if got := take(t, to, 1)[0]; got.ContentEncoding != "zstd" || len(got.Properties) > 0 {
		t.Errorf("got %.20q with %v", got.Body, got.Properties)
	}
	running.stop()
	expectEmpty(t, to)
}
