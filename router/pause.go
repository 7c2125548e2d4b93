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

// pauses outlast the shifts, so that a partition which is taken up later obeys them.
type pauses struct {
	route        bool
	destinations map[string]bool
}

func (p *pauses) applyTo(d *dispatcher) { d.paused, d.routePaused = p.destinations[d.to.Name], p.route }

// Pause stops the sending to one destination or, if that is empty, all taking and
// sending. The source stays attached and the leases are kept, so a pause costs no
// redeliveries, and no other replica takes over.
func (p *Pipeline) Pause(destination string) error {
	return p.changePauses(destination, func() {
		if destination == "" {
			p.running.shut("paused by an operator")
			p.pauses.route = true
		} else {
			p.pauses.destinations[destination] = true
		}
	})
}

// PauseAs repeats the pauses of the route that this one replaces. It comes before Run.
func (p *Pipeline) PauseAs(predecessor RouteStatus) {
	_ = p.changePauses("", func() { // a fault of the store will show in Run
		if p.pauses.route = predecessor.Paused != ""; p.pauses.route {
			p.running.shut(predecessor.Paused)
		}
		for _, to := range predecessor.Destinations {
			p.pauses.destinations[to.Name] = to.Paused
		}
	})
}

// Resume ends the pause of one destination or, if that is empty, every pause of the route.
func (p *Pipeline) Resume(destination string) error {
	return p.changePauses(destination, func() {
		if delete(p.pauses.destinations, destination); destination == "" {
			p.running.open()
			p.pauses = pauses{destinations: map[string]bool{}}
		}
	})
}

func (p *Pipeline) changePauses(destination string, change func()) error {
	if err := p.checkDestination(destination); err != nil {
		return err
	}
	p.mu.Lock()
	change()
	p.mu.Unlock()
	return p.operate(destination, func(d *dispatcher) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pauses.applyTo(d)
		return nil
	})
}

func (p *Pipeline) checkDestination(destination string) error {
	if destination != "" && !slices.Contains(p.shaper.destinations, destination) {
		return fmt.Errorf("%w: route %q has no destination %q, only %q", ErrNotFound, p.route.Name, destination, p.shaper.destinations)
	}
	return nil
}

// operate acts on the named destination's dispatchers, or on all if the name is
// empty, each between two of its rounds. One that fails does not keep it from the others.
func (p *Pipeline) operate(destination string, act func(*dispatcher) error) error {
	err := p.checkDestination(destination)
	for _, s := range p.currentShifts() {
		for _, d := range s.dispatchers {
			if destination == "" || destination == d.to.Name {
				err = cmp.Or(err, d.operate(act))
			}
		}
	}
	return err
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
