package router

import "time"

// RouteStatus is what a route is doing, and why not more.
type RouteStatus struct {
	Name string `json:"name"`
	// Paused says why the route is paused, and is empty if it is not.
	Paused string           `json:"paused,omitempty"`
	Source ConnectionStatus `json:"source"`
	// Store is nil for a direct route.
	Store *StoreUsage `json:"store,omitempty"`
	// Received counts deliveries, and Dropped those of them that the filters dropped.
	Received int64 `json:"received"`
	Dropped  int64 `json:"dropped"`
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
		Name: p.route.Name, Paused: p.running.reason(), Source: p.source.snapshot(),
		Received: p.intake.received.Load(), Dropped: p.intake.dropped.Load(), Unreadable: len(p.intake.heldAtSource()),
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

func (d *dispatcher) status() DestinationStatus {
	d.mu.Lock()
	defer d.mu.Unlock()
	depth := d.queue.Depth()
	status := DestinationStatus{
		Name: d.to.Name, Paused: d.paused, Sink: d.main.state.snapshot(), WaitReason: d.waitReason,
		DestinationCounts: d.counts, Pending: depth.Entries, HeldUnits: depth.HeldUnits,
	}
	if d.dead != nil {
		status.DeadLetter = new(d.dead.state.snapshot())
	}
	if d.barrier != nil && d.barrier.hold.IsSet() {
		status.HeldUnits++
	}
	return status
}
