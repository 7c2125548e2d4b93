package router

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// RouteStatus is what a route is doing, and why not more.
type RouteStatus struct {
	Name string `json:"name"`
	// Role is empty while the route is in trouble, or connecting.
	Role Role `json:"role,omitempty"`
	// Roster is nil unless the store is shared. All else is then of the Partitions that this replica works on.
	Roster     *Roster `json:"roster,omitempty"`
	Partitions []int   `json:"partitions,omitempty"`
	// Paused says why the route is paused, and is empty if it is not.
	Paused string           `json:"paused,omitempty"`
	Source ConnectionStatus `json:"source"`
	// Draining says that the route is stopping, for a reload or for good.
	Draining bool `json:"draining,omitempty"`
	// Store is nil for a direct route.
	Store *StoreUsage `json:"store,omitempty"`
	// Received counts deliveries, and Dropped those of them that the filters dropped.
	Received int64 `json:"received"`
	Dropped  int64 `json:"dropped"`
	// DeadLettered counts the letters that stand for several destinations, none of which is to blame.
	DeadLettered int64 `json:"dead_lettered"`
	// FilterTime is how long the route has waited for its filters, in all.
	FilterTime time.Duration `json:"filter_time_ns"`
	// Unacknowledged is the deliveries that the source is waiting to hear about.
	Unacknowledged int64 `json:"unacknowledged"`
	// WindowFull says that the source can deliver no more until some are acknowledged.
	WindowFull bool `json:"window_full"`
	// Unreadable is how many messages stay at the source because they cannot be read whole.
	Unreadable int `json:"unreadable"`
	// Standstill says that a failed message, which no partition can take, keeps all others at the source.
	Standstill   bool                `json:"standstill,omitempty"`
	Destinations []DestinationStatus `json:"destinations"`
}

// Role says which of a route's replicas do the work.
type Role string

const (
	// Active is a router that reads the source, or sends a partition.
	Active Role = "active"
	// Standby is one that waits to take over.
	Standby Role = "standby"
)

