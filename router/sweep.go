package router

import (
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// sweepStep is how many parked units are tried at a time.
const sweepStep = 64

// unheldRetry is the pause between passes while the lot has units that only wait their turn.
const unheldRetry = time.Second

// sweep goes through the lot again and again, so that a held unit goes on by
// itself once its cause is mended. It hurries while units pass. While they keep
// failing it takes a tenth of the time at most, however many they are.
type sweep struct {
	// due is when the next step is, or zero if none is planned.
	due time.Time
	// from is the unit at which the pass goes on. It is empty between passes.
	from string
	// awaited counts the lanes of this step whose try has not ended.
	awaited   int
	stepBegan time.Time
	anyPassed bool
	// heldDue is when held units are next tried. triesHeld says whether this pass
	// does, and anyUnheld whether it has met others.
	heldDue              time.Time
	triesHeld, anyUnheld bool
	// oldestNow and oldestBefore are of the entries that have been put back in the
	// lot since the held ones were last all tried, and in the round before.
	oldestNow, oldestBefore message.Time
}

func (s *sweep) oldest() message.Time { return earlier(s.oldestNow, s.oldestBefore) }

func (s *sweep) schedule(due time.Time) {
	if s.due.IsZero() || s.from == "" && due.Before(s.due) {
		s.due = due
	}
}

func (s *sweep) deadline() time.Time {
	if s.awaited > 0 {
		return time.Time{}
	}
	return s.due
}

// resolved notes that a lane's try has ended, if the sweep began it.
func (s *sweep) resolved(l *lane, now time.Time, passed bool) {
	if !l.swept {
		return
	}
	l.swept, s.anyPassed = false, s.anyPassed || passed
	if s.awaited--; s.awaited == 0 && s.from != "" && !s.anyPassed {
		s.due = now.Add(min(max(10*now.Sub(s.stepBegan), 100*time.Millisecond), DefaultHeldRetry))
	}
}

func (d *dispatcher) continueSweep() {
	s := &d.sweep
	if due := s.deadline(); due.IsZero() || d.now.Before(due) || d.draining {
		return
	}
	d.applyChange()
	units, err := d.queue.ParkedUnits(s.from, sweepStep)
	if !d.check(err) {
		return
	}
	if s.from == "" {
		s.triesHeld, s.anyUnheld = !d.now.Before(s.heldDue), false
		if s.triesHeld {
			s.oldestNow, s.oldestBefore = 0, s.oldestNow
		}
	}
	s.stepBegan, s.anyPassed = d.now, false
	more := len(units) == sweepStep
	for _, unit := range units {
		s.anyUnheld = s.anyUnheld || !unit.Hold.IsSet()
		if d.lanes[unit.Unit] == nil && (s.triesHeld || !unit.Hold.IsSet()) {
			// One at a time goes past a full window, so that waiting lanes cannot starve the lot.
			if s.awaited > 0 && !d.hasRoom() {
				more = true
				break
			}
			d.revive(unit).swept = true
			s.awaited++
		}
		s.from = unit.Unit + "\x00"
	}
	if more {
		s.due = d.now
		if s.awaited == 0 { // all were passed over
			s.due = d.now.Add(time.Millisecond)
		}
		return
	}
	if s.from = ""; s.triesHeld {
		s.heldDue = d.now.Add(d.route.HeldRetry)
	}
	switch {
	case d.queue.Depth().Parked == 0:
		s.due = time.Time{}
	case s.anyUnheld:
		s.due = d.now.Add(unheldRetry)
	default:
		s.due = s.heldDue
	}
}
