package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

var errRefused = errors.New("the broker refused the message")

// courier sends messages one at a time, for the few that go past the dispatchers.
type courier struct {
	place Place

	sink    bridge.Sink
	reports *session
	broken  context.Context
}

// deliver tries until the broker accepts the message, refuses it or lacks the address, or ctx ends.
func (c *courier) deliver(ctx context.Context, m *message.Message) error {
	for pace := newReconnector(c.place.Address.Name); ; pace.wait(ctx, false) {
		result := c.try(ctx, m)
		switch {
		case result.Outcome == bridge.Accepted:
			return nil
		case result.Outcome == bridge.Refused || errors.Is(result.Reason, bridge.ErrMissing) || ctx.Err() != nil:
			return fmt.Errorf("sending to %v: %w", c.place.Address, cmp.Or(result.Reason, errRefused))
		}
		c.close()
	}
}

func (c *courier) try(ctx context.Context, m *message.Message) bridge.Result {
	ctx, cancel := context.WithTimeout(ctx, c.place.timeout())
	defer cancel()
	if c.sink == nil {
		c.reports = &session{events: newMailbox[linkEvent](wake.NewSignal())}
		c.broken, c.reports.giveUp = context.WithCancelCause(context.Background())
		sink, err := c.place.Broker.OpenSink(ctx, bridge.SinkSpec{Address: c.place.Address}, c.reports)
		if err != nil {
			return bridge.Result{Reason: err}
		}
		c.sink = sink
	}
	if err := c.sink.Send(ctx, []bridge.Envelope{{Message: m}}); err != nil {
		return bridge.Result{Reason: err}
	}
	select {
	case <-c.reports.events.arrived:
		return c.reports.events.take(nil)[0].result
	case <-c.broken.Done():
		return bridge.Result{Reason: context.Cause(c.broken)}
	case <-ctx.Done():
		return bridge.Result{Reason: ctx.Err()}
	}
}

func (c *courier) close() {
	if c.sink != nil {
		_ = c.sink.Close() // nothing is in flight that matters
		c.sink = nil
	}
}