// ConnectionStatus says whether a place is connected, and if not, why.
type ConnectionStatus struct {
	Connected bool `json:"connected"`
	// Standby says that it is not connected only because another router is.
	Standby bool      `json:"standby,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	Since   time.Time `json:"since"`
}

// DestinationStatus is the state of one destination of a route.
type DestinationStatus struct {
	Name   string           `json:"name"`
	Paused bool             `json:"paused,omitempty"`
	Sink   ConnectionStatus `json:"sink"`
	// DeadLetter is nil if the route has no dead-letter queue.
	DeadLetter *ConnectionStatus `json:"dead_letter,omitempty"`
	// WaitReason is why a connected broker is not taking messages.
	WaitReason string `json:"wait_reason,omitempty"`
	DestinationCounts
	// Pending is the messages that have yet to arrive, the held ones among them.
	Pending   int `json:"pending"`
	HeldUnits int `json:"held_units"`
	// Parked is those of the pending whose units are held, or have long been waiting.
	Parked int `json:"parked"`
	// HoldsRoute says that a held message keeps everything else back.
	HoldsRoute bool `json:"holds_route,omitempty"`
	// OldestAt is when the oldest pending message was taken, as far as is known. It is zero if none is pending.
	OldestAt time.Time `json:"oldest_at,omitzero"`
	// BytesSaved is what compression has saved.
	BytesSaved int64 `json:"bytes_saved"`
	// Latency is from taking a message to its confirm.
	Latency Histogram `json:"latency"`
}

// DestinationCounts count messages since the route started.
type DestinationCounts struct {
	Sent         int64 `json:"sent"`
	DeadLettered int64 `json:"dead_lettered"`
	Expired      int64 `json:"expired"`
	// Looped counts the messages that were not sent because they had been on the topic before.
	Looped int64 `json:"looped"`
	// Abandoned counts the doubtful sends that at-most-once did not repeat.
	Abandoned int64 `json:"abandoned"`
	// Skipped counts the held messages that an operator discarded.
	Skipped int64 `json:"skipped"`
}

// Status reports the state of the route.
func (p *Pipeline) Status() RouteStatus {
	status := RouteStatus{
		Name: p.route.Name, Roster: p.Roster(), Paused: p.running.reason(), Draining: p.life.Err() != nil, Source: p.source.snapshot(),
		FilterTime: time.Duration(p.intake.filterTime.Load()), Received: p.intake.received.Load(), Dropped: p.intake.dropped.Load(),
		DeadLettered: p.deadLetteredForAll.Load(), Unreadable: len(p.unreadable()), Standstill: p.intake.standstill.Load() != nil,
	}
	p.mu.Lock()
	shifts := p.shifts
	status.Destinations = slices.Clone(p.pastCounts)
	for i, name := range p.shaper.destinations {
		to := &status.Destinations[i]
		to.Name, to.Paused, to.Sink = name, slices.Contains(p.pauses.Destinations, name), ConnectionStatus{Standby: true, Reason: "this replica has no partition"}
	}
	p.mu.Unlock()

	if p.route.Keeping.hasStore() {
		status.Store = &StoreUsage{}
	}
	for _, s := range shifts {
		s.addTo(&status)
	}
	if roster := status.Roster; roster != nil && (len(shifts) == 0 || !shifts[0].readsSource()) {
		status.Source = ConnectionStatus{Standby: true, Reason: roster.whoReads()}
	}
	switch {
	case status.Source.Connected || len(status.Partitions) > 0:
		status.Role = Active
	case status.Source.Standby && (status.Roster == nil || status.Roster.Trouble == ""):
		status.Role = Standby
	}
	return status
}

// addTo is called for the shifts in the order of their partitions.
func (s *shift) addTo(status *RouteStatus) {
	if attached := s.attached.Load(); attached != nil {
		acked := attached.acked.Load()
		status.Unacknowledged = attached.received.Load() - acked
		status.WindowFull = status.Unacknowledged >= int64(s.route.From.Window) || s.memory != nil && s.memory.isFull()
	}
	if s.stored != nil {
		usage := s.stored.Usage()
		if len(status.Partitions) == 0 {
			*status.Store = usage
			status.Store.Stranded = map[string]int{}
		}
		for destination, entries := range usage.Stranded {
			status.Store.Stranded[destination] += entries
		}
	}
	if s.lease != nil {
		status.Partitions = append(status.Partitions, s.partition)
	}
	for i, d := range s.dispatchers {
		status.Destinations[i].add(d.status())
	}
}

// add takes in another partition. Of two connections, the one in trouble is shown.
func (s *DestinationStatus) add(other DestinationStatus) {
	s.addCounts(other)
	if s.Sink.Connected || s.Sink.Standby {
		s.Sink = other.Sink
	}
	if s.DeadLetter == nil || s.DeadLetter.Connected {
		s.DeadLetter = other.DeadLetter
	}
	if s.OldestAt.IsZero() || !other.OldestAt.IsZero() && other.OldestAt.Before(s.OldestAt) {
		s.OldestAt = other.OldestAt
	}
	s.WaitReason, s.HoldsRoute = cmp.Or(s.WaitReason, other.WaitReason), s.HoldsRoute || other.HoldsRoute
	s.Pending += other.Pending
	s.HeldUnits += other.HeldUnits
	s.Parked += other.Parked
}

// addCounts takes in only what never goes down.
func (s *DestinationStatus) addCounts(other DestinationStatus) {
	s.Sent += other.Sent
	s.DeadLettered += other.DeadLettered
	s.Expired += other.Expired
	s.Looped += other.Looped
	s.Abandoned += other.Abandoned
	s.Skipped += other.Skipped
	s.BytesSaved += other.BytesSaved
	s.Latency.add(other.Latency)
}

// slowStore is how long a write must have taken for the status to say so, and not wait for it.
const slowStore = 2 * time.Second

func (d *dispatcher) status() DestinationStatus {
	if since := d.applyingSince.Load(); since != 0 && time.Since(time.Unix(0, since)) > slowStore {
		stale := *cmp.Or(d.lastStatus.Load(), &DestinationStatus{Name: d.to.Name})
		stale.Sink, stale.WaitReason = d.main.state.snapshot(), "the store is full or not answering"
		stale.Pending = max(stale.Pending, 1)
		return stale
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	depth := d.queue.Depth()
	status := DestinationStatus{
		Name: d.to.Name, Sink: d.main.state.snapshot(), WaitReason: d.waitReason,
		DestinationCounts: d.counts, Pending: depth.Entries, HeldUnits: depth.HeldUnits, Parked: depth.Parked,
		OldestAt: d.oldest(depth), BytesSaved: d.bytesSaved.Load(), Latency: d.latency,
	}
	if d.dead != nil {
		status.DeadLetter = new(d.dead.state.snapshot())
	}
	if d.barrier != nil && d.barrier.hold.IsSet() {
		status.HeldUnits, status.HoldsRoute = status.HeldUnits+1, true
	}
	d.lastStatus.Store(new(status))
	return status
}

// oldest goes by the lanes, since what is still in the log is younger, and by what the sweep has seen of the lot.
func (d *dispatcher) oldest(depth Depth) time.Time {
	var oldest message.Time
	if depth.Parked > 0 {
		oldest = d.sweep.oldest()
	}
	for _, l := range d.lanes {
		if l.head != nil {
			oldest = earlier(oldest, l.head.entry.TakenAt)
		}
	}
	if oldest == 0 {
		return time.Time{}
	}
	return oldest.Std()
}

// earlier takes zero for no time at all.
func earlier(a, b message.Time) message.Time { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// IsReady reports whether the route can take messages: its source is attached,
// and its store, if it has one, has room. A direct route needs its destinations too.
// A standby is ready, or a rolling update would wait for it for ever.
func (s RouteStatus) IsReady() bool {
	hasSource := s.Source.Connected || s.Source.Standby
	if s.Store != nil {
		return hasSource && s.Store.Full == "" && (s.Roster == nil || s.Roster.Trouble == "")
	}
	return hasSource && !slices.ContainsFunc(s.Destinations, func(to DestinationStatus) bool { return !to.Sink.Connected })
}

// SourceDepth asks the source's broker how many messages it has yet to deliver.
// The answer may be [bridge.UnknownDepth].
func (p *Pipeline) SourceDepth(ctx context.Context) (int64, error) {
	attached := p.attachment()
	if attached == nil {
		return bridge.UnknownDepth, errNotAttached
	}
	return attached.depth(ctx)
}
