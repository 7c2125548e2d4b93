package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// Pipeline runs one route. Its methods are safe for concurrent use.
type Pipeline struct {
	route  *Route
	logger *slog.Logger
	// log is memory on a direct route, and else stored. The other is nil.
	log         Log
	memory      *memoryLog
	stored      StoredLog
	shaper      *shaper
	shared      *sharedFailures
	intake      *intake
	dispatchers []*dispatcher

	source     *connection
	attached   atomic.Pointer[attachment]
	sinkOpened signal
	running    gate
	drainOnce  sync.Once

	// life ends when the route is told to stop, or by fail with an error of its log.
	life context.Context
	fail context.CancelCauseFunc
	// replaying is held during a replay.
	replaying sync.Mutex
}

// NewPipeline prepares a route, and opens its log if it has a store. Nothing
// connects until [Pipeline.Run], which also closes the log.
func NewPipeline(route Route, logger *slog.Logger) (*Pipeline, error) {
	route = route.withDefaults()
	if err := route.validate(); err != nil {
		return nil, fmt.Errorf("route %q: %w", route.Name, err)
	}
	logger = logger.With("route", route.Name)
	p := &Pipeline{
		route: &route, logger: logger, shaper: newShaper(&route),
		source: newConnection(logger.With("from", route.From.Address.Name)), sinkOpened: newSignal(),
	}
	p.life, p.fail = context.WithCancelCause(context.Background())
	if err := p.openLog(); err != nil {
		return nil, fmt.Errorf("route %q: %w", route.Name, err)
	}
	p.shared = &sharedFailures{log: p.log, senders: map[uint64]string{}}
	p.intake = p.newIntake()
	for i := range route.To {
		p.dispatchers = append(p.dispatchers, p.newDispatcher(&route.To[i]))
	}
	return p, nil
}

// Name is the route's name.
func (p *Pipeline) Name() string { return p.route.Name }

func (p *Pipeline) openLog() (err error) {
	keeping := p.route.Keeping
	if keeping.Store != nil {
		p.stored, err = keeping.Store.OpenLog(LogSpec{
			Route: p.route.Name, Destinations: p.shaper.destinations, MaxSize: keeping.MaxSize, DedupeWindow: keeping.DedupeWindow,
		})
		p.log = p.stored
		return err
	}
	maxEntries := math.MaxInt
	if p.route.Guarantee == AtMostOnce {
		maxEntries = p.route.From.Window
	}
	p.memory = newMemoryLog(p.shaper.destinations, maxEntries)
	p.log = p.memory
	return nil
}

func (p *Pipeline) newDispatcher(to *Destination) *dispatcher {
	wake := newSignal()
	d := &dispatcher{
		route: p.route, to: to, queue: p.log.Queue(to.Name), stored: p.stored, logger: p.logger.With("to", to.Name), shared: p.shared,
		wake: wake, rested: newSignal(), lanes: map[string]*lane{}, readBuffer: make([]*Entry, 0, batchSize),
		refilterer: &refilterer{
			shaper: p.shaper, log: p.log, destination: to.Name,
			requests: newMailbox[refiltering](newSignal()), results: newMailbox[refiltering](wake),
		},
	}
	newOutlet := func(role string, place Place, logger *slog.Logger) *outlet {
		reader := p.route.From.Reader
		return &outlet{
			salt: bridge.KeyOf(role, p.route.Name, reader.Name, to.Name, place.Address.String()),
			link: &link{
				place: place, state: newConnection(logger), reconnector: newReconnector(reader.Owner + p.route.Name + to.Name),
				events: newMailbox[linkEvent](wake), opened: p.sinkOpened,
			},
		}
	}
	d.main = newOutlet("to", to.Place, d.logger)
	d.main.pace, d.main.unordered = newPacer(to), p.route.Order == OrderNone
	d.main.needsDelays = to.DelaysAll && p.stored == nil
	if to.AddressOf != nil {
		d.main.place.Broker = bridge.ByAddress(to.Broker)
	}
	if from := p.route.From.Place; p.route.Replies != RelayNoReplies && !to.KeepsReplyTo && (to.BrokerName == "" || to.BrokerName != from.BrokerName) {
		d.main.replies = newReplyRelays(p.route, to.Place, d.logger)
	}
	if to.Decompress || to.Compress.Algorithm != "" {
		d.main.encode = func(m *message.Message) (*message.Message, error) {
			encoded, err := encodeFor(to, m, p.route.MaxMessageSize)
			if err == nil && encoded.ContentEncoding != "" {
				d.bytesSaved.Add(int64(max(len(m.Body)-len(encoded.Body), 0)))
			}
			return encoded, err
		}
	}
	if p.stored != nil {
		d.sweep.due = time.Now() // whatever held a unit may have been mended
		d.openLedger(p.route.guaranteeTo(to))
	}
	if p.route.guaranteeTo(to) == ExactlyOnce {
		d.main.sender = bridge.KeyOf(p.route.Keeping.Store.ID().String(), p.route.Name, to.Name)
	}
	if place := p.route.DeadLetter; place != nil {
		d.dead = newOutlet("dead_letter", *place, d.logger.With("dead_letter", place.Address.Name))
	}
	return d
}

var errStopped = errors.New("the route has stopped")

// Run moves messages until ctx ends, then finishes what it can within the drain
// timeout. Trouble with a broker never ends it, but an error of the store does.
// It may be called once.
func (p *Pipeline) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { p.fail(errStopped) })()
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	for _, d := range p.dispatchers {
		workers.Go(func() {
			if err := d.run(sending); err != nil {
				p.fail(err)
			}
		})
		workers.Go(func() { d.refilterer.run(sending) })
		for _, o := range d.outlets() {
			workers.Go(func() { o.run(sending) })
		}
	}

	p.readSource(p.life)
	p.drain()
	p.replaying.Lock() // waits for one that is ending
	defer p.replaying.Unlock()
	stopSending()
	workers.Wait()

	err := context.Cause(p.life)
	if errors.Is(err, errStopped) {
		err = nil
	}
	for _, d := range p.dispatchers {
		err = cmp.Or(err, d.end())
	}
	if p.stored != nil {
		err = cmp.Or(err, p.stored.Close())
	}
	if err != nil {
		return fmt.Errorf("route %q: %w", p.route.Name, err)
	}
	return nil
}

// end keeps operators away from the queue, which is about to be closed.
func (d *dispatcher) end() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	fault := d.fault
	d.fault = cmp.Or(fault, errStopped)
	return fault
}
