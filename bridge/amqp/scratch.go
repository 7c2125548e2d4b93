package amqp

import (
	"cmp"
	"context"
	"errors"

	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
)

// Greet logs in, and returns the make of the broker.
func (b *broker) Greet(ctx context.Context) (string, error) {
	c, err := b.connect(ctx, "")
	if err != nil {
		return "", err
	}
	defer c.close()
	return cmp.Or(c.product, "a broker of unknown make") + " over AMQP 1.0", nil
}

// RemoveQueue deletes a queue with its messages, if there is one. Only RabbitMQ offers that.
func (b *broker) RemoveQueue(ctx context.Context, name string) error {
	c, err := b.connect(ctx, "")
	if err != nil {
		return err
	}
	defer c.close()
	if !c.rabbit {
		return errors.ErrUnsupported
	}
	if err := management.Delete(ctx, c.Conn, name); !isNotFound(err) {
		return explain(err)
	}
	return nil
}
