package router

import (
	"context"
	"hash/crc32"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// backoff is a delay that doubles with each failure.
type backoff struct{ first, longest time.Duration }

var (
	resendBackoff    = backoff{first: 20 * time.Millisecond, longest: 2 * time.Second}
	reconnectBackoff = backoff{first: 50 * time.Millisecond, longest: 5 * time.Second}
)

// after is the delay that follows so many failures in a row.
func (b backoff) after(failures int) time.Duration {
	return min(b.first<<min(max(failures-1, 0), 20), b.longest)
}

// reconnector paces the attempts to connect to one place.
type reconnector struct {
	// jitter keeps a fleet from coming back all at once. It follows from who
	// connects, not from chance, so that a simulated run can be repeated.
	jitter   float64
	failures int
}

func newReconnector(who string) reconnector {
	return reconnector{jitter: float64(crc32.ChecksumIEEE([]byte(who))%256) / 1024}
}

// wait follows an attempt. Merely having connected does not shorten the delay,
// or a broker that accepts and then hangs up would be hammered.
func (r *reconnector) wait(ctx context.Context, didWork bool) {
	if didWork {
		r.failures = 0
	}
	r.failures++
	_ = wake.After(ctx, time.Duration(float64(reconnectBackoff.after(r.failures))*(1-r.jitter)))
}
