package router

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// gate lets goroutines through unless it is shut. Its zero value is open.
type gate struct {
	mu  sync.Mutex
	why string
	// opened is closed when the gate opens, and nil while it is open.
	opened chan struct{}
}

func (g *gate) shut(why string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened == nil {
		g.why, g.opened = why, make(chan struct{})
	}
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.why, g.opened = "", nil
	}
}

func (g *gate) reason() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.why
}

// wait returns true once the gate is open, or false if ctx has ended.
func (g *gate) wait(ctx context.Context) bool {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened != nil {
		select {
		case <-opened:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// Pause stops the sending to one destination or, if that is empty, all taking
// and sending. The source stays attached, so a pause costs no redeliveries.
func (p *Pipeline) Pause(destination string) error {
	if destination == "" {
		p.running.shut("paused by an operator")
	}
	return p.operate(destination, func(d *dispatcher) error {
		d.paused, d.routePaused = d.paused || destination != "", d.routePaused || destination == ""
		return nil
	})
}

// PauseAs repeats the pauses of the route that this one replaces. It comes before Run.
func (p *Pipeline) PauseAs(predecessor RouteStatus) {
	if predecessor.Paused != "" {
		p.running.shut(predecessor.Paused)
	}
	for _, d := range p.dispatchers {
		d.routePaused = predecessor.Paused != ""
		d.paused = slices.ContainsFunc(predecessor.Destinations, func(to DestinationStatus) bool { return to.Name == d.to.Name && to.Paused })
	}
}

// Resume ends the pause of one destination or, if that is empty, every pause of the route.
func (p *Pipeline) Resume(destination string) error {
	if destination == "" {
		p.running.open()
	}
	return p.operate(destination, func(d *dispatcher) error {
		d.paused, d.routePaused = false, d.routePaused && destination != ""
		return nil
	})
}

// operate acts on the named dispatcher, or on each if the name is empty, between two of its rounds.
func (p *Pipeline) operate(destination string, act func(*dispatcher) error) error {
	found := false
	for _, d := range p.dispatchers {
		if destination == "" || destination == d.to.Name {
			if err := d.operate(act); err != nil {
				return err
			}
			found = true
		}
	}
	if !found {
		return fmt.Errorf("%w: route %q has no destination %q, only %q", ErrNotFound, p.route.Name, destination, p.shaper.destinations)
	}
	return nil
}

func (d *dispatcher) operate(act func(*dispatcher) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fault != nil {
		return d.fault
	}
	defer d.wake.raise()
	d.now = time.Now()
	err := act(d)
	d.applyChange()
	return cmp.Or(d.fault, err)
}
