package prefetch

import (
	"fmt"

	"github.com/wasmrouter/wasmrouter/bridge"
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
	// MarkPrefix starts the name of a mark.
	MarkPrefix = "wasmrouter.worn."
	// DefaultDeliveryLimit is RabbitMQ's. A policy may set another, which a client cannot see.
	DefaultDeliveryLimit = 20
)

// Wear follows the worn messages in a window. The zero value keeps no mark.
type Wear struct {
	Mark  string
	Limit int
	// Marked says that the mark is in the broker.
	Marked bool

	held    int
	arrived bool
}

func (w *Wear) wornFrom() int { return max(w.Limit*3/4, 1) }

func (w *Wear) count(failures uint32, change int) {
	if w.arrived = true; int64(failures) >= int64(w.wornFrom()) {
		w.held += change
	}
}

// MarkIsWrong reports whether the mark is due to be declared or deleted.
func (w *Wear) MarkIsWrong() bool { return w.Mark != "" && w.arrived && w.Marked != (w.held > 0) }

// Refusal is why a source that finds the mark does not attach.
func (w *Wear) Refusal() error {
	return fmt.Errorf("%w: it has come back %d times or more, and RabbitMQ discards it after %d. Mend what keeps the route from finishing it, "+
		"or set the queue's delivery-limit to -1 by a policy. Then resume the route, or delete the empty queue %s and restart", bridge.ErrWorn, w.wornFrom(), w.Limit, w.Mark)
}
