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

// Pauses are what operators have paused.
type Pauses struct {
	Route bool `json:"route,omitempty"`
	// Destinations is not changed once it is set.
	Destinations []string `json:"destinations,omitempty"`
}

func (p Pauses) applyTo(d *dispatcher) {
	d.paused, d.routePaused = slices.Contains(p.Destinations, d.to.Name), p.Route
}

func (p Pauses) without(destination string) []string {
	return slices.DeleteFunc(slices.Clone(p.Destinations), func(name string) bool { return name == destination })
}

// Pause stops the sending to one destination or, if that is empty, all taking and
// sending. The source stays attached, so a pause costs no redeliveries. With a shared
// store, the other replicas follow as soon as they hear of it.
func (p *Pipeline) Pause(destination string) error {
	return p.changePauses(destination, func(pauses *Pauses) {
		if destination == "" {
			pauses.Route = true
		} else {
			pauses.Destinations = append(pauses.without(destination), destination)
		}
	})
}

// PauseAs repeats the pauses of the route that this one replaces. It comes before Run.
func (p *Pipeline) PauseAs(predecessor RouteStatus) {
	_ = p.changePauses("", func(pauses *Pauses) { // a fault of the store will show in Run
		if pauses.Route = predecessor.Paused != ""; pauses.Route {
			p.running.shut(predecessor.Paused)
		}
		for _, to := range predecessor.Destinations {
			if to.Paused {
				pauses.Destinations = append(pauses.Destinations, to.Name)
			}
		}
	})
}

// Resume ends the pause of one destination or, if that is empty, every pause of the route.
func (p *Pipeline) Resume(destination string) error {
	return p.changePauses(destination, func(pauses *Pauses) {
		if pauses.Destinations = pauses.without(destination); destination == "" {
			p.running.open() // the route may have paused itself
			*pauses = Pauses{}
		}
	})
}

func (p *Pipeline) changePauses(destination string, change func(*Pauses)) error {
	if err := p.checkDestination(destination); err != nil {
		return err
	}
	return p.obey(func(pauses Pauses) Pauses {
		if change(&pauses); p.replica != nil {
			p.replica.SetPauses(pauses)
		}
		return pauses
	})
}

// obey puts the next pauses in force. It calls next with mu held.
func (p *Pipeline) obey(next func(Pauses) Pauses) error {
	p.mu.Lock()
	before := p.pauses
	if p.pauses = next(before); p.pauses.Route {
		p.running.shut("paused by an operator")
	} else if before.Route {
		p.running.open()
	}
	p.mu.Unlock()
	return p.operate("", func(d *dispatcher) error {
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
	defer d.work.Raise()
	d.now = time.Now()
	err := act(d)
	d.applyChange()
	return cmp.Or(d.fault, err)
}
