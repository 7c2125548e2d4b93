package router

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
)

// Pipeline runs one route. Its methods are safe for concurrent use.
type Pipeline struct {
	route  *Route
	logger *slog.Logger
	shaper *shaper
	// intake, source and running serve whichever shift reads the source.
	intake  *intake
	source  *connection
	running gate
	// replies has the relays of each destination. They outlast the shifts, as a reply may.
	replies []*replyRelays
	// deadLetteredForAll is as [RouteStatus.DeadLettered].
	deadLetteredForAll atomic.Int64

	// life ends when the route is told to stop.
	life context.Context
	stop context.CancelCauseFunc

	// mu is never held while waiting for a dispatcher.
	mu sync.Mutex
	// shifts are in the order of their partitions. Without a shared store there is always one.
	shifts []*shift
	pauses Pauses
	// replica is nil without a shared store, and until the route runs.
	replica Replica
	// shiftErrors says why each partition's last shift failed, until another has begun.
	shiftErrors map[int]error
	// pastCounts has what the ended shifts did for each destination.
	pastCounts []DestinationStatus
}

// NewPipeline prepares a route, and opens its log if it has a store of its own.
// Nothing connects until [Pipeline.Run], which also closes the log.
func NewPipeline(route Route, logger *slog.Logger) (*Pipeline, error) {
	route = route.withDefaults()
	if err := route.validate(); err != nil {
		return nil, fmt.Errorf("route %q: %w", route.Name, err)
	}
	logger = logger.With("route", route.Name)
	p := &Pipeline{
		route: &route, logger: logger, shaper: newShaper(&route), source: newConnection(logger.With("from", route.From.Address.Name)),
		shiftErrors: map[int]error{}, pastCounts: make([]DestinationStatus, len(route.To)),
	}
	p.life, p.stop = context.WithCancelCause(context.Background())
	p.intake = p.newIntake()
	for i, to := range route.To {
		p.replies = append(p.replies, newReplyRelays(&route, &route.To[i], logger.With("to", to.Name)))
	}
	switch store := route.Keeping.Store; {
	case store != nil:
		log, err := store.OpenLog(p.logSpec())
		if err != nil {
			return nil, fmt.Errorf("route %q: %w", route.Name, err)
		}
		p.addShift(p.newShift(shiftSpec{stored: log, storeID: store.ID()}))
	case route.Keeping.Shared == nil:
		p.addShift(p.newShift(shiftSpec{}))
	}
	return p, nil
}

// Name is the route's name.
func (p *Pipeline) Name() string { return p.route.Name }

func (p *Pipeline) logSpec() LogSpec {
	keeping := p.route.Keeping
	return LogSpec{
		Route: p.route.Name, Destinations: p.shaper.destinations, MaxSize: keeping.MaxSize, DedupeWindow: keeping.DedupeWindow,
		Partitions: keeping.Partitions, Unordered: p.route.Order == OrderNone,
	}
}

var errStopped = errors.New("the route has stopped")

// Run moves messages until ctx ends, then finishes what it can within the drain
// timeout. Trouble with a broker or a shared store never ends it, but an error of
// its own store does. It may be called once.
func (p *Pipeline) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { p.stop(errStopped) })()
	defer p.stop(errStopped)
	for _, relays := range p.replies {
		defer relays.close()
	}
	if p.route.Keeping.Shared != nil {
		p.replicate()
		return nil
	}
	if err := p.currentShifts()[0].run(); err != nil {
		return fmt.Errorf("route %q: %w", p.route.Name, err)
	}
	return nil
}

// addShift comes before the shift runs.
func (p *Pipeline) addShift(added *shift) {
	p.mu.Lock()
	defer p.mu.Unlock()
	pauses := p.pauses
	if p.replica != nil {
		pauses, _ = p.replica.Pauses() // which may be news to the others
	}
	for _, d := range added.dispatchers {
		pauses.applyTo(d)
	}
	at, _ := slices.BinarySearchFunc(p.shifts, added.partition, func(s *shift, partition int) int { return s.partition - partition })
	p.shifts = slices.Insert(slices.Clone(p.shifts), at, added)
	delete(p.shiftErrors, added.partition)
}

// currentShifts is a slice that nobody changes.
func (p *Pipeline) currentShifts() []*shift {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shifts
}

// readingShift is the one that reads the source, or nil if another replica's does.
func (p *Pipeline) readingShift() *shift {
	if shifts := p.currentShifts(); len(shifts) > 0 && shifts[0].readsSource() {
		return shifts[0]
	}
	return nil
}

// attachment is nil unless the source is attached.
func (p *Pipeline) attachment() *attachment {
	if s := p.readingShift(); s != nil {
		return s.attached.Load()
	}
	return nil
}
