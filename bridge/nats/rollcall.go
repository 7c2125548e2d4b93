package nats

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// A source answers a roll call for as long as it is attached, with its holder, a
// space, and where it runs. Its pulls would not show that it is there: it has none
// while its window is full.
//
// This only keeps a second router from getting in the way. Should two read at once,
// as when a frozen one goes on, each sees a gap in the deliveries and breaks.
const (
	rollCallSuffix = ".roll-call"
	maxRollCall    = 2 * time.Second
)

func rollCallSubject(holder string) string {
	return nats.InboxPrefix + digest(holder) + rollCallSuffix
}

func (c *connection) answerRollCall(holder string) error {
	host, _ := os.Hostname() // the process ID is some help even without
	answer := fmt.Appendf(nil, "%s process %d on %s", holder, os.Getpid(), host)
	return c.subscribe(rollCallSubject(holder), func(call *nats.Msg) {
		_ = call.Respond(answer) // if this fails, we are indeed gone
	})
}

// checkVacant fails with [bridge.ErrStandby] while a source is attached to the consumer.
func (q *queue) checkVacant(ctx context.Context, info *jetstream.ConsumerInfo) error {
	holder := info.Config.Metadata[holderKey]
	if holder == "" {
		return nil
	}
	calling, cancel := context.WithTimeout(ctx, min(q.endpoint.SilenceLimit()/2, maxRollCall))
	defer cancel()
	reply, err := q.core.RequestWithContext(calling, rollCallSubject(holder), nil)
	if err == nil {
		if where, present := strings.CutPrefix(string(reply.Data), holder+" "); present {
			return errBeingRead(info, where)
		}
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	// The call waits behind a source's deliveries, which on a slow link takes long. Its acks still show.
	now, err := q.consumerInfo(ctx, info.Name)
	if err == nil && (now.AckFloor.Stream > info.AckFloor.Stream || now.Config.Metadata[holderKey] != holder) {
		return errBeingRead(info, "one that is slow to answer")
	}
	return err
}

func errBeingRead(info *jetstream.ConsumerInfo, where string) error {
	return fmt.Errorf("%w: route %q of another router is reading consumer %q of stream %q: %.200s",
		bridge.ErrStandby, info.Config.Metadata[routeKey], info.Name, info.Stream, where)
}
