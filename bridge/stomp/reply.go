package stomp

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/message"
)

// exclusiveQueue declares a RabbitMQ queue that ends with the connection.
var exclusiveQueue = []string{"exclusive", "true", "auto-delete", "true", "durable", "false", "x-queue-type", "classic"}

// subscribeToReplies makes a temporary queue and reads it.
func (s *source) subscribeToReplies(ctx context.Context) error {
	switch s.conn.dialect {
	case activeMQ:
		// ActiveMQ tells a temporary queue's real name to all but its owner. It is the
		// connection's ID and a count, and that ID is the session unless there is a client ID.
		s.destination, s.spec.Address.Name = "/temp-queue/replies", s.conn.session+":1"
		return s.subscribe(ctx)
	case rabbitMQ:
		s.spec.Address.Name = ownReplyQueue + rand.Text()
		s.destination = addressPrefixes[message.Queue] + s.spec.Address.Name
		return s.subscribe(ctx, exclusiveQueue...)
	default:
		return errors.New("over STOMP, only ActiveMQ Classic and RabbitMQ have temporary queues")
	}
}

// checkOnActiveMQ fails if a temporary address has ended, and sends nothing.
func checkOnActiveMQ(ctx context.Context, c *conn, destination string) error {
	// The SEND needs a receipt of its own, or its ERROR could come after that of the ABORT.
	frames := aborted(frame.New(frame.SEND, frame.Destination, destination))
	if err := c.call(ctx, frames[:2]...); err != nil {
		return err
	}
	c.queue(frames[2])
	c.flush()
	return nil
}
