package stomp

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/internal/prefetch"
)

// guardAgainstWear fails if attaching to what may be a quorum queue could make it discard messages.
// A user who may keep no mark can still read.
func (s *source) guardAgainstWear(ctx context.Context) (err error) {
	wear := &s.window.Wear
	wear.Mark, wear.Limit = prefetch.MarkPrefix+readerKey(s.spec), prefetch.DefaultDeliveryLimit
	switch wear.Marked, err = s.broker.queueExists(ctx, existingQueuePrefix+wear.Mark); {
	case brokerSaid(err, "access_refused"):
		return nil
	case wear.Marked && !s.spec.Resumed:
		return wear.Refusal()
	default:
		return err
	}
}

// explain words RabbitMQ's stack trace for a message that it cannot convert. It has counted a delivery all the same.
func (s *source) explain(err error) error {
	if !brokerSaid(err, "mc_amqpl") {
		return err
	}
	err = errors.New("RabbitMQ cannot convert the next message to STOMP, as when an AMQP producer gave it a UUID property: read this queue by an amqp:// URL")
	if s.mayBeQuorum() {
		err = fmt.Errorf("%w: %w", bridge.ErrWorn, err)
	}
	return err
}

// correctMark declares or deletes the mark, if that is due. Receive calls it, and then Close.
// STOMP has no command to delete a queue, so the mark is one that ends with its first consumer.
func (s *source) correctMark(ctx context.Context) error {
	s.mu.Lock()
	wear := s.window.Wear
	s.mu.Unlock()
	if !wear.MarkIsWrong() {
		return nil
	}
	err := s.broker.aside(ctx, func(ctx context.Context, c *conn) error {
		if !wear.Marked {
			return declareOnRabbitMQ(ctx, c, "/queue/"+wear.Mark, "durable", "true", "auto-delete", "true", "x-queue-type", "classic")
		}
		if err := c.call(ctx, frame.New(frame.SUBSCRIBE, frame.Id, "mark", frame.Destination, existingQueuePrefix+wear.Mark)); err != nil {
			return err
		}
		return c.call(ctx, frame.New(frame.UNSUBSCRIBE, frame.Id, "mark"))
	})
	if err != nil && !brokerSaid(err, "access_refused", "no queue") {
		return fmt.Errorf("keeping the queue %s: %w", wear.Mark, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.window.Wear.Marked = !wear.Marked
	return nil
}
