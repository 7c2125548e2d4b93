package router

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// Pipeline runs one route. Its methods are safe for concurrent use.
type Pipeline struct {
	route       *Route
	logger      *slog.Logger
	memory      *memoryLog
	shared      *sharedFailures
	intake      *intake
	dispatchers []*dispatcher

	source     *connection
	attached   atomic.Pointer[attachment]
	sinkOpened signal
	drainOnce  sync.Once
}

// NewPipeline prepares a route. Nothing connects until [Pipeline.Run].
func NewPipeline(route Route, logger *slog.Logger) (*Pipeline, error) {
	route = route.withDefaults()
	if err := route.validate(); err != nil {
		return nil, fmt.Errorf("route %q: %w", route.Name, err)
	}
	logger = logger.With("route", route.Name)
	shaper := &shaper{route: &route}
	for _, to := range route.To {
		shaper.destinations = append(shaper.destinations, to.Name)
	}
	memory := newMemoryLog(shaper.destinations)
	p := &Pipeline{
		route: &route, logger: logger, memory: memory,
		shared: &sharedFailures{log: memory, senders: map[uint64]string{}},
		intake: newIntake(shaper, memory, logger),
		source: newConnection(logger.With("from", route.From.Address.Name)), sinkOpened: newSignal(),
	}
	for i := range route.To {
		p.dispatchers = append(p.dispatchers, p.newDispatcher(&route.To[i], memory.Queue(route.To[i].Name), shaper))
	}
	return p, nil
}

func (p *Pipeline) newDispatcher(to *Destination, queue Queue, shaper *shaper) *dispatcher {
	wake := newSignal()
	d := &dispatcher{
		route: p.route, to: to, queue: queue, logger: p.logger.With("to", to.Name), shared: p.shared,
		wake: wake, rested: newSignal(), lanes: map[string]*lane{}, readBuffer: make([]*Entry, 0, batchSize),
		refilterer: &refilterer{shaper: shaper, requests: newMailbox[refiltering](newSignal()), results: newMailbox[refiltering](wake)},
	}
	newOutlet := func(role string, place Place, logger *slog.Logger) *outlet {
		reader := p.route.From.Reader
		return &outlet{
			salt: bridge.KeyOf(role, p.route.Name, reader.Name, to.Name, place.Address.String()),
			link: &link{
				place: place, state: newConnection(logger), pace: newReconnector(reader.Owner + p.route.Name + to.Name),
				events: newMailbox[linkEvent](wake), opened: p.sinkOpened,
			},
		}
	}
	d.main = newOutlet("to", to.Place, d.logger)
	if to.Decompress || to.Compress.Algorithm != "" {
		d.main.encode = func(m *message.Message) (*message.Message, error) { return encodeFor(to, m, p.route.MaxMessageSize) }
	}
	if place := p.route.DeadLetter; place != nil {
		d.dead = newOutlet("dead_letter", *place, d.logger.With("dead_letter", place.Address.Name))
	}
	return d
}

// Run moves messages until ctx ends, then finishes what it can within the drain
// timeout. Trouble with a broker never ends it. It may be called once.
func (p *Pipeline) Run(ctx context.Context) error {
	taking, stopTaking := context.WithCancel(ctx)
	defer stopTaking()
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	faults := make([]error, len(p.dispatchers))
	for i, d := range p.dispatchers {
		workers.Go(func() {
			faults[i] = d.run(sending)
			stopTaking()
		})
		workers.Go(func() { d.refilterer.run(sending) })
		for _, o := range d.outlets() {
			workers.Go(func() { o.run(sending) })
		}
	}

	p.readSource(taking)
	p.drain()
	stopSending()
	workers.Wait()
	for _, fault := range faults {
		if fault != nil {
			return fmt.Errorf("route %q: %w", p.route.Name, fault)
		}
	}
	return nil
}

// drain waits until the dispatchers have done all that they can do without
// waiting for a broker to mend, or until the drain timeout.
func (p *Pipeline) drain() {
	p.drainOnce.Do(func() {
		deadline := time.After(p.route.DrainTimeout)
		for _, d := range p.dispatchers {
			d.beginDrain()
		}
		for _, d := range p.dispatchers {
			if !d.awaitRest(deadline) {
				p.logger.Warn("stopping with messages unconfirmed; they will be sent again", "to", d.to.Name, "waited", p.route.DrainTimeout)
				return
			}
		}
	})
}

func (d *dispatcher) beginDrain() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.draining, d.sweep.due = true, time.Time{}
	d.wake.raise()
}

func (d *dispatcher) awaitRest(deadline <-chan time.Time) bool {
	for {
		d.mu.Lock()
		failed := d.fault != nil
		d.mu.Unlock()
		if failed {
			return true
		}
		select {
		case <-d.rested:
		case <-deadline:
			return false
		}
		d.mu.Lock()
		busy := d.isBusy()
		d.mu.Unlock()
		if !busy {
			return true
		}
	}
}
