package main

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// row is one job that several contenders do in turns.
type row struct {
	name, title string
	from, to    product
	// load's backlog takes the slowest contender a few seconds.
	load       workload
	method     method
	contenders []contender
	targets    []target
}

type method int

const (
	// drain times a backlog from its first arrival to its last.
	drain method = iota
	// distant puts the destination a roundTrip away, and stops after distantLimit if the backlog lasts that long.
	distant
	// paced feeds the source at pacedRate, and times each message.
	paced
	// outage stores the backlog while the destination is missing, and times its drain by a new process.
	outage
)

const (
	roundTrip    = 20 * time.Millisecond
	distantLimit = 2 * time.Second
	pacedRate    = 1000
)

const (
	withStore       = `store { dir = "data" }`
	withSharedStore = "store {\nbroker = \"source\"\nname = \"" + uniqueName + "\"\n}"
)

var (
	plainRouter = router("router", routerSettings{})
	assured     = router("assured", routerSettings{atTop: withStore})
	exactlyOnce = router("exactly_once", routerSettings{atTop: withStore, inRoute: `guarantee = "exactly_once"`})

	againstOrderedBento = []target{
		{of: "router", figure: rate, times: 2, peers: []string{"bento-ordered"}},
		{of: "router", figure: ownCPU, times: 0.5, peers: []string{"bento-ordered"}},
	}
)

func allRows() []row {
	return slices.Concat(pairRows(), featureRows(), activeMQRows(), distantRows())
}

func pairRows() []row {
	pair := func(from, to product, messages int, others []contender, targets ...target) row {
		r := between(from, to, messages)
		r.contenders = slices.Concat(r.contenders, others, []contender{fastestBento, orderedBento})
		r.targets = slices.Concat(targets, againstOrderedBento)
		return r
	}
	return []row{
		pair(jetStream, jetStream, 150_000, []contender{bareRelay},
			target{of: "router", figure: rate, times: 1, peers: []string{"relay"}},
			target{of: "router", figure: rate, times: 2, peers: []string{"bento"}}),
		pair(rabbitMQ, jetStream, 60_000, []contender{bareRelay},
			target{of: "router", figure: rate, times: 0.9, peers: []string{"relay"}}),
		pair(jetStream, rabbitMQ, 50_000, nil),
		pair(rabbitMQ, rabbitMQ, 40_000, []contender{shovelInBroker, shovelApart},
			target{of: "router", figure: rate, times: 1, peers: []string{"shovel", "shovel-apart"}},
			target{of: "router", figure: ownCPU, times: 0.5, peers: []string{"shovel-apart"}}),
	}
}

// between is the router alone, with default settings.
func between(from, to product, messages int) row {
	return row{
		name: from.name + "-" + to.name, title: from.title + " to " + to.title,
		from: from, to: to, load: workload{messages: messages}, contenders: []contender{plainRouter},
	}
}

func featureRows() []row {
	return []row{{
		name: "store", title: "Through a store", from: jetStream, to: jetStream, load: workload{messages: 60_000},
		contenders: []contender{
			assured, exactlyOnce, router("on-broker", routerSettings{atTop: withSharedStore}),
			router("6-partitions", routerSettings{atTop: withSharedStore, inRoute: "partitions = 6"}), bufferingBento,
		},
		targets: []target{{of: "assured", figure: rate, times: 5, peers: []string{"bento"}}},
	}, {
		name: "transform", title: "Select, transform and zstd", from: jetStream, to: jetStream, load: workload{messages: 30_000, transformed: true},
		contenders: []contender{router("router", routerSettings{
			inRoute: "drop_unless = \"region = 'EU'\"\nfilter \"hide\" {\nmodule = \"builtin:redact\"\nconfig = { paths = [\"secret\"] }\n}",
			inTo:    `compress { above = "64B" }`,
		}), transformingBento},
		targets: []target{{of: "router", figure: rate, times: 8, peers: []string{"bento"}}},
	}, {
		name: "wasm", title: "WASM ID extraction", from: jetStream, to: jetStream, load: workload{messages: 100_000},
		contenders: []contender{router("filter", routerSettings{
			inRoute: "filter \"id\" {\nmodule = \"builtin:jsonid\"\nconfig = { path = \"id\" }\n}",
		}), withRustFilter("rust-filter"), wasmBento},
		targets: []target{
			{of: "filter", figure: rate, times: 2, peers: []string{"bento"}},
			{of: "filter", figure: memory, times: 0.25, peers: []string{"bento"}},
			{of: "rust-filter", figure: memory, times: 0.25, peers: []string{"bento"}},
		},
	}, {
		name: "latency", title: "Latency at 1,000 msg/s", from: jetStream, to: jetStream, load: workload{messages: 5 * pacedRate}, method: paced,
		contenders: []contender{plainRouter, bareRelay},
		targets:    []target{{of: "router", figure: p99, times: 1.2, peers: []string{"relay"}}},
	}}
}

