package router

import (
	"context"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// standstill is a message that failed before its unit was known, on a route with
// partitions and no dead-letter queue. No partition could keep it in its place, so it
// stays at the source, and the intake goes no further until it passes or is skipped.
type standstill struct {
	held HeldUnit
	// retry and skip take an operator's word, and ended is closed once the wait for it is over.
	retry wake.Signal
	skip  chan struct{}
	ended chan struct{}
}

// firstOfUnknownUnit is the index of the first shaped message that must stand still, or count.
func (in *intake) firstOfUnknownUnit(count int) int {
	if in.standsStill() {
		for i, entries := range in.shaped[:count] {
			if slices.ContainsFunc(entries, hasUnknownUnit) {
				return i
			}
		}
	}
	return count
}

func hasUnknownUnit(entry *Entry) bool { return entry.UnitUnknown }

// standStill waits until a failed message is to be tried again, and reports whether it is skipped instead.
func (in *intake) standStill(ctx context.Context, failed *Entry) (skipped bool) {
	route := in.shaper.route
	now := &standstill{retry: wake.NewSignal(), skip: make(chan struct{}), ended: make(chan struct{}), held: HeldUnit{
		Route: route.Name, AtSource: true, Unit: sourceUnit, HoldsRoute: true, Messages: 1,
		MessageID: failed.Message.ID, Message: failed.Message, Reason: failed.Failure, Since: time.Now(),
	}}
	defer close(now.ended)
	if last := in.standstill.Load(); last != nil {
		now.held.Since = last.held.Since
	} else {
		in.logger.Warn("a message failed before its unit was known; it stays at the source, and the route waits",
			"message_id", now.held.MessageID, "reason", now.held.Reason)
	}
	in.standstill.Store(now)
	select {
	case <-now.skip:
		in.logger.Warn("an operator skipped a held message", "message_id", now.held.MessageID, "reason", now.held.Reason)
		return true
	case <-now.retry:
	case <-time.After(route.HeldRetry):
	case <-ctx.Done():
	}
	return false
}

// trySkip fails if the message is being tried, after which another may stand in its place.
func (s *standstill) trySkip() error {
	select {
	case s.skip <- struct{}{}:
		return nil
	case <-s.ended:
		return errBeingTried
	}
}
