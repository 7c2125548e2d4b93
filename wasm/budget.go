package wasm

import (
	"errors"
	"time"

	"github.com/wasmrouter/wasmrouter/wasm/internal/meter"
)

// slowestFuel is the longest that one unit of fuel can really take: an
// instruction among cache misses, or a byte handled by a host function.
const slowestFuel = 20 * time.Nanosecond

var errOutOfTime = errors.New("out of time")

// budget is the running time that one call has left.
//
// Work is reported as fuel, and the clock is read once for each tank of it, so a
// short call never reads the clock. The time between two readings counts only up
// to what that fuel could have taken. The rest was a busy or paused machine.
type budget struct {
	left     time.Duration
	fuel     int64
	lastRead time.Time
	stop     <-chan struct{}
}

func (b *budget) reset(limit time.Duration) { b.left, b.fuel, b.lastRead = limit, 0, time.Time{} }

// expect comes before work that is reported only once it is done. If that may
// be long it starts the clock, or the first such work would be free.
func (b *budget) expect(fuel int) {
	if fuel >= meter.Tank && b.lastRead.IsZero() {
		b.lastRead = time.Now()
	}
}

// spend reports work that has been done.
func (b *budget) spend(fuel int) error {
	if b.fuel += int64(fuel); b.fuel < meter.Tank {
		return nil
	}
	return b.settle(time.Now())
}

func (b *budget) settle(now time.Time) error {
	if !b.lastRead.IsZero() {
		b.left -= min(now.Sub(b.lastRead), time.Duration(b.fuel)*slowestFuel)
	}
	b.fuel, b.lastRead = 0, now
	select {
	case <-b.stop:
		return ErrClosed
	default:
	}
	if b.left < 0 {
		return errOutOfTime
	}
	return nil
}

// sleep charges what was asked for, however late the machine wakes. A sleep
// that cannot be paid for fails at once.
func (b *budget) sleep(duration time.Duration) error {
	if err := b.settle(time.Now()); err != nil {
		return err
	}
	if b.left -= duration; b.left < 0 {
		return errOutOfTime
	}
	select {
	case <-b.stop:
		return ErrClosed
	case <-time.After(duration):
		b.lastRead = time.Now()
		return nil
	}
}
