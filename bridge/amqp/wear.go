package amqp

import (
	"context"
	"fmt"
	"strconv"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/bridge/internal/prefetch"
)

// deliveryLimit is negative if a quorum queue has none.
func deliveryLimit(state management.State) int {
	limit, err := strconv.Atoi(fmt.Sprint(state.Arguments["x-delivery-limit"]))
	if err != nil {
		return prefetch.DefaultDeliveryLimit
	}
	return limit
}

// guardAgainstWear fails if attaching to a quorum queue with a limit could make it discard messages.
func (s *source) guardAgainstWear(ctx context.Context, queue string, state management.State, spec bridge.SourceSpec) error {
	if _, keepsThem := state.Arguments["x-dead-letter-exchange"]; keepsThem {
		return nil
	}
	wear := &s.window.Wear
	wear.Mark, wear.Limit = prefetch.MarkPrefix+readerKey(queue, spec), deliveryLimit(state)
	_, err := management.Inspect(ctx, s.conn.Conn, wear.Mark)
	if isNotFound(err) {
		return nil
	}
	if wear.Marked = true; err != nil || spec.Resumed || state.Ready == 0 {
		return err
	}
	return wear.Refusal()
}

// correctMark declares or deletes the mark, if that is due. Receive calls it, and then Close.
func (s *source) correctMark(ctx context.Context) (err error) {
	var wear prefetch.Wear
	s.update(func() { wear, s.marking = s.window.Wear, s.window.Wear.MarkIsWrong() })
	if !wear.MarkIsWrong() {
		return nil
	}
	defer s.update(func() { s.window.Wear.Marked, s.marking = wear.Marked, false })
	ctx, cancel := s.conn.withGrace(ctx)
	defer cancel()
	if wear.Marked {
		err = management.Delete(ctx, s.conn.Conn, wear.Mark)
	} else {
		err = management.Declare(ctx, s.conn.Conn, management.Queue{Name: wear.Mark, Arguments: keepingArguments()})
	}
	// A user who may keep no mark can still read.
	if err != nil && !isRefusal(err) {
		return fmt.Errorf("keeping the queue %s: %w", wear.Mark, explain(err))
	}
	wear.Marked = !wear.Marked
	return nil
}
