package wasm

import "time"

// A Go instance holds megabytes, and more after a large message. With hundreds
// of filters that is most of the process, so one that goes unused is retired.

const (
	shortestIdle = 10 * time.Second
	// quickStart is how long a start may take before an instance is kept for longer.
	quickStart = 50 * time.Millisecond
)

// idleLimit keeps the starts that retiring causes to a small share of the time.
func (in *instance) idleLimit() time.Duration {
	return max(shortestIdle, in.startTook*(shortestIdle/quickStart))
}

// sweep retires the instances that have not run since the last sweep.
func (f *Filter) sweep() {
	next := shortestIdle
	for range len(f.idle) {
		select {
		case guest := <-f.idle:
			if !guest.ranSinceSweep {
				f.retire(guest)
				continue
			}
			guest.ranSinceSweep, next = false, max(next, guest.idleLimit())
			f.idle <- guest
		default:
		}
	}
	for range len(f.vacant) {
		select {
		case blank := <-f.vacant:
			blank.release()
			f.vacant <- blank
		default:
		}
	}
	select {
	case <-f.closing:
	default:
		if len(f.vacant) < cap(f.vacant) {
			f.sweeper.Reset(next)
		}
	}
}

// retire gives an instance's memory back to the system.
func (f *Filter) retire(guest *instance) {
	blank := guest.close()
	blank.release()
	f.vacant <- blank
}
