package router

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

// pacer keeps an outlet within what its destination can bear. Its zero value allows anything.
type pacer struct {
	limiter     *rate.Limiter
	maxInFlight int
	// resumeAt is when sending may go on, if it may not now.
	resumeAt time.Time
}

// newPacer gives one of so many partitions its share of the destination's limits.
func newPacer(to *Destination, partitions int) pacer {
	var p pacer
	if to.MaxInFlight > 0 {
		p.maxInFlight = max(to.MaxInFlight/partitions, 1)
	}
	if share := to.Rate / float64(partitions); share > 0 {
		// A burst of 20 ms' worth spares a fast route a wake-up for each message.
		p.limiter = rate.NewLimiter(rate.Limit(share), max(int(share/50), 1))
	}
	return p
}

// allowance is how many more messages may go out now.
func (p *pacer) allowance(now time.Time, inFlight int) int {
	allowed := math.MaxInt
	if now.Before(p.resumeAt) {
		return 0
	}
	if p.limiter != nil {
		tokens := p.limiter.TokensAt(now)
		if allowed = int(tokens); allowed < 1 {
			wanted := max(float64(p.limiter.Burst())/2, 1) - tokens
			p.holdOff(now.Add(time.Duration(wanted/float64(p.limiter.Limit())*float64(time.Second)) + time.Microsecond))
		}
	}
	if p.maxInFlight > 0 {
		allowed = min(allowed, p.maxInFlight-inFlight)
	}
	return allowed
}

func (p *pacer) spend(now time.Time, count int) {
	if p.limiter != nil {
		p.limiter.ReserveN(now, count)
	}
}

func (p *pacer) holdOff(until time.Time) {
	if until.After(p.resumeAt) {
		p.resumeAt = until
	}
}
