package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// partitioned is a route with four partitions, in a store of its own on the source's broker.
func partitioned(from, to *testbroker.Queue, more ...string) string {
	return routeConfig(from, to, append(more, "partitions = 4")...) + fmt.Sprintf("store {\n broker = \"from\"\n name = %q\n}\n", from.Name)
}

func (r *routerProcess) awaitPartitions(count int) {
	r.t.Helper()
	r.awaitStatus(fmt.Sprintf("it has %d partitions", count), func(route router.RouteStatus) bool { return len(route.Partitions) == count })
}

func TestAMessageOfUnknownUnitHoldsEveryPartition(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to := nats.Queue(t), nats.Queue(t)
	send(t, from, text(`{"who":"a"}`), text(`not JSON`), text(`{"who":"b"}`), text(`{"name":"c"}`), text(`{"who":"d","name":"c"}`))
	running := startRouter(t, partitioned(from, to, filterBlock("jsonunit", `{ path = "who" }`)))
	expectBodies(t, to, `{"who":"a"}`)
	running.awaitStatus("it stands still", func(route router.RouteStatus) bool { return route.Standstill })
	expectText(t, running.operate("status"), "route test: active", "(this one): partitions 0", "the whole route waits")
	expectText(t, running.operate("held", "list"), "@source", "jsonunit")
	expectEmpty(t, to)

	expectText(t, running.operate("held", "skip", "test", "@source"), `"body":"not JSON"`)
	expectBodies(t, to, `{"who":"b"}`)
	running.awaitStatus("it stands still again", func(route router.RouteStatus) bool { return route.Standstill })
	running.operate("held", "retry", "test", "@source")

	running.configure(partitioned(from, to, filterBlock("jsonunit", `{ path = "name" }`)))
	expectBodies(t, to, `{"name":"c"}`, `{"who":"d","name":"c"}`)
}

func TestPartitionsPassADeadLetterOfUnknownUnitAndTheReaderReplaysIt(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to, dead := nats.Queue(t), nats.Queue(t), nats.MissingQueue(testbroker.QueueOptions{})
	config := func(path string) string {
		return partitioned(from, to, filterBlock("jsonunit", `{ path = "`+path+`" }`), deadLetterBlock(dead))
	}
	send(t, from, text(`{"name":"a"}`), text(`{"who":"a"}`))
	reader := startRouter(t, config("who"))
	expectBodies(t, to, `{"who":"a"}`)
	reader.stop()

	// It would pass the filter now, but its unit has gone on without it.
	reader.configure(config("name"))
	must(t, dead.Declare())
	reader.start()
	reader.awaitStatus("it is dead", func(route router.RouteStatus) bool { return route.Destinations[0].DeadLettered == 1 })
	expectEmpty(t, to)

	other := startRouter(t, config("name"))
	other.awaitPartitions(2)
	if reader.awaitPartitions(2); other.routes()[0].Partitions[0] == 0 {
		reader, other = other, reader
	}
	if output, err := other.try("replay", "test"); err == nil || !strings.Contains(output, "reads the source") {
		t.Errorf("a replay on the replica that does not read: %v\n%s", err, output)
	}
	expectText(t, reader.operate("replay", "test"), "Replayed 1 dead letter")
	expectBodies(t, to, `{"name":"a"}`)
}

func TestHeldUnitsMoveWithTheirPartitionsAndAreMendedThere(t *testing.T) {
	t.Parallel()
	const units = 16
	nats := testbroker.NATS.Shared(t)
	from, to, rest := nats.Queue(t), nats.Queue(t), nats.Queue(t)
	for n := range units {
		send(t, from, inUnit(fmt.Sprint("u", n), fmt.Sprintf(`{"n":%d}`, n)))
	}
	config := func(path string, more ...string) string {
		more = append(more, `guarantee = "exactly_once"`, `held_retry = "1s"`, filterBlock("jsonid", `{ path = "`+path+`" }`))
		return withInTo(partitioned(from, to, more...), `when = "JMSType = 'wanted'"`)
	}
	first := startRouter(t, config("misspelt"))
	first.awaitHeld(units)
	second := startRouter(t, config("misspelt"))
	first.awaitPartitions(2)
	eventually(t, "the two have every held unit between them", func() bool {
		here, there := first.routes()[0].Destinations[0].HeldUnits, second.routes()[0].Destinations[0].HeldUnits
		return here > 0 && there > 0 && here+there == units
	})
	expectText(t, second.operate("held", "list"), "Ask the others too")

	// Each gets its identity only now, and goes to a destination that was not there when it was stored.
	mended := config("n", fmt.Sprintf("to \"from\" {\n queue = %q\n otherwise = true\n}", rest.Name))
	first.configure(mended)
	second.configure(mended)
	ids := map[string]bool{}
	for _, m := range take(t, rest, units) {
		ids[m.ID] = true
	}
	if len(ids) != units {
		t.Errorf("the messages that arrived are %v", ids)
	}
	send(t, from, inUnit("u3", `{"n":3}`), inUnit("u3", `{"n":99}`))
	expectBodies(t, rest, `{"n":99}`)
}

