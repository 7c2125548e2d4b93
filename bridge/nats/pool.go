package nats

import (
	"context"
	"sync"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	// ownLinks is how many attachments of a pool have a socket to themselves.
	ownLinks = 2
	// sharedPullBytes is the most that a pull asks for on a shared link.
	sharedPullBytes = 512 << 10
	// linkBudget is what all readers of a link may have on its way. By default, a
	// server drops a client that is 64 MiB behind.
	linkBudget = 48 << 20
)

func sinksPerLink(*link) int { return 512 }

// readersPerLink allows each its two pulls, or one message of the largest size.
func readersPerLink(l *link) int {
	return linkBudget / max(2*sharedPullBytes, int(l.core.MaxPayload()))
}

// pool gives out connections of one role. A link is closed with its last connection.
type pool struct {
	endpoint bridge.Endpoint
	capacity func(*link) int
	// dialing is held while a shared link is chosen, so that a crowd makes one and not many.
	dialing chan struct{}

	mu     sync.Mutex
	owners int
	links  map[*link]seats
}

type seats struct{ taken, all int }

func newPool(endpoint bridge.Endpoint, capacity func(*link) int) *pool {
	return &pool{endpoint: endpoint, capacity: capacity, dialing: make(chan struct{}, 1), links: map[*link]seats{}}
}

// connectAlone gives a link that does not count towards the pool's.
func (p *pool) connectAlone(ctx context.Context, address message.Address) (*connection, error) {
	l, err := dial(ctx, p.endpoint, false)
	if err != nil {
		return nil, err
	}
	return l.join(address, l.hangUp), nil
}

func (p *pool) connect(ctx context.Context, address message.Address) (*connection, error) {
	if !p.addOwners(1) {
		return p.connectShared(ctx, address)
	}
	l, err := dial(ctx, p.endpoint, false)
	if err != nil {
		p.addOwners(-1)
		return nil, err
	}
	return l.join(address, func() { l.hangUp(); p.addOwners(-1) }), nil
}

func (p *pool) addOwners(count int) (allowed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if allowed = p.owners+count <= ownLinks; allowed {
		p.owners += count
	}
	return allowed
}

func (p *pool) connectShared(ctx context.Context, address message.Address) (_ *connection, err error) {
	select {
	case p.dialing <- struct{}{}:
		defer func() { <-p.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	l := p.takeSeat()
	if l == nil {
		if l, err = dial(ctx, p.endpoint, true); err != nil {
			return nil, err
		}
		first := seats{taken: 1, all: p.capacity(l)}
		p.mu.Lock()
		p.links[l] = first
		p.mu.Unlock()
	}
	return l.join(address, func() {
		if p.leaveSeat(l) {
			l.hangUp()
		}
	}), nil
}

func (p *pool) takeSeat() *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l, s := range p.links {
		if s.taken < s.all && l.life.Err() == nil {
			p.links[l] = seats{s.taken + 1, s.all}
			return l
		}
	}
	return nil
}

func (p *pool) leaveSeat(l *link) (wasLast bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.links[l]
	if s.taken == 1 {
		delete(p.links, l)
		return true
	}
	p.links[l] = seats{s.taken - 1, s.all}
	return false
}
