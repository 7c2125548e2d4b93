package stomp

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// In STOMP one refusal ends a connection, and one full queue blocks it. So sinks never
// use a connection at the same time. They take turns:
//
//   - A sink borrows a connection to send, and gives it back when nothing is in flight.
//   - While others wait, it stops after each batch until that is so.
//   - One that has waited too long dials, so a blocked sink holds up no other for long.
//     Its connection then joins the pool, unless that is full.
type pool struct {
	dial func(context.Context) (*conn, error)
	// free has the idle connections, and nil for each that may be dialled.
	free    chan *conn
	waiting atomic.Int32
	// outage is why an idle connection last ended, which can be no sink's doing.
	outage atomic.Pointer[error]

	mu sync.Mutex
	// owners are sinks with a connection of their own, and borrowers the rest.
	owners, borrowers int
}

const (
	maxOwners    = 3
	poolSize     = 5
	poolPatience = time.Second
)

func newPool(dial func(context.Context) (*conn, error)) *pool {
	p := &pool{dial: dial, free: make(chan *conn, poolSize)}
	for range poolSize {
		p.free <- nil
	}
	return p
}

// join counts a new sink, and says whether it is to borrow.
func (p *pool) join() (borrows bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.owners < maxOwners {
		p.owners++
		return false
	}
	p.borrowers++
	return true
}

// leave undoes join. The last borrower closes the connections.
func (p *pool) leave(borrowed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !borrowed {
		p.owners--
		return
	}
	if p.borrowers--; p.borrowers > 0 {
		return
	}
	for range len(p.free) {
		if c := <-p.free; c != nil {
			c.close()
		}
	}
	for range poolSize {
		p.free <- nil
	}
}

// borrow must be followed by giveBack, unless it fails.
func (p *pool) borrow(ctx context.Context) (*conn, error) {
	c, err := p.awaitTurn(ctx)
	if err != nil {
		return nil, err
	}
	if c != nil && c.broken() == nil {
		c.idleIn.Store(nil)
		return c, nil
	}
	if c != nil {
		c.close()
	}
	if c, err = p.dial(ctx); err != nil {
		p.giveBack(nil)
	}
	return c, err
}

func (p *pool) awaitTurn(ctx context.Context) (*conn, error) {
	select {
	case c := <-p.free:
		return c, nil
	default:
	}
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	select {
	case c := <-p.free:
		return c, nil
	case <-time.After(poolPatience):
		return nil, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// giveBack takes a connection that has nothing in flight, or has been closed.
func (p *pool) giveBack(c *conn) {
	if c != nil {
		c.setReceiver(nil)
		c.idleIn.Store(p)
	}
	select {
	case p.free <- c:
	default:
		if c != nil {
			c.close()
		}
	}
}

// borrow gets the sink a connection, if it has none.
func (s *sink) borrow(ctx context.Context) error {
	if s.conn != nil {
		return nil
	}
	c, err := s.broker.pool.borrow(ctx)
	if err != nil {
		return err
	}
	if outage := s.broker.pool.outage.Load(); outage != s.outage {
		s.broker.pool.giveBack(c)
		return *outage
	}
	s.conn, s.open.id, s.askedAfter = c, c.begun, 0
	c.setReceiver(s.confirm)
	// The broker may have restarted while the sink had no connection to tell it so.
	id, err := s.broker.identify(ctx, c, s.address)
	if err == nil && (c.dialect != s.encoder.dialect || id != s.brokerID) {
		err = errRestarted
	}
	return err
}

// takeTurns gives a borrowed connection back if it is idle, and makes it so if another sink waits.
func (s *sink) takeTurns(ctx context.Context) error {
	if !s.borrows || s.conn == nil {
		return nil
	}
	if s.broker.pool.waiting.Load() > 0 {
		if err := s.commit(ctx); err != nil {
			return err
		}
		if err := s.drain(ctx); err != nil {
			return err
		}
	}
	if len(s.open.refs) == 0 && s.inFlight() == 0 {
		s.conn.begun = s.open.id
		s.broker.pool.giveBack(s.conn)
		s.conn = nil
	}
	return nil
}
