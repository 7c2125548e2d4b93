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
	// FilterTime is how long the route has waited for its filters, in all.
	FilterTime time.Duration `json:"filter_time_ns"`
	// Unacknowledged is the deliveries that the source is waiting to hear about.
	Unacknowledged int64 `json:"unacknowledged"`
	// WindowFull says that the source can deliver no more until some are acknowledged.
	WindowFull bool `json:"window_full"`
	// Unreadable is how many messages stay at the source because they cannot be read whole.
	Unreadable   int                 `json:"unreadable"`
	Destinations []DestinationStatus `json:"destinations"`
}

// ConnectionStatus says whether a place is connected, and if not, why.
type ConnectionStatus struct {
	Connected bool      `json:"connected"`
	Reason    string    `json:"reason,omitempty"`
	Since     time.Time `json:"since"`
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
		Name: p.route.Name, Paused: p.running.reason(), Draining: p.life.Err() != nil, Source: p.source.snapshot(),
		FilterTime: time.Duration(p.intake.filterTime.Load()),
		Received:   p.intake.received.Load(), Dropped: p.intake.dropped.Load(), Unreadable: len(p.intake.heldAtSource()),
	}
	if attached := p.attached.Load(); attached != nil {
		acked := attached.acked.Load()
		status.Unacknowledged = attached.received.Load() - acked
		status.WindowFull = status.Unacknowledged >= int64(p.route.From.Window) || p.memory != nil && p.memory.isFull()
	}
	if p.stored != nil {
		status.Store = new(p.stored.Usage())
	}
	for _, d := range p.dispatchers {
		status.Destinations = append(status.Destinations, d.status())
	}
	return status
}

// slowStore is how long a write must have taken for the status to say so, and not wait for it.
const slowStore = 2 * time.Second

func (d *dispatcher) status() DestinationStatus {
	if since := d.applyingSince.Load(); since != 0 && time.Since(time.Unix(0, since)) > slowStore {
		stale := *cmp.Or(d.lastStatus.Load(), &DestinationStatus{Name: d.to.Name})
		stale.Sink, stale.WaitReason = d.main.state.snapshot(), "the store's disk is full or not answering"
		stale.Pending = max(stale.Pending, 1)
		return stale
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	depth := d.queue.Depth()
	status := DestinationStatus{
		Name: d.to.Name, Paused: d.paused, Sink: d.main.state.snapshot(), WaitReason: d.waitReason,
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
func (s RouteStatus) IsReady() bool {
	if s.Store != nil {
		return s.Source.Connected && s.Store.Full == ""
	}
	return s.Source.Connected && !slices.ContainsFunc(s.Destinations, func(to DestinationStatus) bool { return !to.Sink.Connected })
}

// SourceDepth asks the source's broker how many messages it has yet to deliver.
// The answer may be [bridge.UnknownDepth].
func (p *Pipeline) SourceDepth(ctx context.Context) (int64, error) {
	attached := p.attached.Load()
	if attached == nil {
		return bridge.UnknownDepth, errNotAttached
	}
	return attached.depth(ctx)
}
