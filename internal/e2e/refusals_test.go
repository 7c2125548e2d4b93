package e2e

import (
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

func TestFullDestinationLosesAndReordersNothing(t *testing.T) {
	t.Parallel()
	for _, kind := range testbroker.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			from := testbroker.NATS.Shared(t).Queue(t)
			to := kind.Shared(t).QueueWith(t, testbroker.QueueOptions{Capacity: 128})
			backlog := traffic{count: 600, units: 20}
			backlog.fill(t, from)

			running := startRouter(t, impatient(routeConfig(from, to)))
			running.awaitLog("level=WARN") // put off, hung up on, or left waiting: it differs by broker
			backlog.watch(t, to).end()
		})
	}
}

// withOneTooLarge is traffic in which the second message of unit 0 is too large for the queue.
func withOneTooLarge(queue *testbroker.Queue) traffic {
	const units = 10
	return traffic{count: 500, units: units, edit: func(n int, m *message.Message) {
		if n == units {
			m.Body = make([]byte, queue.MaxMessageSize+1)
		}
	}}
}

func TestTooLargeMessageHoldsOnlyItsUnit(t *testing.T) {
	t.Parallel()
	for _, kind := range testbroker.Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			from := testbroker.ActiveMQ.Shared(t).Queue(t) // the one broker that takes what all the others refuse
			to := kind.Shared(t).QueueWith(t, testbroker.QueueOptions{LimitSize: true})
			backlog := withOneTooLarge(to)
			backlog.fill(t, from)
			held := backlog.count/backlog.units - 1

			running := startRouter(t, routeConfig(from, to))
			audit := backlog.watch(t, to)
			audit.await(backlog.count - held)
			running.awaitLog("is held with its unit")
			running.stop()
			audit.stop()
			if audit.count() != backlog.count-held || len(audit.mistakes) > 0 {
				t.Errorf("%d arrived, with the mistakes %q; want %d", audit.count(), audit.mistakes, backlog.count-held)
			}
			for i, m := range take(t, from, held) {
				if want := backlog.nth((i + 1) * backlog.units).ID; m.ID != want {
					t.Fatalf("the source has %q where it should have %q", m.ID, want)
				}
			}
			expectEmpty(t, from)
		})
	}
}

func TestTooLargeMessageIsDeadLetteredAndItsUnitGoesOn(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to, dead := nats.Queue(t), nats.QueueWith(t, testbroker.QueueOptions{LimitSize: true}), nats.Queue(t)
	backlog := withOneTooLarge(to)
	backlog.fill(t, from)

	startRouter(t, routeConfig(from, to, deadLetterBlock(dead)))
	letter := take(t, dead, 1)[0]
	if want := backlog.nth(backlog.units); letter.ID != want.ID || len(letter.Body) != len(want.Body) {
		t.Errorf("the dead letter is %q with %d bytes", letter.ID, len(letter.Body))
	}
	for name, want := range map[string]string{
		router.ErrorProperty: "size", router.RouteProperty: "test", router.ToProperty: "to/" + to.Name, router.FailedAtProperty: "T",
	} {
		if got, _ := letter.Properties.Get(name); !strings.Contains(got.String(), want) {
			t.Errorf("%s is %q, which lacks %q", name, got, want)
		}
	}
	last := map[string]int64{}
	for _, m := range take(t, to, backlog.count-1) {
		n, _ := m.Properties.Get("n")
		if n.Int() < last[m.GroupID] {
			t.Errorf("%d arrived after %d", n.Int(), last[m.GroupID])
		}
		last[m.GroupID] = n.Int() + 1
	}
	expectEmpty(t, to)
}

func TestALetterForAllDestinationsIsBlamedOnNone(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from := nats.Queue(t)
	send(t, from, text("not JSON"))
	running := startRouter(t, routeConfig(from, nats.Queue(t), toBlock("from", nats.Queue(t)),
		filterBlock("jsonid", `{ path = "id" }`), deadLetterBlock(nats.Queue(t))))
	running.awaitLog(`a message failed and is dead-lettered" route=test message_id=`)
	expectText(t, running.operate("status"), "1 received, 1 dead-lettered")
	expectText(t, running.scrape(), `router_dead_lettered_total{route="test",to=""} 1`)
	for _, to := range running.routes()[0].Destinations {
		if to.DeadLettered != 0 {
			t.Errorf("%s is blamed", to.Name)
		}
	}
}
