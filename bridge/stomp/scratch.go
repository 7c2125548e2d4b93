package stomp

import (
	"context"
	"errors"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// Greet logs in, and returns the make of the broker.
func (b *broker) Greet(ctx context.Context) (string, error) {
	c, err := b.dial(ctx)
	if err != nil {
		return "", err
	}
	defer c.leave(ctx)
	makes := map[*dialect]string{activeMQ: "ActiveMQ", artemis: "Artemis", rabbitMQ: "RabbitMQ", generic: "a broker of unknown make"}
	return makes[c.dialect] + " over STOMP", nil
}

// RemoveQueue fails, since STOMP has no way to.
func (*broker) RemoveQueue(context.Context, string) error { return errors.ErrUnsupported }

// StateQueue names the queue in which ActiveMQ keeps the markers of a sender.
func StateQueue(sender bridge.Key) string { return "wasmrouter.state." + sender.String() }
