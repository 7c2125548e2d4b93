package bridgetest

import (
	"errors"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

func (t *trial) expectStandby(from target, changes ...func(*bridge.SourceSpec)) {
	t.Helper()
	source, err := t.tryRead(from, changes...)
	if err == nil {
		_ = closeSource(source)
	}
	if !errors.Is(err, bridge.ErrStandby) {
		t.Fatalf("a second reader is told %v", err)
	}
}

func replicaOn(host string) func(*bridge.SourceSpec) {
	return func(spec *bridge.SourceSpec) {
		spec.Reader, spec.Window = bridge.Reader{Route: "orders", Owner: host, Destinations: []string{"there"}}, 10
	}
}

func standingBy(spec *bridge.SourceSpec) { spec.StandingBy = true }

func secondReaderStandsBy(t *trial) {
	// A quorum queue would drop a message that each attempt delivered.
	const count, attempts = 30, 25
	queue := t.filled(count)
	proxied, proxy := queue.Proxied(t)
	active := t.read(t.reach(proxied), replicaOn("one"))
	held := active.expect(0, 10)

	standby := t.reach(queue)
	t.expectStandby(target{bridge.Failover(standby, t.reach(queue)), standby.address}, replicaOn("two"))
	for range attempts {
		t.expectStandby(standby, replicaOn("two"), standingBy)
	}
	active.ack(held...)
	for _, delivery := range active.expect(10, 20) {
		if delivery.Message.Redeliveries > 0 {
			t.Fatalf("message %d had gone to the standby", t.numberOf(delivery.Message))
		}
	}
	t.must(active.Flush(t.ctx))

	proxy.Cut()
	t.read(standby, replicaOn("two"), standingBy, lostAt(time.Now())).consume(10, count)
}
