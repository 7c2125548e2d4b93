//go:build unix

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
)

// pair is two routers with one direct route, each with a config file of its own, under load.
type pair struct {
	t               *testing.T
	active, standby *routerProcess
	load            *load
	audit           *audit
}

// startPair starts both at the same moment.
func startPair(t *testing.T, source testbroker.Kind, edit func(config string) string) *pair {
	from, to := source.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	// A round takes about as long to confirm as to come, so the active one has messages in hand.
	proxied, proxy := to.Proxied(t)
	proxy.SetLatency(roundPause / 2)
	config := edit(routeConfig(from, proxied))
	p := &pair{t: t, audit: endless.watch(t, to)}
	p.load = startLoad(t, bridgeTo(t, from), from, p.audit)
	p.active, p.standby = startRouter(t, config), startRouter(t, config)
	p.awaitRoles()
	return p
}

func withDefaultTimeout(config string) string {
	return strings.ReplaceAll(config, `timeout  = "60s"`, "")
}

// awaitRoles waits until one is active, the other stands by, and messages flow.
func (p *pair) awaitRoles() {
	p.t.Helper()
	eventually(p.t, "one router is active and the other stands by", func() bool {
		if p.active.routes()[0].Role != router.Active {
			p.active, p.standby = p.standby, p.active
			return false
		}
		return p.standby.routes()[0].Role == router.Standby
	})
	p.load.awaitFlow()
}

// replaceActive returns how long after the fault a message arrived that was sent after it.
func (p *pair) replaceActive(fault func(*routerProcess)) time.Duration {
	p.t.Helper()
	began := time.Now()
	fault(p.active)
	p.audit.await(p.load.count() + endless.units + 1)
	p.active, p.standby = p.standby, p.active
	return time.Since(began).Round(10 * time.Millisecond)
}

func TestStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for _, kind := range sourceKinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			p := startPair(t, kind, withDefaultTimeout)
			expectText(t, p.standby.operate("status"), "standby")
			p.standby.operate("health", "--ready")

			afterKill := p.replaceActive((*routerProcess).kill)
			// The goal is 10 s. Only outwaiting a timeout would take as long as this.
			if afterKill > 28*time.Second {
				t.Errorf("the standby took %v", afterKill)
			}
			// A rolling update starts the new router before it stops the old one.
			p.standby.start()
			p.awaitRoles()
			afterStop := p.replaceActive((*routerProcess).stop)
			sent := p.load.end()
			t.Logf("forwarding %v after kill -9 and %v after SIGTERM; %d of %d repeated", afterKill, afterStop, p.audit.repeats, sent)
		})
	}
}

func TestFrozenActiveIsReplacedAndReturnsAsStandby(t *testing.T) {
	t.Parallel()
	// RabbitMQ over AMQP is left out: it alone decides how long a client may be silent.
	for _, kind := range []testbroker.Kind{testbroker.NATS, testbroker.RabbitSTOMP, testbroker.ActiveMQ} {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			p := startPair(t, kind, impatient)
			t.Logf("forwarding %v after SIGSTOP", p.replaceActive((*routerProcess).freeze))
			p.standby.thaw()
			p.load.awaitFlow()
			p.awaitRoles()
			p.load.end()
		})
	}
}
