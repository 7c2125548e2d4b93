package nats

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// Greet logs in, and returns the make of the broker.
func (b *broker) Greet(ctx context.Context) (string, error) {
	l, err := dial(ctx, b.endpoint, false)
	if err != nil {
		return "", err
	}
	defer l.hangUp()
	return "NATS " + l.core.ConnectedServerVersion(), nil
}

// RemoveQueue deletes the stream that Create makes for this subject alone, if there is one.
func (b *broker) RemoveQueue(ctx context.Context, name string) error {
	l, err := dial(ctx, b.endpoint, false)
	if err != nil {
		return err
	}
	defer l.hangUp()
	if err := l.js.DeleteStream(ctx, nameFor(name)); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	return nil
}
