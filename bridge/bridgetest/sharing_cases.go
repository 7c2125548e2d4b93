package bridgetest

import (
	"strconv"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// manySinks opens a sink for each of many addresses, as a template does.
func manySinks(t *trial) {
	const count, mostConnections = 40, 12
	declared := t.broker.Topic(t)
	source := t.read(t.reach(declared).below("*"), mayLose("all"))
	proxied, proxy := declared.Proxied(t)
	root := t.reach(proxied)
	var sinks []*writer
	for number := range count {
		sinks = append(sinks, t.write(root.below(strconv.Itoa(number))))
	}
	if open := proxy.Connections(); open > mostConnections {
		t.Errorf("%d sinks have %d connections", count, open)
	}

	// Those that close do no harm to the others.
	for _, sink := range sinks[count/2:] {
		t.must(sink.close())
	}
	for number, sink := range sinks[:count/2] {
		sink.accept(numbered(number))
		t.cameFrom(root.below(strconv.Itoa(number)), source.expect(number, number+1))
	}

	// Each hears of a cut, and a new one does not get a dead connection.
	proxy.Cut()
	for _, sink := range sinks[:count/2] {
		if results, err := sink.send(t.ctx, numbered(-1)); results[0].Outcome == bridge.Accepted || err == nil || t.ctx.Err() != nil {
			t.Fatalf("after a cut, a send is %q and the sink says %v", results[0].Outcome, err)
		}
	}
	last := t.write(root.below("last"))
	last.accept(numbered(count))
	source.expect(count, count+1)

	t.must(last.close())
	for proxy.Connections() > 0 {
		if t.ctx.Err() != nil {
			t.Fatal("a connection outlives its last sink")
		}
		time.Sleep(10 * time.Millisecond)
	}
}
