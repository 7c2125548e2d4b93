package e2e

import (
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestUntilEmptyEndsOnlyWhenAllAreConfirmed(t *testing.T) {
	t.Parallel()
	directAndStored(t, func(t *testing.T, store string) {
		for _, kind := range []testbroker.Kind{testbroker.NATS, testbroker.RabbitAMQP, testbroker.ActiveMQ} {
			t.Run(kind.Name, func(t *testing.T) {
				t.Parallel()
				from, queue := kind.Shared(t).Queue(t), testbroker.NATS.Shared(t).Queue(t)
				traffic{count: 2500, units: 500}.fill(t, from)
				to, proxy := queue.Proxied(t)
				proxy.SetLatency(100 * time.Millisecond)

				output, err := runCommand(t, "run", "--until-empty", newRouter(t, routeConfig(from, to)+store).config)
				if expectText(t, output, "2500 confirmed"); err != nil || depth(t, queue) != 2500 {
					t.Errorf("%v, with %d at the destination", err, depth(t, queue))
				}
			})
		}
	})
}

func TestUntilEmptySaysWhatRemains(t *testing.T) {
	t.Parallel()
	directAndStored(t, func(t *testing.T, store string) {
		t.Parallel()
		nats := testbroker.NATS.Shared(t)
		from, queue := nats.Queue(t), nats.Queue(t)
		traffic{count: 2500, units: 500, edit: func(n int, m *message.Message) {
			if n == 500 { // the second of its unit's five
				poison(m)
			}
		}}.fill(t, from)
		to, proxy := queue.Proxied(t)
		proxy.SetLatency(100 * time.Millisecond)

		config := routeConfig(from, to, guestBlock(t, "squeamish", squeamish(), "60s")) + store
		output, err := runCommand(t, "run", "--until-empty", newRouter(t, config).config)
		if expectText(t, output, "2496 confirmed", "4 messages not confirmed, with 1 unit held"); err == nil {
			t.Error("it exited 0")
		}
	})
}

func TestRateAndMaxInFlightHoldSendsBack(t *testing.T) {
	t.Parallel()
	for setting, latency := range map[string]time.Duration{`rate = 50`: 0, `max_in_flight = 2`: 20 * time.Millisecond} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			nats := testbroker.NATS.Shared(t)
			from, queue := nats.Queue(t), nats.Queue(t)
			to, proxy := queue.Proxied(t)
			proxy.SetLatency(latency)
			running := startRouter(t, withInTo(routeConfig(from, to), setting))
			running.awaitSubscribed()

			began := time.Now()
			traffic{count: 53, units: 53, edit: func(_ int, m *message.Message) { m.Body = nil }}.fill(t, from)
			if take(t, queue, 53); time.Since(began) < time.Second {
				t.Errorf("they all passed in %v", time.Since(began))
			}
		})
	}
}
