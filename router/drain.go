package router

import "time"

// drain waits until the dispatchers have done all that they can do without
// waiting for a broker to mend, or until the drain timeout.
func (s *shift) drain() {
	s.drainOnce.Do(func() {
		deadline := time.After(s.route.DrainTimeout)
		for _, d := range s.dispatchers {
			d.beginDrain(false)
		}
		// A send that is cut off at the deadline would be repeated, so none begins late.
		halfway := time.AfterFunc(s.route.DrainTimeout/2, func() {
			for _, d := range s.dispatchers {
				d.beginDrain(true)
			}
		})
		defer halfway.Stop()
		for _, d := range s.dispatchers {
			if !d.awaitRest(deadline, s.lost()) {
				d.logger.Warn("stopping with messages unconfirmed; they will be sent again", "waited", s.route.DrainTimeout)
				return
			}
		}
	})
}

// beginDrain winds down at once where what is not sent is safe in a store, or may never be pulled.
func (d *dispatcher) beginDrain(windDown bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.draining = true
	if windDown || d.stored != nil || d.main.session != nil && d.main.session.traits.Unhurried {
		d.windingDown = true
		for _, o := range d.outlets() {
			if o.session != nil {
				o.session.recalled.Store(true)
				o.session.batches.arrived.Raise()
			}
		}
	}
	d.work.Raise()
}

func (d *dispatcher) awaitRest(deadline <-chan time.Time, lost <-chan struct{}) bool {
	for {
		d.mu.Lock()
		failed := d.fault != nil
		d.mu.Unlock()
		if failed {
			return true
		}
		select {
		case <-d.rested:
		case <-lost: // no result could be recorded
			return true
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
		case len(o.flight) > 0:
			return true
		case o.session != nil && len(o.ready) > 0 && d.maySend() && o.pace.resumeAt.Sub(d.now) < time.Second:
			return true
		}
	}
	return len(d.touched) > 0
}
