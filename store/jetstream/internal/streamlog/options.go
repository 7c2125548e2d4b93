package streamlog

import (
	"errors"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/router"
)

const (
	// Format is the version of the stored format.
	Format = 1
	// DefaultMaxSize is a route's quota where its spec gives none.
	DefaultMaxSize = 1 << 30
	// MaxPartitions keeps a block for every partition within one atomic batch.
	MaxPartitions = 256

	defaultTimeout = 10 * time.Second
)

var (
	// ErrFenced is the fault of a log whose partition a later holder has opened.
	ErrFenced = errors.New("another replica has taken the partition over")
	// ErrLost is the fault of a log whose [Hold.Lost] is closed.
	ErrLost = errors.New("the partition's lease is lost")
	// ErrDamaged means that the stream lacks a record, or has one that no router wrote.
	ErrDamaged = errors.New("the store is damaged")
	// ErrGone means that the route has no stream, or another than the one that was opened.
	ErrGone = errors.New("the store's stream does not exist, or was deleted")

	errClosed = errors.New("the log is closed")
)

// Options say where a route's log is.
type Options struct {
	JetStream jetstream.JetStream
	// Store is the store's name, which is part of its streams' names.
	Store string
	// Replicas is how many copies a new stream has. Zero means one.
	Replicas int
	Spec     router.LogSpec
	// Timeout bounds each request, and the wait in Close. Zero means 10 s.
	Timeout time.Duration
	Logger  *slog.Logger
}

// Layout is what every replica of a route obeys.
type Layout struct {
	// ID is drawn at random when the route's stream is made.
	ID         bridge.Key
	Partitions int
}

// Hold is a replica's right to a partition.
type Hold struct {
	Partition int
	// Wanted is the partition count that every replica's config asks for, or zero
	// if they differ. It may be nil. It is called with the log's lock held, so it
	// must be cheap, and must not wait for anyone who is calling the log, Layout aside.
	Wanted func() int
	// Lost breaks the log when it is closed, and so ends every wait.
	Lost <-chan struct{}
}
