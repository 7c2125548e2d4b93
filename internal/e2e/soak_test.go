//go:build unix

package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/soak"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
)

var (
	soakFor  = flag.Duration("soak", 0, "for how long the soak begins new rounds of faults; the first takes about a minute")
	soakRate = flag.Int("soak-rate", 25, "the soak's messages a second on each route")
	soakSeed = flag.Uint64("soak-seed", 1, "chooses the soak's faults")
)

// soakWorld is three brokers and four routers. Two routers have a store each, and two
// share one. One of each pair is never killed, so that a leak in it would show.
type soakWorld struct {
	t       *testing.T
	brokers map[string]*testbroker.Broker // by product
	routes  []*soakRoute
	routers []*soakRouter
}

func TestSoak(t *testing.T) {
	w := newSoakWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	var checkers sync.WaitGroup
	defer func() { cancel(); checkers.Wait() }()
	for _, route := range w.routes {
		for _, to := range route.destinations {
			var keep func()
			to.tally, keep = route.flow.Check(ctx, w.direct(to.queue))
			checkers.Go(keep)
		}
	}

	chaos := newChaos(w, *soakSeed)
	defer w.judge(chaos)
	w.sendOneWave(ctx)
	before := w.usage()

	faulting, endFaults := context.WithCancel(ctx)
	defer endFaults()
	var producers sync.WaitGroup
	for _, route := range w.routes {
		waves := time.Tick(time.Second * soak.Units / time.Duration(*soakRate))
		producers.Go(func() { route.flow.Produce(ctx, func() bool { <-waves; return faulting.Err() == nil }) })
	}
	chaos.run(*soakFor)
	endFaults()
	producers.Wait()

	w.awaitRest()
	w.sendOneWave(ctx) // any late repeat is ahead of it
	w.expectNoLeak(before, chaos.samples)
}

func (w *soakWorld) sendOneWave(ctx context.Context) {
	for _, route := range w.routes {
		sent := route.flow.Sent()
		route.flow.Produce(ctx, func() bool { return route.flow.Sent() == sent })
	}
	w.awaitRest()
}

// awaitArrivals waits for all that has been sent so far.
func (w *soakWorld) awaitArrivals() {
	w.t.Helper()
	var sent []int
	for _, route := range w.routes {
		sent = append(sent, route.flow.Sent())
	}
	for i, route := range w.routes {
		for _, to := range route.destinations {
			eventually(w.t, route.flow.Name+" has delivered everything", func() bool { return to.tally.HasAll(sent[i]) })
		}
	}
}

// awaitRest waits until everything has arrived, and no router has anything left to do.
func (w *soakWorld) awaitRest() {
	w.t.Helper()
	w.awaitArrivals()
	for _, r := range w.routers {
		eventually(w.t, r.name+" has its share of partitions, and nothing pending", func() bool {
			return !slices.ContainsFunc(r.routes(), func(route router.RouteStatus) bool {
				isUneven := route.Roster != nil && 2*len(route.Partitions) != len(route.Roster.Holders)
				return route.Role == "" || isUneven || route.Unacknowledged > 0 ||
					slices.ContainsFunc(route.Destinations, func(to router.DestinationStatus) bool { return to.Pending > 0 })
			})
		})
	}
}

// judge prints the figures, and fails the test for each broken promise.
func (w *soakWorld) judge(chaos *chaos) {
	var report strings.Builder
	table := tabwriter.NewWriter(&report, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "route\tto\tonce\tsent\tcompressed\tlost\treordered\tchanged\trepeated\tlongest silence")
	for _, route := range w.routes {
		for _, to := range route.destinations {
			sent := route.flow.Sent()
			c := to.tally.Counts(sent)
			fmt.Fprintf(table, "%s\t%s\t%t\t%d\t%d\t%d\t%d\t%d\t%d\t%v\n", route.flow.Name, to.kind.Name, to.exactlyOnce,
				sent, c.Compressed, c.Lost, c.Reordered, c.Changed, c.Repeated, c.LongestSilence.Round(time.Second))
			if c.Lost+c.Reordered+c.Changed > 0 || to.exactlyOnce && c.Repeated > 0 || c.Compressed == 0 {
				w.t.Errorf("%s to %s: %+v", route.flow.Name, to.kind.Name, c)
			}
		}
	}
	must(w.t, table.Flush())
	w.t.Logf("faults: %v\ntimes to catch up: %v\n%s", chaos.counts, slices.Sorted(slices.Values(chaos.catchUps)), &report)
	if w.t.Failed() {
		for _, r := range w.routers {
			status, _ := r.try("status") // its error is in the output
			w.t.Logf("the status of %s:\n%s", r.name, status)
		}
		w.t.Logf("what happened:\n%s", strings.Join(chaos.history, "\n"))
	}
}

// direct is the checker's way to a queue, which no fault of the network touches.
func (w *soakWorld) direct(queue *testbroker.Queue) soak.Queue {
	address := *queue.URL
	if rabbit := w.brokers["rabbitmq"]; address.Host == rabbit.As(testbroker.RabbitSTOMP).URL().Host {
		address = *rabbit.URL()
	}
	address.User = url.UserPassword(testbroker.Username, testbroker.Password)
	return soak.Queue{URL: &address, Name: queue.Name}
}
