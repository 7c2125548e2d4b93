package amqp

import (
	"context"
	"fmt"
	"net"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
)

func (s *source) Ack(tags []bridge.Tag) error {
	handles := make([]*amqp.Message, 0, len(tags))
	s.update(func() {
		for _, tag := range tags {
			if handle, found := s.window.Release(tag); found {
				handles = append(handles, handle)
			}
		}
	})
	for _, handle := range handles {
		s.unflushed = true
		if err := s.receiver.AcceptMessage(context.Background(), handle); err != nil {
			return fmt.Errorf("acknowledging to %v: %w", s.address, explain(err))
		}
	}
	return nil
}

func (s *source) Flush(ctx context.Context) error {
	if !s.unflushed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.conn.socket.timeout)
	defer cancel()
	defer s.conn.abortAfter(ctx)()

	s.update(func() { s.flushing = true })
	if err := s.followAcks(ctx); err != nil {
		err = fmt.Errorf("the broker may not have the last acks: %w", explain(err))
		s.fail(err)
		return err
	}
	s.update(func() { s.flushing, s.unflushed = false, false })
	return nil
}

// followAcks makes an exchange that the broker can finish only after the acks.
func (s *source) followAcks(ctx context.Context) error {
	if !s.conn.rabbit {
		// Other brokers need not answer a drain that finds no credit to use up.
		session, err := s.conn.NewSession(ctx, nil)
		if err != nil {
			return err
		}
		return session.Close(ctx)
	}
	// A drain goes through the queue. RabbitMQ holds acks back while a quorum queue is
	// busy, and drops them if the session ends. There the first drain finds the queue
	// done with what kept it busy, and the second follows the acks that this set free.
	drains := 1
	if s.quorum {
		drains = 2
	}
	// go-amqp reports success for a drain during which the link dies. Only one more tells.
	for range drains + 1 {
		if err := s.receiver.DrainCredit(ctx, nil); err != nil {
			return err
		}
	}
	s.update(func() { s.window.credit = 0 })
	return nil
}

// Close does not close the link: on some brokers that deletes a subscription, and
// a quorum queue would take back the messages without counting them.
func (s *source) Close(ctx context.Context) error {
	s.mu.Lock()
	broken := s.err != nil
	s.mu.Unlock()
	s.fail(net.ErrClosed)
	var err error
	if !broken {
		stop := s.conn.abortAfter(ctx)
		if err = s.Flush(ctx); err == nil && s.conn.shared == nil {
			err = explain(s.session.Close(ctx))
		}
		stop()
	}
	if left := s.leave(ctx); err == nil && !broken {
		err = left
	}
	return err
}

// leave gives up the connection, and says if the broker did not confirm that.
func (s *source) leave(ctx context.Context) error {
	err := s.conn.release(ctx, s.session)
	s.pump.Wait()
	s.update(func() { s.gone = true })
	return err
}
