package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// contender moves messages from one queue to another until it is stopped.
type contender struct {
	name string
	// unordered says that it does not promise order.
	unordered bool
	// hasStore says that it takes messages while the destination is away.
	hasStore          bool
	isRouter, isBento bool
	start             func(context.Context, *job) (*worker, error)
	// setups stand in for start until one is chosen.
	setups []setup
	chosen string
}

// job is one run, as its contender sees it.
type job struct {
	lab *lab
	// name is unlike any other job's.
	name string
	// dir is for the contender's files.
	dir      string
	from, to place
	load     workload
}

// result has the runs of each contender of a row. One that failed has none.
type result struct {
	row
	runs map[string][]measurement
}

// series is what the runs of one row share.
type series struct {
	*lab
	row
	// source is kept from run to run if it is a stream.
	source queue
	// destinationName stays the same, so that a store can be drained more than once.
	destinationName string
	brokers         []int
}

func (l *lab) measureInTurns(ctx context.Context, r row, runs int) (_ result, err error) {
	measured := result{r, map[string][]measurement{}}
	s := &series{lab: l, row: r, destinationName: newName()}
	for _, p := range []product{r.from, r.to} {
		server, err := l.server(ctx, p)
		if err != nil {
			return measured, err
		}
		s.brokers = slices.Compact(append(s.brokers, server.pid))
	}
	defer func() { err = errors.Join(err, s.removeSource()) }()

	for run := range runs {
		for turn := range r.contenders {
			// Each run starts with the next contender, so that none always follows the same one.
			c := r.contenders[(run+turn)%len(r.contenders)]
			if len(measured.runs[c.name]) < run || ctx.Err() != nil {
				continue
			}
			began := time.Now()
			m, failure := s.measure(ctx, c, run)
			if failure != nil {
				fmt.Fprintf(l.progress, "%s, %s, run %d: failed\n", r.name, c.name, run+1)
				err = errors.Join(err, fmt.Errorf("%s, run %d: %w", c.name, run+1, failure))
				delete(measured.runs, c.name)
				continue
			}
			fmt.Fprintf(l.progress, "%s, %s, run %d: %.0f msg/s (%.1f s in all)\n", r.name, c.name, run+1, m.perSecond, time.Since(began).Seconds())
			measured.runs[c.name] = append(measured.runs[c.name], m)
		}
	}
	return measured, err
}

func (s *series) removeSource() (err error) {
	if s.source != nil {
		err, s.source = s.source.remove(), nil
	}
	return err
}

// prepareSource leaves the source unread, with the backlog in it if the run starts with one.
func (s *series) prepareSource(ctx context.Context) (err error) {
	if s.source != nil && (!s.source.place().isStream() || s.method == paced) {
		if err := s.removeSource(); err != nil {
			return err
		}
	}
	if s.source == nil {
		source, err := s.newQueue(ctx, s.from, newName())
		if err != nil {
			return err
		}
		s.source = source
	}
	if s.method == paced {
		return nil
	}
	return s.source.fill(ctx, s.load)
}

// measure makes one run into a new queue, and checks its output.
func (s *series) measure(ctx context.Context, c contender, run int) (m measurement, err error) {
	j := &job{lab: s.lab, name: fmt.Sprintf("%s.%s.%d", s.name, c.name, run+1), load: s.load}
	j.dir = filepath.Join(s.dir, j.name)
	if err := os.Mkdir(j.dir, 0o700); err != nil {
		return m, err
	}
	defer os.RemoveAll(j.dir)
	var storingMiB float64
	if s.method == outage {
		storingMiB, err = s.prepareStore(ctx, c, j)
	} else {
		err = s.prepareSource(ctx)
	}
	if err != nil {
		return m, err
	}
	to, err := s.newQueue(ctx, s.to, s.destinationName)
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, to.remove()) }()
	if j.to = to.place(); s.source != nil {
		j.from = s.source.place()
	}

	watch := watcher{count: to.arrived, brokers: s.brokers}
	var proxy *testbroker.Proxy
	if s.method == distant {
		if proxy, err = testbroker.NewProxy(j.to.url.Host); err != nil {
			return m, err
		}
		defer proxy.Close()
		proxy.SetLatency(roundTrip / 2)
		j.to.url, watch.limit = &url.URL{Scheme: j.to.url.Scheme, Host: proxy.Address()}, distantLimit
	}
	if watch.worker, err = c.start(ctx, j); err != nil {
		return m, err
	}
	m, arrived, err := s.observe(ctx, watch, to)
	m.peakMiB = max(storingMiB, peakMiB(watch.worker.pid))
	if proxy != nil {
		proxy.SetLatency(0) // so that a router which was cut short stops quickly
	}
	if err = watch.worker.stop(err); err != nil {
		return m, err
	}
	// Where the broker tells, what came after the last look is checked too.
	atLast, _, err := to.arrived(ctx)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return m, err
	}
	arrived = max(arrived, atLast)
	return m, check(ctx, to, j.load, !c.unordered, arrived, arrived < j.load.arrivals())
}

func (s *series) observe(ctx context.Context, watch watcher, to queue) (_ measurement, arrived int, err error) {
	load := s.load
	if s.method == paced {
		m, err := measureLatency(ctx, watch, s.source.(*stream), to.(*stream), load)
		return m, load.messages, err
	}
	if _, _, err := to.arrived(ctx); errors.Is(err, errors.ErrUnsupported) {
		watch.count = watch.worker.sent // the check afterwards holds the router to its word
	}
	first, last, err := watch.await(ctx, load.arrivals())
	return measureBetween(first, last, load), last.count, err
}
