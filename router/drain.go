package router

import "time"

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
	d.draining = true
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

// isBusy reports whether waiting would get more done.
func (d *dispatcher) isBusy() bool {
	for _, o := range d.outlets() {
		switch {
		case o.session != nil && o.session.traits.Unhurried: // nobody may ever come for them
		case len(o.flight) > 0:
			return true
		case o.session != nil && len(o.ready) > 0 && d.maySend() && o.pace.resumeAt.Sub(d.now) < time.Second:
			return true
		}
	}
	return len(d.touched) > 0
}
