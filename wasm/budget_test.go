package wasm

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmrouter/wasmrouter/wasm/internal/meter"
)

func TestPausedMachineUsesLittleOfTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget{left: time.Second}
		for range 10 {
			time.Sleep(time.Hour)
			if err := b.spend(meter.Tank); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestWorkUsesTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, step := range []struct {
			fuel  int
			takes time.Duration
		}{{meter.Tank, time.Millisecond}, {10_000, 100 * time.Microsecond}, {64 << 20, 100 * time.Millisecond}} {
			b, began := budget{left: time.Second}, time.Now()
			var err error
			for err == nil {
				time.Sleep(step.takes)
				err = b.spend(step.fuel)
			}
			if took := time.Since(began); !errors.Is(err, errOutOfTime) || took < time.Second || took > 1200*time.Millisecond {
				t.Errorf("%+v: got %v after %v", step, err, took)
			}
		}
	})
}
