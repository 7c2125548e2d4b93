package router

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
)

var errReattach = errors.New("an operator asked for the unreadable messages to be tried again")

// standbyRetry is the pause between a standby's attempts to take the source over.
const standbyRetry = time.Second

// readSource keeps the route attached to its source until ctx ends.
func (s *shift) readSource(ctx context.Context) {
	if s.lease != nil {
		s.pipeline.source.idle("connecting")
	}
	from := s.route.From
	spec := bridge.SourceSpec{
		Address: from.Address, Reader: from.Reader, Selector: from.Selector, Window: from.Window, WindowBytes: windowBytes,
		Subscription: from.Subscription, Shared: from.Shared, MayLose: s.route.Guarantee == AtMostOnce,
		MaxMessageSize: s.route.MaxMessageSize, AllowEmptyBody: from.AllowEmptyBody,
	}
	pace := newReconnector(from.Reader.Owner + s.route.Name)
	fruitless := 0
	for {
		// Only an operator ends a pause.
		spec.Resumed = spec.Resumed || s.pipeline.running.reason() != ""
		if !s.pipeline.running.wait(ctx) || !s.awaitSinks(ctx) {
			return
		}
		source, err := open(ctx, from.Place, func(ctx context.Context) (bridge.Source, error) {
			return from.Broker.OpenSource(ctx, spec)
		})
		if errors.Is(err, bridge.ErrCannotRedeliver) {
			err = fmt.Errorf(`%w. Give it a subscription, or accept the loss with guarantee = "at_most_once"`, err)
		}
		if spec.StandingBy = errors.Is(err, bridge.ErrStandby); spec.StandingBy {
			spec.Resumed = false // the other reader may wear the messages further
			s.pipeline.source.standBy(err)
			_ = wake.After(ctx, standbyRetry)
			continue
		}
		if errors.Is(err, bridge.ErrWorn) {
			s.pipeline.source.down(err)
			s.pauseForWear(pausedAsWorn, err)
			continue
		}
		if err != nil {
			if ctx.Err() == nil {
				s.pipeline.source.down(err)
				pace.wait(ctx, false)
			}
			continue
		}

		s.pipeline.source.up()
		spec.Resumed = false
		attached, attachedAt := newAttachment(source), time.Now()
		err = s.serve(ctx, attached)
		if ctx.Err() != nil {
			return
		}
		if !errors.Is(err, errReattach) {
			spec.LostAt = time.Now()
		}
		s.pipeline.source.down(err)
		s.forgetDeliveries()

		if errors.Is(err, bridge.ErrWorn) {
			s.pauseForWear(pausedAsWorn, err)
		} else if reason := attached.wear.danger(&fruitless); reason != "" {
			s.pauseForWear(reason, err)
		}
		pace.wait(ctx, attached.acked.Load() > 0 || time.Since(attachedAt) > reconnectBackoff.longest)
	}
}

func (s *shift) pauseForWear(reason string, lastError error) {
	s.pipeline.logger.Error(reason+"; `router resume` goes on", "last_error", lastError)
	s.pipeline.running.shut(reason)
}

// open bounds an attempt to connect to place.
func open[T any](ctx context.Context, place Place, attempt func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, place.timeout())
	defer cancel()
	return attempt(ctx)
}

// awaitSinks waits until there is somewhere to put messages. A delivery that
// only sits in the router still counts against the broker's delivery limit.
func (s *shift) awaitSinks(ctx context.Context) bool {
	if s.stored != nil {
		return true
	}
	for _, d := range s.dispatchers {
		for !d.main.state.snapshot().Connected && ctx.Err() == nil {
			s.pipeline.source.idle(fmt.Sprintf("waiting for the destination %q", d.to.Name))
			select {
			case <-s.sinkOpened:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err() == nil
}

// serve takes messages until the source breaks or ctx ends, and closes it.
func (s *shift) serve(ctx context.Context, attached *attachment) error {
	taking, stopTaking := context.WithCancelCause(ctx)
	defer stopTaking(nil)
	attached.detach = stopTaking
	closeSource := attached.startAcking(stopTaking)

	s.attached.Store(attached)
	err := s.takeFrom(taking, attached)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(taking)
	}
	if ctx.Err() != nil {
		s.drain()
	}
	s.attached.Store(nil)
	if closeErr := closeSource(); closeErr != nil && ctx.Err() != nil {
		s.pipeline.logger.Warn("the source may not have the last acknowledgements, and would deliver those messages again", "reason", closeErr)
	}
	return err
}

// longestTaking is the most that one batch ages the identities by. While the route is
// paused or full, a repeat may be waiting at the source right behind its original.
const longestTaking = 5 * time.Second

func (s *shift) takeFrom(ctx context.Context, attached *attachment) error {
	intake := s.pipeline.intake
	intake.begin(s, attached)
	buffer := make([]bridge.Delivery, 0, batchSize)
	var taking time.Duration
	for {
		asked := time.Now()
		deliveries, err := attached.source.Receive(ctx, buffer)
		if err != nil {
			return err
		}
		attached.took(deliveries)
		received := time.Now()
		if s.stored != nil {
			s.stored.Age(min(taking, longestTaking) + received.Sub(asked))
		}
		if !s.pipeline.running.wait(ctx) {
			return ctx.Err()
		}
		if err := intake.take(ctx, deliveries); err != nil {
			return err
		}
		clear(deliveries)
		taking = time.Since(received)
	}
}

// forgetDeliveries drops what came from a source that is gone. The next one
// delivers it again, from the oldest on.
func (s *shift) forgetDeliveries() {
	if s.stored != nil || s.route.Guarantee == AtMostOnce {
		return // they do not depend on the source any longer
	}
	for _, d := range s.dispatchers {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.forget()
	}
	s.memory.empty()
	s.shared.forget()
}
