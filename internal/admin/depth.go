package admin

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

const (
	// depthInterval is the least time between two questions about one source.
	depthInterval = 5 * time.Second
	// depthPatience is how long a request waits for brokers before it takes their last answers.
	depthPatience = 500 * time.Millisecond
	depthTimeout  = 10 * time.Second
	// depthLife is how long an answer may stand in for a newer one.
	depthLife = 2 * time.Minute
)

// measurable is the part of a pipeline that depths need.
type measurable interface {
	Name() string
	SourceDepth(context.Context) (int64, error)
}

// sourceDepths remembers what brokers said of their queues. A broker is asked
// only when somebody wants to know, and a route has one question out at most.
type sourceDepths struct {
	ctx    context.Context
	cancel context.CancelFunc
	asking sync.WaitGroup

	mu      sync.Mutex
	byRoute map[string]*depthReading
}

type depthReading struct {
	depth      int64
	answeredAt time.Time
	// answered is nil unless a question is out, and is closed by its answer.
	answered chan struct{}
}

func newSourceDepths() *sourceDepths {
	ctx, cancel := context.WithCancel(context.Background())
	return &sourceDepths{ctx: ctx, cancel: cancel, byRoute: map[string]*depthReading{}}
}

// readDepths gives the depths that are known, by route.
func readDepths[Source measurable](s *sourceDepths, sources []Source) map[string]int64 {
	patience, cancel := context.WithTimeout(s.ctx, depthPatience)
	defer cancel()
	var awaited []chan struct{}
	s.mu.Lock()
	maps.DeleteFunc(s.byRoute, func(_ string, r *depthReading) bool { return r.answered == nil && time.Since(r.answeredAt) > depthLife })
	for _, source := range sources {
		if answered := s.askIfDue(source); answered != nil {
			awaited = append(awaited, answered)
		}
	}
	s.mu.Unlock()

	for _, answered := range awaited {
		select {
		case <-answered:
		case <-patience.Done():
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	depths := map[string]int64{}
	for _, source := range sources {
		if reading := s.byRoute[source.Name()]; reading != nil && reading.depth != bridge.UnknownDepth {
			depths[source.Name()] = reading.depth
		}
	}
	return depths
}

// askIfDue needs the lock. It returns nil if it asks nothing.
func (s *sourceDepths) askIfDue(source measurable) chan struct{} {
	reading := s.byRoute[source.Name()]
	if reading == nil {
		reading = &depthReading{depth: bridge.UnknownDepth}
		s.byRoute[source.Name()] = reading
	}
	if reading.answered != nil || time.Since(reading.answeredAt) < depthInterval || s.ctx.Err() != nil {
		return nil
	}
	reading.answered = make(chan struct{})
	s.asking.Go(func() {
		ctx, cancel := context.WithTimeout(s.ctx, depthTimeout)
		defer cancel()
		depth, err := source.SourceDepth(ctx)
		if err != nil {
			depth = bridge.UnknownDepth
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		close(reading.answered)
		*reading = depthReading{depth: depth, answeredAt: time.Now()}
	})
	return reading.answered
}

func (s *sourceDepths) close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.asking.Wait()
}
