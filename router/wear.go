package router

import (
	"fmt"
	"sync"

	"github.com/wasmrouter/wasmrouter/bridge"
)

const (
	// fruitlessLimit is how many attaches in a row may leave the oldest message unfinished.
	fruitlessLimit = 5
	// wornAfter is a few short of the 20 redeliveries after which a RabbitMQ
	// quorum queue discards a message.
	wornAfter = 15
)

var pausedAsWorn = "paused, since " + bridge.ErrWorn.Error()

// wear watches one attachment to a broker that discards a message after some
// number of deliveries. Each attach delivers the whole window again, so a route
// that keeps losing its source must stop before that loses messages. A nil wear
// watches nothing.
type wear struct {
	mu sync.Mutex
	// oldest is the first delivery, while oldestWaits.
	oldest               bridge.Tag
	started, oldestWaits bool
	// worn has the unfinished deliveries that are near the limit.
	worn map[bridge.Tag]bool
}

func (w *wear) delivered(deliveries []bridge.Delivery) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, delivery := range deliveries {
		if !w.started {
			w.oldest, w.started, w.oldestWaits = delivery.Tag, true, true
		}
		if isWorn(delivery) {
			w.worn[delivery.Tag] = true
		}
	}
}

func isWorn(delivery bridge.Delivery) bool {
	return delivery.Message != nil && delivery.Message.Redeliveries >= wornAfter
}

func (w *wear) acked(tags []bridge.Tag) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, tag := range tags {
		w.oldestWaits = w.oldestWaits && tag != w.oldest
		delete(w.worn, tag)
	}
}

// danger says why the route must not attach again unasked, if so, once the
// attachment has ended. fruitless is the route's count of attaches in a row.
func (w *wear) danger(fruitless *int) string {
	const because = ", because the broker discards a message that is delivered too often"
	switch {
	case w == nil || !w.started:
		return ""
	case len(w.worn) > 0:
		return fmt.Sprintf("paused with %d messages delivered over %d times"+because, len(w.worn), wornAfter)
	case !w.oldestWaits:
		*fruitless = 0
		return ""
	}
	if *fruitless++; *fruitless < fruitlessLimit {
		return ""
	}
	*fruitless = 0
	return fmt.Sprintf("paused after %d attaches that did not finish the oldest message"+because, fruitlessLimit)
}
