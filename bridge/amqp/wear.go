package amqp

import (
	"context"
	"fmt"
	"strconv"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
)

// A quorum queue discards a message that has come back too often, whether it was released
// or its consumer died, and shows the count only by delivering it once more. A router that
// keeps restarting would so lose all that it holds. What it has seen is therefore kept in the broker:
//
//   - A message is worn once it has used three quarters of the limit.
//   - Before a source hands over a worn message, which may be what kills the process, it
//     declares an empty queue as a mark. It deletes the mark when it holds none any more.
//   - No source attaches while the mark is there, unless an operator has said so.

const (
	markPrefix = "wasmrouter.worn."
	// defaultDeliveryLimit is RabbitMQ's. A policy may set another, which a client cannot see.
	defaultDeliveryLimit = 20
)

type wear struct {
	// mark is empty if the source keeps none.
	mark string
	// from is the count of failed deliveries at which a message is worn.
	from uint32
	// marked belongs to Receive, and then to Close.
	marked bool

	// The source's mutex guards the rest. held counts worn messages, once any message has arrived.
	held    int
	arrived bool
	// marking says that the broker's answer is awaited, so reading must go on.
	marking bool
}

// deliveryLimit is negative if a quorum queue has none.
func deliveryLimit(state management.State) int {
	limit, err := strconv.Atoi(fmt.Sprint(state.Arguments["x-delivery-limit"]))
	if err != nil {
		return defaultDeliveryLimit
	}
	return limit
}

// guardAgainstWear fails if attaching to a quorum queue with a limit could make it discard messages.
func (s *source) guardAgainstWear(ctx context.Context, queue string, state management.State, spec bridge.SourceSpec) error {
	if _, keepsThem := state.Arguments["x-dead-letter-exchange"]; keepsThem {
		return nil
	}
	limit := deliveryLimit(state)
	s.wear = wear{mark: markPrefix + readerKey(queue, spec), from: uint32(max(limit*3/4, 1))}
	_, err := management.Inspect(ctx, s.conn.Conn, s.wear.mark)
	if isNotFound(err) {
		return nil
	}
	if s.wear.marked = true; err != nil || spec.Resumed || state.Ready == 0 {
		return err
	}
	return fmt.Errorf("%w: it has come back %d times or more, and RabbitMQ discards it after %d. Mend what keeps the route from finishing it, "+
		"or set the queue's delivery-limit to -1 by a policy. Then delete the empty queue %s to read again", bridge.ErrWorn, s.wear.from, limit, s.wear.mark)
}

// arrive counts a message in, and reports whether it is worn.
func (w *wear) arrive(failures uint32) bool {
	w.arrived = true
	worn := w.mark != "" && failures >= w.from
	if worn {
		w.held++
	}
	return worn
}

func (w *wear) markIsWrong() bool { return w.mark != "" && w.arrived && w.marked != (w.held > 0) }

// correctMark declares or deletes the mark, if that is due.
func (s *source) correctMark(ctx context.Context) (err error) {
	var due bool
	s.update(func() { due = s.wear.markIsWrong(); s.wear.marking = due })
	if !due {
		return nil
	}
	defer s.update(func() { s.wear.marking = false })
	ctx, cancel := s.conn.withGrace(ctx)
	defer cancel()
	if s.wear.marked {
		err = management.Delete(ctx, s.conn.Conn, s.wear.mark)
	} else {
		err = management.Declare(ctx, s.conn.Conn, management.Queue{Name: s.wear.mark, Arguments: keepingArguments()})
	}
	// A user who may keep no mark can still read.
	if err != nil && !isRefusal(err) {
		return fmt.Errorf("keeping the queue %s: %w", s.wear.mark, explain(err))
	}
	s.wear.marked = !s.wear.marked
	return nil
}
