package router

import (
	"context"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// SharedStore is a store that the replicas of a route use together. A route's
// log is divided into partitions, and each is leased to one replica at a time.
type SharedStore interface {
	// Join makes this router a replica of a route. It does not wait for the store:
	// any trouble in reaching it shows in the [Roster].
	// It starts with these pauses, unless other replicas have theirs.
	Join(spec LogSpec, pauses Pauses) Replica
}

// Replica is one router's membership of a route. It is safe for concurrent use.
type Replica interface {
	// Await returns the next lease that falls to this replica, which has to release
	// it. It fails only when ctx ends. Leases are sought only during a call.
	Await(ctx context.Context) (Lease, error)
	// Roster is the last that was seen. It does not wait.
	Roster() Roster
	// SetPauses replaces the pauses of every replica. They last while any is running.
	SetPauses(Pauses)
	// Pauses returns the latest, which are known by the time a lease is, and a channel that is closed when they change.
	Pauses() (latest Pauses, changed <-chan struct{})
	// Leave comes last, after every lease has been released.
	Leave()
}

// Lease is the right to send one partition. Partition zero also reads the source.
//
// A lease only decides who works. Safety rests on the log, which refuses every
// write of a holder once a later one has opened it.
type Lease interface {
	Partition() int
	// OpenLog fences out every earlier holder, and returns the partition as they left
	// it. It is called once. The log's queues and notes are the partition's own.
	// Partition zero's Append deals the entries out to all partitions. Any other's
	// hands them to it, which is slow and seldom needed. Age is for partition zero
	// alone. Once the lease is lost, whatever waits in the log fails.
	OpenLog(ctx context.Context) (StoredLog, error)
	// ID is the same for every holder of the partition, and differs for every other
	// partition and store. It is known once the log is open.
	ID() bridge.Key
	// Partitions is how many the open log has now, which changes only while all are empty. It is cheap.
	Partitions() int

	// Recalled is closed when the partition should be handed over in good order.
	Recalled() <-chan struct{}
	// Lost is closed when the lease has run out, or another replica has it.
	Lost() <-chan struct{}
	// IsValid reads the clock, so a process that was frozen knows at once. It is cheap.
	IsValid() bool
	// Abandon loses the lease at once, to end every wait in the log.
	Abandon()
	// Release comes last, once, after the log is closed.
	Release()
}
