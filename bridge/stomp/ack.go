package stomp

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
)

func (s *source) Ack(tags []bridge.Tag) error { return s.ack(tags) }

func (s *source) ack(tags []bridge.Tag, headers ...string) error {
	if err := s.conn.broken(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.conn.flush()
	defer s.acked.Raise()
	defer s.arrived.Raise()
	ack := frame.New(frame.ACK, append(headers, frame.Id, "")...)
	for _, tag := range tags {
		id, found := s.window.Release(tag)
		if !found {
			return fmt.Errorf("delivery %d is not waiting for an ack", tag)
		}
		s.sinceAck, s.unflushed = 0, true
		ack.Header.Set(frame.Id, id)
		s.conn.queue(ack)
	}
	return nil
}

func (s *source) Flush(ctx context.Context) error {
	if !s.unflushed {
		return nil
	}
	s.setFlushing(true)
	defer s.setFlushing(false)
	if err := s.followAcks(ctx); err != nil {
		s.conn.socket.Close()
		return fmt.Errorf("the broker may not have the last acks: %w", err)
	}
	s.unflushed = false
	return nil
}

func (s *source) setFlushing(flushing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushing = flushing
	s.acked.Raise()
}

func (s *source) followAcks(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout+quorumDelay)
	defer cancel()
	err := s.conn.call(ctx, barrier()...)
	if err != nil || !s.mayBeQuorum() {
		return err
	}
	// RabbitMQ holds acks back while the queue is busy, and drops them on closing.
	return s.outwaitQuorumQueue(ctx)
}

// barrier does nothing, and its receipt shows that the broker has read all before it.
func barrier() []*frame.Frame {
	return []*frame.Frame{frame.New(frame.BEGIN, frame.Transaction, "flush"), frame.New(frame.ABORT, frame.Transaction, "flush")}
}

// quorumDelay is how long a quorum queue gets for what STOMP has no way to wait for.
const quorumDelay = 250 * time.Millisecond

func (s *source) outwaitQuorumQueue(ctx context.Context) error {
	waited, cancel := context.WithTimeout(context.Background(), quorumDelay)
	defer cancel()
	return s.conn.await(ctx, waited.Done())
}

func (s *source) mayBeQuorum() bool {
	return s.conn.dialect == rabbitMQ && strings.HasPrefix(s.destination, existingQueuePrefix) && s.spec.Subscription == ""
}

func (s *source) Close(ctx context.Context) error {
	close(s.closing)
	err := s.Flush(ctx)
	if err == nil {
		err = s.correctMark(ctx)
	}
	if err != nil {
		s.conn.close()
		return err
	}
	// No UNSUBSCRIBE: after one, a quorum queue gives the next reader newer messages first.
	return s.conn.disconnect(ctx)
}