// activeMQRows have no peer: neither Bento nor Shovel speaks STOMP.
func activeMQRows() []row {
	const messages = 20_000
	return []row{
		between(jetStream, activeMQ, messages), between(rabbitMQ, activeMQ, messages),
		between(activeMQ, jetStream, messages), between(activeMQ, rabbitMQ, messages), between(activeMQ, activeMQ, messages),
	}
}

func distantRows() (rows []row) {
	for _, to := range []product{jetStream, atomicJetStream, embedded, activeMQ, rabbitMQ} {
		hot := row{
			name: "hot-" + to.name, title: "One unit, 20 ms from " + to.title, from: jetStream, to: to,
			load: workload{messages: 20_000, units: 1}, method: distant, contenders: []contender{plainRouter},
			targets: []target{{of: "router", figure: rate, times: 20}},
		}
		total := hot
		total.name, total.title = "total-"+to.name, "Total order, 20 ms from "+to.title
		total.load.units, total.load.total = 0, true
		total.contenders = []contender{router("router", routerSettings{inRoute: `order = "total"`})}
		rows = append(rows, hot, total)
	}
	return rows
}

// wideRows each change one thing about the usual workload.
func wideRows() (rows []row) {
	squeezing := router("compressing", routerSettings{inTo: `compress { above = "64B" }`})
	add := func(name string, on product, load workload, others ...contender) {
		rows = append(rows, row{name: name, title: name, from: on, to: on, load: load, contenders: append([]contender{plainRouter, assured}, others...)})
	}
	add("usual", jetStream, workload{messages: 150_000}, bareRelay)
	add("100B", jetStream, workload{messages: 150_000, size: 100}, bareRelay)
	add("64KiB", jetStream, workload{messages: 10_000, size: 64 << 10}) // the server drops the relay as a slow client
	add("16MiB", embedded, workload{messages: 40, size: 16 << 20})      // no other takes them by default
	add("noise", jetStream, workload{messages: 150_000, noisy: true}, squeezing)
	add("20-properties", jetStream, workload{messages: 60_000, properties: 20}, bareRelay)
	add("200-properties", jetStream, workload{messages: 10_000, properties: 200}, bareRelay)
	add("1-unit", jetStream, workload{messages: 100_000, units: 1})
	add("1M-units", jetStream, workload{messages: 1_000_000, units: 1_000_000})
	add("skewed", jetStream, workload{messages: 150_000, skewed: true})
	add("500-routes", branchingStream, workload{messages: 150_000, routes: 500})
	add("10-copies", branchingStream, workload{messages: 30_000, copies: 10})
	add("10x-backlog", jetStream, workload{messages: 1_500_000})
	return rows
}

// deepStoreRow is for -outage and -held.
func deepStoreRow(o options) row {
	r := between(jetStream, jetStream, 200_000)
	r.name, r.title, r.contenders = "held", fmt.Sprintf("Behind %d held units", o.asked.held), []contender{assured, exactlyOnce}
	if o.outage {
		r.name, r.title, r.method = "outage", "Draining a store", outage
		r.contenders = append(r.contenders, barePublisher)
	}
	return r
}

func rowNames(rows []row) string {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	return strings.Join(names, " ")
}

func chooseRows(o options) (chosen []row, err error) {
	if o.runs < 1 || o.asked.units < 1 || o.asked.messages < 0 || o.asked.held < 0 {
		return nil, errors.New("-runs and -units must be at least 1, and -messages and -held not negative")
	}
	rows := allRows()
	if o.wide {
		rows = wideRows()
	}
	if o.outage || o.asked.held > 0 {
		rows = []row{deepStoreRow(o)}
	}
	for _, r := range rows {
		r.load.messages, r.load.units = cmp.Or(o.asked.messages, r.load.messages), cmp.Or(r.load.units, o.asked.units)
		r.load.size, r.load.held = cmp.Or(r.load.size, o.asked.size), o.asked.held
		r.contenders = slices.DeleteFunc(slices.Clone(r.contenders), func(c contender) bool {
			return !matches(o.only, c.name) || c.isBento && o.bento == ""
		})
		if matches(o.rows, r.name) && len(r.contenders) > 0 {
			chosen = append(chosen, r)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-row and -only leave nothing to run; the rows are: %s", rowNames(rows))
	}
	return chosen, nil
}

// matches is true of every name if there are no patterns.
func matches(patterns []string, name string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a bad pattern matches nothing
		return matched
	})
}
