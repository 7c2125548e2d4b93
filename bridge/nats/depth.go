package nats

import (
	"context"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// Depth is what the consumer has yet to deliver for the first time.
func (s *source) Depth(ctx context.Context) (int64, error) {
	state, err := s.state(ctx)
	if err != nil {
		return bridge.UnknownDepth, s.explain(err)
	}
	depth := int64(state.NumPending)
	if s.sharedByReaders {
		// What another reader holds comes back if that one has died.
		s.mu.Lock()
		defer s.mu.Unlock()
		depth += int64(max(state.NumAckPending-len(s.unacked), 0))
	}
	return depth, nil
}

func (l *listener) Depth(ctx context.Context) (int64, error) {
	return bridge.UnknownDepth, l.flush(ctx)
}

func (p *peeker) Depth(ctx context.Context) (int64, error) {
	return bridge.UnknownDepth, p.flush(ctx)
}
