//go:build unix

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// usualLatency keeps something in flight for each fault to hit.
const usualLatency = 10 * time.Millisecond

// fault harms one target for up to 12 seconds. Faults of different targets overlap.
type fault struct {
	kind, target string
	begin, end   func()
}

// chaos deals out faults in shuffled rounds, each of which has every kind.
type chaos struct {
	*soakWorld
	random *rand.Rand
	// underway has the faults that have begun, by target.
	underway map[string]begun

	counts  map[string]int
	history []string
	// catchUps and samples have an item for each round.
	catchUps []time.Duration
	samples  []map[string]usage
}

type begun struct {
	fault
	until time.Time
}

func newChaos(w *soakWorld, seed uint64) *chaos {
	return &chaos{soakWorld: w, random: rand.New(rand.NewPCG(seed, 0)), underway: map[string]begun{}, counts: map[string]int{}}
}

// run gives the routers a calm after each round, in which they must catch up under the same load.
func (c *chaos) run(duration time.Duration) {
	for start := time.Now(); len(c.samples) == 0 || time.Since(start) < duration; {
		for round := c.round(); len(round) > 0 || len(c.underway) > 0; {
			time.Sleep(c.upTo(2 * time.Second))
			c.endDue()
			if i := slices.IndexFunc(round, func(f fault) bool { return !c.harms(f.target) }); i >= 0 {
				c.begin(round[i])
				round = slices.Delete(round, i, i+1)
			}
		}
		calm := time.Now()
		c.awaitArrivals()
		c.catchUps, c.samples = append(c.catchUps, time.Since(calm).Round(time.Second)), append(c.samples, c.usage())
		c.t.Logf("%v: caught up in %v; %+v", time.Since(start).Round(time.Second), c.catchUps[len(c.catchUps)-1], c.samples[len(c.samples)-1])
	}
}

func (c *chaos) harms(target string) bool { return c.underway[target].kind != "" }

func (c *chaos) upTo(most time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(most)))
}

func (c *chaos) note(what string, f fault) {
	c.history = append(c.history, fmt.Sprint(time.Now().Format("15:04:05.000"), " ", what, " ", f.kind, ": ", f.target))
}

func (c *chaos) begin(f fault) {
	c.note("begin", f)
	c.counts[f.kind]++
	f.begin()
	c.underway[f.target] = begun{f, time.Now().Add(c.upTo(12 * time.Second))}
}

func (c *chaos) endDue() {
	for target, f := range c.underway {
		// A router does not start on a full disk.
		if time.Now().After(f.until) && !c.harms(target+"'s disk") {
			f.end()
			c.note("end", f.fault)
			delete(c.underway, target)
		}
	}
}

func (c *chaos) round() (round []fault) {
	for _, product := range slices.Sorted(maps.Keys(c.brokers)) {
		broker := c.brokers[product]
		round = append(round, fault{"kill a broker", product, broker.Kill, func() { must(c.t, broker.Start()) }})
	}
	for _, r := range c.routers {
		round = append(round, c.routerFaults(r)...)
	}
	for range 4 {
		for kind := range c.networkFaults("", nil) {
			r := c.routers[c.random.IntN(len(c.routers))]
			broker := slices.Sorted(maps.Keys(r.proxies))[c.random.IntN(len(r.proxies))]
			round = append(round, c.networkFaults(broker+" at "+r.proxies[broker].Address(), r.proxies[broker])[kind])
		}
	}
	c.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
	return round
}

func (c *chaos) routerFaults(r *soakRouter) []fault {
	restart := func() { r.start(); r.awaitLog("msg=running") }
	faults := []fault{
		{"reload", r.name + "'s config", func() { r.configure(r.nextConfig()) }, func() {}},
		{"freeze a router", r.name, r.freeze, r.thaw},
	}
	if !r.immortal {
		kill := fault{"kill a router", r.name, r.kill, restart}
		faults = append(faults, kill, kill)
	}
	if r.disk != nil {
		faults = append(faults, fault{"fill a disk", r.name + "'s disk", r.disk.fill, r.disk.clear})
	}
	return faults
}

func (c *chaos) networkFaults(target string, p *testbroker.Proxy) []fault {
	return []fault{
		{"cut", target, p.Cut, p.Cut},
		{"refuse", target, p.Down, func() { must(c.t, p.Up()) }},
		{"stall", target, p.Silence, p.EndSilent},
		{"partition", target, p.Isolate, p.Rejoin},
		{"deliver late", target, func() { p.HoldFrom("") }, func() {
			p.DeliverLate()
			time.Sleep(5 * usualLatency) // the broker reads it meanwhile
			p.Cut()
		}},
		{"slow", target,
			func() { p.SetLatency(300 * time.Millisecond); p.SetRate(50 << 10) },
			func() { p.SetLatency(usualLatency); p.SetRate(0) }},
	}
}
