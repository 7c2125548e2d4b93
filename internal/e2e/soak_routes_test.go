//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/soak"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// soakShape is a route without its queues.
type soakShape struct {
	name     string
	from     testbroker.Kind
	to       []testbroker.Kind
	settings string
}

const (
	soakDirect = "reliability = \"direct\"\norder_by = \"customer\"\n"
	soakStored = "order_by = \"customer\"\n"
	// The window is short so that identities come and go, and memory can be flat.
	soakOnce = "guarantee = \"exactly_once\"\ndedupe_window = \"5m\"\n"
)

func soakShapes() (local, shared []soakShape) {
	to := func(kinds ...testbroker.Kind) []testbroker.Kind { return kinds }
	queue, stream, activeMQ := testbroker.NATS, testbroker.NATSLimits, testbroker.ActiveMQ
	classic, quorum, overSTOMP := testbroker.RabbitAMQP, testbroker.RabbitAMQPQuorum, testbroker.RabbitSTOMP
	return []soakShape{
			{"nats-direct", queue, to(quorum), soakDirect},
			{"quorum-direct", quorum, to(activeMQ), soakDirect},
			{"activemq-direct", activeMQ, to(overSTOMP), soakDirect},
			{"stomp-stored", overSTOMP, to(stream), soakStored},
			{"classic-once", classic, to(activeMQ), soakOnce + soakStored + filterBlock("jsonid", `{ path = "id" }`)},
			{"activemq-once", activeMQ, to(stream, classic), soakOnce + filterBlock("jsonunit", `{ path = "customer" }`)},
		}, []soakShape{
			{"nats-once", stream, to(stream), soakOnce + soakStored + "partitions = 4\n"},
			{"classic-once", classic, to(activeMQ), soakOnce + soakStored + "partitions = 2\n"},
		}
}

type soakRoute struct {
	flow         *soak.Flow
	destinations []*soakDestination
}

type soakDestination struct {
	kind        testbroker.Kind
	queue       *testbroker.Queue
	exactlyOnce bool
	tally       *soak.Tally
}

type soakRouter struct {
	*routerProcess
	name     string
	immortal bool
	// disk is nil unless the router has a small one to itself.
	disk *smallDisk
	// proxies are its ways to the brokers, by the names in its config.
	proxies map[string]*testbroker.Proxy
	// settings has a %d, which each reload changes in every route.
	settings string
	reloads  int
}

func newSoakWorld(t *testing.T) *soakWorld {
	w := &soakWorld{t: t, brokers: map[string]*testbroker.Broker{}}
	for _, kind := range []testbroker.Kind{testbroker.NATS, testbroker.RabbitAMQP, testbroker.ActiveMQ} {
		w.brokers[productOf(kind)] = kind.Private(t)
	}
	local, shared := soakShapes()
	for _, name := range []string{"killed", "kept"} {
		disk, dir := newSmallDisk(t), "data"
		if disk != nil {
			dir = disk.dir + "/store"
		}
		w.addRouter(name, fmt.Sprintf("store { dir = %q }\n", dir)+w.addRoutes(name, local), testbroker.Kinds...).disk = disk
	}
	replicated := "store {\nbroker = \"nats\"\nlease = \"3s\"\n}\n" + w.addRoutes("replicas", shared)
	// Replicas tell that they have one route by its brokers' URLs, so they share their ways to all but the store.
	rabbit, toRabbit := w.wayTo(testbroker.RabbitAMQP)
	activeMQ, toActiveMQ := w.wayTo(testbroker.ActiveMQ)
	for _, name := range []string{"killed-replica", "kept-replica"} {
		r := w.addRouter(name, replicated+rabbit+activeMQ, testbroker.NATS)
		r.proxies["rabbitmq-amqp"], r.proxies["activemq"] = toRabbit, toActiveMQ
	}
	return w
}

func productOf(kind testbroker.Kind) string { return strings.Split(kind.Name, "-")[0] }

// brokerName is the same for kinds that differ only in their sort of queue.
func brokerName(kind testbroker.Kind) string {
	if productOf(kind) == "rabbitmq" {
		return "rabbitmq-" + kind.Scheme
	}
	return productOf(kind)
}

func (w *soakWorld) addRoutes(owner string, shapes []soakShape) (config string) {
	newQueue := func(kind testbroker.Kind) *testbroker.Queue { return w.brokers[productOf(kind)].As(kind).Queue(w.t) }
	for _, shape := range shapes {
		from := newQueue(shape.from)
		route := &soakRoute{flow: &soak.Flow{Name: owner + "-" + shape.name, From: w.direct(from)}}
		config += fmt.Sprintf("route %q {\ntries = %%[1]d\nfrom %q { queue = %q }\n%s%s",
			route.flow.Name, brokerName(shape.from), from.Name, shape.settings, filterBlock("redact", `{ paths = ["card"] }`))
		for _, kind := range shape.to {
			to := &soakDestination{kind: kind, queue: newQueue(kind), exactlyOnce: strings.Contains(shape.settings, soakOnce)}
			config += fmt.Sprintf("to %q {\nqueue = %q\ncompress {\nabove = 512\nalgorithm = %q\n}\n",
				brokerName(kind), to.queue.Name, []string{"zstd", "gzip", "s2"}[len(w.routes)%3])
			if to.exactlyOnce && productOf(kind) == "rabbitmq" {
				config, to.exactlyOnce = config+"guarantee = \"at_least_once\"\n", false
			}
			config += "}\n"
			route.destinations = append(route.destinations, to)
		}
		config += "}\n"
		w.routes = append(w.routes, route)
	}
	return config
}

// wayTo is a broker's block, with a new proxy in front of it.
func (w *soakWorld) wayTo(kind testbroker.Kind) (string, *testbroker.Proxy) {
	way, proxy := w.brokers[productOf(kind)].As(kind).MissingQueue(testbroker.QueueOptions{}).Proxied(w.t)
	proxy.SetLatency(usualLatency)
	return impatient(brokerBlock(brokerName(kind), way)), proxy
}

func (w *soakWorld) addRouter(name, settings string, brokers ...testbroker.Kind) *soakRouter {
	r := &soakRouter{name: name, immortal: strings.HasPrefix(name, "kept"), settings: settings, proxies: map[string]*testbroker.Proxy{}}
	for _, kind := range brokers {
		block, proxy := w.wayTo(kind)
		r.proxies[brokerName(kind)], r.settings = proxy, r.settings+block
	}
	r.routerProcess = startRouter(w.t, r.nextConfig())
	w.routers = append(w.routers, r)
	return r
}

func (r *soakRouter) nextConfig() string {
	r.reloads++
	return fmt.Sprintf(r.settings, 3+r.reloads%7)
}
