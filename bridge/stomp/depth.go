package stomp

import (
	"context"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// Depth only makes the round trip, since STOMP has no way to count.
//
// While the window is full the receipt is not read. The next call then waits for
// that one first, so that questions do not pile up.
func (s *source) Depth(ctx context.Context) (int64, error) {
	if s.measured != nil {
		if err := s.conn.await(ctx, s.measured); err != nil {
			return bridge.UnknownDepth, err
		}
	}
	s.measured = s.conn.request(barrier()...)
	return bridge.UnknownDepth, s.conn.await(ctx, s.measured)
}
