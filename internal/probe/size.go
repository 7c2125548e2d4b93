package probe

import (
	"context"
	"errors"
	"fmt"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// headerRoom is left below a round size, since limits tend to be round and to count headers.
const headerRoom = 1 << 10

// sizeLimit comes at the limit from below, so that a slow link still yields a bound.
func (t *trial) sizeLimit(ctx context.Context) (Answer, string, error) {
	if t.maxSize == 0 {
		return NotTested, "no route that sends here sets max_message_size, and large bodies can exhaust a broker's memory", nil
	}
	var taken, refused int
	var err error
	for size := nextSize(0, 0, t.maxSize); size > 0 && err == nil; size = nextSize(taken, refused, t.maxSize) {
		m := t.labelled("large")
		m.Body = append(m.Body, make([]byte, max(size-len(m.Body), 0))...)[:size]
		if err = t.send(ctx, bridge.Key{}, m); errors.As(err, new(refusal)) {
			refused, err = size, nil
		} else if err == nil {
			taken = size
			_, err = t.drain(ctx)
		}
	}
	t.report.RefusedSize = refused
	switch {
	case refused > 0:
		return Yes, fmt.Sprintf("a body of %d bytes was taken, and one of %d refused", taken, refused), nil
	case taken == t.maxSize:
		return No, fmt.Sprintf("a body of %d bytes, which is max_message_size, was taken", taken), nil
	}
	return NotTested, "", fmt.Errorf("a body of %d bytes was taken, and then: %w", taken, err)
}

// nextSize is zero once the limit is known to within a sixteenth, or to be above most.
func nextSize(taken, refused, most int) int {
	const first = 64 << 10
	round := taken + headerRoom
	switch {
	case taken == most, refused > 0 && refused-taken <= max(taken/16, 2*headerRoom):
		return 0
	case refused == 0 && max(4*round, first) >= most:
		return most
	case refused == 0:
		return max(4*round, first) - headerRoom
	case round&(round-1) == 0:
		return round + headerRoom
	}
	return (taken + refused) / 2
}
