package amqp

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
)

func (s *source) Ack(tags []bridge.Tag) (err error) {
	ids := make([]uint32, 0, len(tags))
	s.conn.socket.awaitRoom()
	s.update(func() {
		for _, tag := range tags {
			if handle, found := s.window.Release(tag); found && !handle.settled {
				ids = append(ids, handle.id)
			}
		}
		s.unflushed = s.unflushed || len(ids) > 0
		err = s.accept(ids)
	})
	s.conn.socket.flush()
	if err != nil {
		return fmt.Errorf("acknowledging to %v: %w", s.address, explain(err))
	}
	return nil
}

// accept writes one disposition for each unbroken run, which a queue then takes in one step.
func (s *source) accept(ids []uint32) error {
	slices.Sort(ids)
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	for len(ids) > 0 {
		run := 1
		for run < len(ids) && ids[run] == ids[run-1]+1 {
			run++
		}
		if err := s.link.writeSettled(ids[0], ids[run-1]); err != nil {
			return err
		}
		ids = ids[run:]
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
	err := s.drain(ctx)
	if err == nil && s.quorum {
		err = s.drain(ctx)
	}
	s.update(func() { s.window.credit = 0 })
	return err
}

// drain takes back all credit, and waits for the broker to say that it has none.
func (s *source) drain(ctx context.Context) error {
	l := &s.link
	l.mu.Lock()
	l.credit, l.draining = 0, true
	err := l.writeFlow()
	for err == nil && l.draining {
		l.mu.Unlock()
		select {
		case <-l.flowed:
		case <-l.ended:
			err = l.err
		case <-ctx.Done():
			err = ctx.Err()
		}
		l.mu.Lock()
	}
	l.mu.Unlock()
	return err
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
		if err = s.Flush(ctx); err == nil {
			err = s.correctMark(ctx)
		}
		if err == nil && s.conn.shared == nil {
			s.link.end(net.ErrClosed)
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
	s.link.end(net.ErrClosed)
	err := s.conn.release(ctx, s.session)
	s.workers.Wait()
	s.update(func() { s.gone = true })
	return err
}
