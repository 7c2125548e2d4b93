package router

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

var errReattach = errors.New("an operator asked for the unreadable messages to be tried again")

// readSource keeps the route attached to its source until ctx ends.
func (p *Pipeline) readSource(ctx context.Context) {
	from := p.route.From
	spec := bridge.SourceSpec{
		Address: from.Address, Reader: from.Reader, Selector: from.Selector, Window: from.Window, WindowBytes: windowBytes,
		Subscription: from.Subscription, Shared: from.Shared, MayLose: p.route.Guarantee == AtMostOnce,
		MaxMessageSize: p.route.MaxMessageSize, AllowEmptyBody: from.AllowEmptyBody,
	}
	pace := newReconnector(from.Reader.Owner + p.route.Name)
	fruitless := 0
	for p.running.wait(ctx) && p.awaitSinks(ctx) {
		source, err := open(ctx, from.Place, func(ctx context.Context) (bridge.Source, error) {
			return from.Broker.OpenSource(ctx, spec)
		})
		if errors.Is(err, bridge.ErrCannotRedeliver) {
			err = fmt.Errorf(`%w. Give it a subscription, or accept the loss with guarantee = "at_most_once"`, err)
		}
		if err != nil {
			if ctx.Err() == nil {
				p.source.down(err)
				pace.wait(ctx, false)
			}
			continue
		}

		p.source.up()
		attached, attachedAt := newAttachment(source), time.Now()
		err = p.serve(ctx, attached)
		if ctx.Err() != nil {
			return
		}
		if !errors.Is(err, errReattach) {
			spec.LostAt = time.Now()
		}
		p.source.down(err)
		p.forgetDeliveries()

		if reason := attached.wear.danger(&fruitless); reason != "" {
			p.logger.Error(reason+"; `router resume` goes on", "last_error", err)
			p.running.shut(reason)
		}
		pace.wait(ctx, attached.acked.Load() > 0 || time.Since(attachedAt) > reconnectBackoff.longest)
	}
}

// open bounds an attempt to connect to place.
func open[T any](ctx context.Context, place Place, attempt func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, place.timeout())
	defer cancel()
	return attempt(ctx)
}

// awaitSinks waits until there is somewhere to put messages. A delivery that
// only sits in the router still counts against the broker's delivery limit.
func (p *Pipeline) awaitSinks(ctx context.Context) bool {
	if p.stored != nil {
		return true
	}
	for _, d := range p.dispatchers {
		for !d.main.state.snapshot().Connected && ctx.Err() == nil {
			p.source.idle(fmt.Sprintf("waiting for the destination %q", d.to.Name))
			select {
			case <-p.sinkOpened:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err() == nil
}

// serve takes messages until the source breaks or ctx ends, and closes it.
func (p *Pipeline) serve(ctx context.Context, attached *attachment) error {
	taking, stopTaking := context.WithCancelCause(ctx)
	defer stopTaking(nil)
	attached.detach = stopTaking
	closeSource := attached.startAcking(stopTaking)

	p.attached.Store(attached)
	err := p.takeFrom(taking, attached)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(taking)
	}
	if ctx.Err() != nil {
		p.drain()
	}
	p.attached.Store(nil)
	if closeErr := closeSource(); closeErr != nil && ctx.Err() != nil {
		p.logger.Warn("the source may not have the last acknowledgements, and would deliver those messages again", "reason", closeErr)
	}
	return err
}

func (p *Pipeline) takeFrom(ctx context.Context, attached *attachment) error {
	p.intake.begin(attached)
	buffer := make([]bridge.Delivery, 0, batchSize)
	agedUntil := time.Now()
	for {
		deliveries, err := attached.source.Receive(ctx, buffer)
		if err != nil {
			return err
		}
		attached.took(deliveries)
		if p.stored != nil {
			now := time.Now()
			p.stored.Age(now.Sub(agedUntil))
			agedUntil = now
		}
		if !p.running.wait(ctx) {
			return ctx.Err()
		}
		if err := p.intake.take(ctx, deliveries); err != nil {
			return err
		}
		clear(deliveries)
	}
}

// forgetDeliveries drops what came from a source that is gone. The next one
// delivers it again, from the oldest on.
func (p *Pipeline) forgetDeliveries() {
	if p.stored != nil || p.route.Guarantee == AtMostOnce {
		return // they do not depend on the source any longer
	}
	for _, d := range p.dispatchers {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.forget()
	}
	p.memory.empty()
	p.shared.forget()
}
