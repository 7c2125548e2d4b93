package amqp

import (
	"context"
	"slices"
	"sync"

	"github.com/Azure/go-amqp"
)

// Sinks share connections, and each has a session to itself: credit is by link, so a
// full queue stops one sink, and the errors that a sink can cause end only its session.
//
// A connection is in the pool only while it has a sink, and closes with its last one.

const (
	// spreadOver is how many connections are opened before any is shared, so that
	// a few busy sinks do not queue for one socket.
	spreadOver = 3
	// sinksPerConnection stays under RabbitMQ's default limit of 64 sessions, with
	// room for those that are still ending.
	sinksPerConnection = 56
)

type sinkPool struct {
	// turn lets one sink choose or dial at a time, so that a crowd does not dial at once.
	turn        turn
	mu          sync.Mutex
	connections []*sharedConnection
}

type sharedConnection struct {
	*connection
	pool *sinkPool
	// sinks is guarded by the pool's mutex.
	sinks int
}

// joinConnection finds a connection for one more sink, which must leave it.
func (b *broker) joinConnection(ctx context.Context) (*sharedConnection, error) {
	pool := &b.sinks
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
	c := &sharedConnection{connection: conn, pool: pool, sinks: 1}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	pool.connections = append(pool.connections, c)
	return c, nil
}

// join takes a place on the least used connection, if one has room and there are enough.
func (p *sinkPool) join() (least *sharedConnection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.connections = slices.DeleteFunc(p.connections, (*sharedConnection).hasEnded); len(p.connections) < spreadOver {
		return nil
	}
	for _, c := range p.connections {
		if c.sinks < min(sinksPerConnection, c.maxSessions) && (least == nil || c.sinks < least.sinks) {
			least = c
		}
	}
	if least != nil {
		least.sinks++
	}
	return least
}

// leave ends a sink's session, if it has one, and gives up its place.
func (c *sharedConnection) leave(session *amqp.Session) {
	var unanswered bool
	if session != nil {
		ctx, cancel := context.WithTimeout(context.Background(), goodbyeTime)
		defer cancel()
		unanswered = session.Close(ctx) != nil && ctx.Err() != nil
	}
	c.pool.mu.Lock()
	c.sinks--
	last := c.sinks == 0
	// A connection that does not answer keeps its sinks, but gets no more.
	if last || unanswered {
		c.pool.connections = slices.DeleteFunc(c.pool.connections, func(other *sharedConnection) bool { return other == c })
	}
	c.pool.mu.Unlock()
	if last {
		c.close()
	}
}
