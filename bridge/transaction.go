package bridge

import (
	"context"
	"errors"
)

// ErrNoTransactions is why OpenTransactor fails on a broker that cannot do what the spec asks.
var ErrNoTransactions = errors.New("the broker has no such transactions")

// Transactional is a [Broker] that may have transactions.
type Transactional interface {
	// OpenTransactor opens a connection for transactions. With a source, they can receive too.
	OpenTransactor(ctx context.Context, source *SourceSpec) (Transactor, error)
}

// Transactor commits transactions, one at a time. One goroutine uses it.
type Transactor interface {
	// Receive is as in [Source]. It fails if there is no source.
	Receive(ctx context.Context, batch []Delivery) ([]Delivery, error)

	// Commit sends each envelope to its Address and acknowledges the deliveries,
	// all of it or none. The outcome is [Accepted], with no error; [Unknown]; or
	// [Refused] or [TryLater], which mean that none of it happened. After any but
	// the first, the transactor may be broken.
	Commit(ctx context.Context, sends []Envelope, acks []Tag) (Outcome, error)

	// Close disconnects. The broker redelivers what was not committed.
	Close() error
}
