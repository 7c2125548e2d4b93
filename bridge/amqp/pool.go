package amqp

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/Azure/go-amqp"
)

// Sinks share one pool of connections, and sources another. Each has a session to itself:
// credit is by link, so a full queue stops one sink, and the errors that a user can
// cause end only its session.
//
// A connection is in the pool only while it has a user, and closes with its last one.

const (
	// unshared is how many sinks, and how many sources, get a connection before any
	// is shared, so that a few busy ones do not queue for one socket.
	unshared = 3
	// usersPerConnection stays under RabbitMQ's default limit of 64 sessions, with
	// room for those that are still ending.
	usersPerConnection = 56
)

type pool struct {
	// spreadOver is how many connections are opened before any gets a second user.
	spreadOver int
	// turn lets one user choose or dial at a time, so that a crowd does not dial at once.
	turn        turn
	mu          sync.Mutex
	connections []*sharedConnection
}

type sharedConnection struct {
	*connection
	pool *pool
	// users and retired are guarded by the pool's mutex.
	users   int
	retired bool
	// excess is the sum of its sources' excess.
	excess atomic.Int64
}

// joinConnection finds a connection for one more user, which must vacate it.
func (b *broker) joinConnection(ctx context.Context, pool *pool) (*sharedConnection, error) {
	if err := pool.turn.take(ctx); err != nil {
		return nil, err
	}
	defer pool.turn.leave()
	if c := pool.join(); c != nil {
		return c, nil
	}
	conn, err := b.connect(ctx, "")
	if err != nil {
		return nil, err
	}
	c := &sharedConnection{connection: conn, pool: pool, users: 1}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.connections = append(pool.connections, c)
	return c, nil
}

// join takes a place on the least used connection, if one has room and there are enough.
func (p *pool) join() (least *sharedConnection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.prune(); len(p.connections) < p.spreadOver {
		return nil
	}
	for _, c := range p.connections {
		if c.users < c.places() && (least == nil || c.users < least.users) {
			least = c
		}
	}
	if least != nil {
		least.users++
	}
	return least
}

// leave ends a sink's session, if it has one, and gives up its place.
func (c *sharedConnection) leave(session *amqp.Session) {
	if session != nil {
		ctx, cancel := context.WithTimeout(context.Background(), goodbyeTime)
		defer cancel()
		// A connection that does not answer keeps its sinks, but gets no more.
		if session.Close(ctx) != nil && ctx.Err() != nil {
			c.retire()
		}
	}
	c.vacate()
}

func (c *sharedConnection) retire() {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.retired = true
}

// vacate gives up a place.
func (c *sharedConnection) vacate() {
	c.pool.mu.Lock()
	c.users--
	last := c.users == 0
	c.retired = c.retired || last
	c.pool.prune()
	c.pool.mu.Unlock()
	if last {
		c.close()
	}
}

func (p *pool) prune() {
	p.connections = slices.DeleteFunc(p.connections, func(c *sharedConnection) bool { return c.retired || c.hasEnded() })
}

// places is how many users fit.
func (c *connection) places() int {
	if c.rabbit {
		return min(usersPerConnection, c.maxSessions)
	}
	return min(usersPerConnection, c.maxSessions/2) // a flush takes a second session
}
