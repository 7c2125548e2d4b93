package bridgetest

import (
	"context"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

func (r *reader) depth(patience time.Duration) (int64, error) {
	ctx, cancel := context.WithTimeout(r.t.ctx, patience)
	defer cancel()
	return r.Source.(bridge.Measurer).Depth(ctx)
}

// awaitDepth allows for a broker whose count lags. Over STOMP there is none.
func (r *reader) awaitDepth(want int64) {
	r.t.Helper()
	if r.t.broker.Scheme == "stomp" {
		want = bridge.UnknownDepth
	}
	for deadline := time.Now().Add(5 * slack); ; time.Sleep(20 * time.Millisecond) {
		got, err := r.depth(patience)
		if r.t.must(err); got == want {
			return
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("the depth is %d, not %d", got, want)
		}
	}
}

func measuresDepth(t *trial) {
	const count, window = 200, 10
	proxied, proxy := t.filled(count).Proxied(t)
	source := t.read(t.reach(proxied), func(spec *bridge.SourceSpec) { spec.Window = window })
	held := source.expect(0, window)
	source.awaitDepth(count - window)

	var measuring sync.WaitGroup
	defer measuring.Wait()
	measuring.Go(func() {
		for range 20 {
			if _, err := source.depth(patience); err != nil {
				t.Errorf("measuring beside Receive, Ack and Flush: %v", err)
			}
		}
	})
	for first := window; first < count; first += window {
		source.ack(held...)
		t.must(source.Flush(t.ctx))
		held = source.expect(first, first+window)
	}
	measuring.Wait()
	source.awaitDepth(0)

	proxy.Silence()
	if depth, err := source.depth(quiet); err == nil {
		t.Fatalf("a source that is cut off gave the depth %d", depth)
	}
	proxy.Cut()
}

// outlivesADepthThatTimesOut has the answer come behind more than the window holds.
func outlivesADepthThatTimesOut(t *trial) {
	const count = 60
	source, held := t.overflowed(count)
	for patience := time.Microsecond; patience < quiet; patience *= 4 {
		_, _ = source.depth(patience) // it may give up at any step
	}
	source.ack(held...)
	source.consume(len(held), count)
	source.awaitDepth(0)
}
