// Package wake has the ways in which a goroutine is woken.
package wake

import (
	"context"
	"time"
)

// After waits for that long, or returns why ctx has ended first.
func After(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Signal wakes one receiver, however often it was raised.
type Signal chan struct{}

// NewSignal returns one that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never waits.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Broadcast wakes all who wait. Its user guards it with a lock.
type Broadcast struct{ waiting chan struct{} }

// Next is closed by the next Wake.
func (b *Broadcast) Next() <-chan struct{} {
	if b.waiting == nil {
		b.waiting = make(chan struct{})
	}
	return b.waiting
}

// Wake ends the waits that have begun.
func (b *Broadcast) Wake() {
	if b.waiting != nil {
		close(b.waiting)
		b.waiting = nil
	}
}