func TestAPauseHoldsForEveryReplica(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to := nats.Queue(t), nats.Queue(t)
	told := startRouter(t, partitioned(from, to))
	told.awaitPartitions(4)
	told.operate("pause", "test", "--to", "to/"+to.Name)
	backlog := traffic{count: 40, units: 20}
	backlog.fill(t, from)
	told.awaitTaken(backlog.count)

	later := startRouter(t, partitioned(from, to))
	later.awaitPartitions(2)
	told.stop()
	later.awaitStatus("it has all, unsent", func(route router.RouteStatus) bool { return route.Destinations[0].Pending == backlog.count })
	expectEmpty(t, to)
	told.start()
	told.awaitPartitions(2)
	told.operate("resume")
	backlog.watch(t, to).endOnce()
}

func TestASkipAtTheSourceSparesTheOtherDestinations(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to, other := nats.Queue(t), nats.Queue(t), nats.Queue(t)
	send(t, from, inUnit("a", `not JSON`), inUnit("a", `{"who":"a"}`))
	running := startRouter(t, withInTo(partitioned(from, to, fmt.Sprintf(`to "from" { queue = %q }`, other.Name)), filterBlock("jsonunit", `{ path = "who" }`)))
	running.awaitStatus("it stands still", func(route router.RouteStatus) bool { return route.Standstill })
	running.operate("held", "skip", "test", "@source")
	expectBodies(t, to, `{"who":"a"}`)
	expectBodies(t, other, `not JSON`, `{"who":"a"}`)
}

func TestAHeldRouteKeepsItsOrderWhileItGainsPartitions(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to := nats.Queue(t), nats.Queue(t)
	send(t, from, text(`{"name":"x"}`), text(`{"name":"x","who":"x"}`))
	config := func(path string) string {
		return partitioned(from, to, `held_retry = "1s"`, filterBlock("jsonunit", `{ path = "`+path+`" }`))
	}
	running := startRouter(t, strings.Replace(config("who"), "partitions = 4", "partitions = 1", 1))
	running.awaitStatus("the route is held", func(route router.RouteStatus) bool {
		return route.Destinations[0].HoldsRoute && route.Destinations[0].Pending == 2
	})
	running.configure(config("name"))
	expectBodies(t, to, `{"name":"x"}`, `{"name":"x","who":"x"}`)
	running.awaitPartitions(4)
}

func TestAStoreWithNoRoomDoesNotKeepTheRouterFromStopping(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Private(t)
	from, to := nats.Queue(t), nats.Queue(t)
	running := startRouter(t, `drain_timeout = "1s"`+partitioned(from, to))
	running.awaitPartitions(4)
	client := jetStreamOf(t, from)
	name, err := client.StreamNameBySubject(t.Context(), "wasmrouter.log.>")
	must(t, err)
	stream, err := client.Stream(t.Context(), name)
	must(t, err)
	config := stream.CachedInfo().Config
	config.MaxBytes = int64(stream.CachedInfo().State.Bytes) + 1000
	_, err = client.UpdateStream(t.Context(), config)
	must(t, err)

	noise := make([]byte, 900<<10)
	_, _ = rand.Read(noise) // never fails
	send(t, from, &message.Message{Body: noise})
	running.awaitStatus("the store is full", func(route router.RouteStatus) bool { return route.Store.Full != "" && route.Unacknowledged == 1 })
	running.stop()
	if left := depth(t, from); left != 1 {
		t.Errorf("the source has %d messages", left)
	}
}

func TestUntilEmptyWaitsForEveryPartition(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to := nats.Queue(t), nats.Queue(t)
	backlog := traffic{count: 500, units: 20, edit: func(_ int, m *message.Message) { m.Body = m.Body[:8] }}
	backlog.fill(t, from)
	output, err := runCommand(t, "run", newRouter(t, partitioned(from, to)).config, "--until-empty")
	must(t, err)
	expectText(t, output, "500 confirmed")
	backlog.watch(t, to).endOnce()
}
