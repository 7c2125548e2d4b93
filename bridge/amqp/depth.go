package amqp

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/message"
)

var errNotReading = errors.New("the window is full, so the broker's answer would not be read")

// Depth is the queue's count of ready messages on RabbitMQ. AMQP itself has no way to count.
//
// The exchange goes on when ctx ends, since go-amqp would leave one that is cut
// short half open. None starts while the socket is not read, so they do not pile up.
func (s *source) Depth(ctx context.Context) (int64, error) {
	if !poll(ctx, func() bool { return ctx.Err() != nil || s.isReading() }) {
		return bridge.UnknownDepth, errNotReading
	}
	if err := ctx.Err(); err != nil {
		return bridge.UnknownDepth, err
	}
	var depth int64
	answered := make(chan error, 1)
	s.workers.Go(func() {
		ctx, cancel := s.conn.withGrace(context.WithoutCancel(ctx))
		defer cancel()
		var err error
		depth, err = s.askDepth(ctx)
		answered <- err
	})
	select {
	case <-ctx.Done():
		return bridge.UnknownDepth, ctx.Err()
	case err := <-answered:
		if err != nil {
			return bridge.UnknownDepth, fmt.Errorf("measuring %v: %w", s.address, explain(err))
		}
		return depth, nil
	}
}

func (s *source) isReading() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conn.shared != nil || !s.window.overflowing()
}

func (s *source) askDepth(ctx context.Context) (int64, error) {
	if s.conn.rabbit {
		state, err := management.Inspect(ctx, s.conn.Conn, s.conn.read(s.receiver.Address(), message.Queue).Name)
		return int64(state.Ready), err
	}
	session, err := s.conn.NewSession(ctx, nil)
	if err != nil {
		return bridge.UnknownDepth, err
	}
	return bridge.UnknownDepth, session.Close(ctx)
}
