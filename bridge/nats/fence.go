package nats

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// A fence tells whether the server still has an earlier connection of the same
// sender, from which a send could yet arrive. NATS has no lock to take. But every
// such connection is in one queue group, and the server gives each message to a
// member at random, so a member that gets all of many is alone. A plain request
// would not do: any subscriber to ">" makes it look as if someone were there.
type fence struct {
	*connection
	subject string
	heard   chan *nats.Msg
}

const (
	fenceCalls = 64
	// fencePatience is how long a server gets to close a connection that has just ended.
	fencePatience = time.Second
)

var errNotAlone = errors.New("the NATS server still has an earlier connection of this destination, which could yet deliver " +
	"its last messages: waiting for the server to drop it, which takes up to ping_max + 1 times its ping_interval")

func joinFence(ctx context.Context, c *connection, sender bridge.Key) (*fence, error) {
	f := &fence{connection: c, subject: nats.InboxPrefix + sender.String() + ".fence", heard: make(chan *nats.Msg, 4*fenceCalls)}
	if _, err := c.core.ChanQueueSubscribe(f.subject, "wasmrouter", f.heard); err != nil {
		return nil, err
	}
	// A missing permission should show now, and not with the first doubt.
	_, err := f.isAlone(ctx)
	return f, err
}

func (f *fence) isAlone(ctx context.Context) (bool, error) {
	own := f.core.NewInbox()
	for range fenceCalls {
		if err := f.core.Publish(f.subject, []byte(own)); err != nil {
			return false, err
		}
	}
	ctx, cancel := f.bounded(ctx)
	defer cancel()
	if err := f.core.FlushWithContext(ctx); err != nil {
		return false, err
	}
	if err := f.core.LastError(); errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), f.subject) {
		return false, fmt.Errorf("to settle doubtful sends, the user must be allowed to publish and subscribe to _INBOX.>: %w", err)
	}
	heard := 0
	for len(f.heard) > 0 {
		if string((<-f.heard).Data) == own {
			heard++
		}
	}
	return heard == fenceCalls, nil
}

func (f *fence) awaitAlone(ctx context.Context) (bool, error) {
	for deadline := time.Now().Add(fencePatience); time.Now().Before(deadline); {
		if alone, err := f.isAlone(ctx); alone || err != nil {
			return alone, err
		}
		select {
		case <-time.After(4 * pollInterval):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return false, nil
}
