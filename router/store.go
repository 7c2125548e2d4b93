package router

import (
	"context"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// Store keeps routes' messages between taking and forwarding them.
type Store interface {
	// OpenLog returns a route's log with all that it held when it was last open.
	// A destination that is new to the log gets only what is appended from now on.
	OpenLog(spec LogSpec) (StoredLog, error)
	// ID is drawn at random when the store is made.
	ID() bridge.Key
}

// LogSpec describes a route to its store.
type LogSpec struct {
	Route        string
	Destinations []string
	// MaxSize is the log's quota in bytes as stored, its lots included. Zero means the store's default.
	MaxSize int64
	// DedupeWindow is how long an identity is remembered, on the clock that [StoredLog.Age] moves.
	DedupeWindow time.Duration

	// Partitions is how many a [SharedStore] should divide the log into. Zero means one.
	// A unit's entries share a partition. So do those with no unit, unless Unordered.
	Partitions int
	Unordered  bool
}

// StoredLog is a log that outlives the process.
//
// Its Append leaves out an entry whose Identity it remembers, from this call or
// an earlier one, and records every other Identity in the same commit as its
// entry. It calls done only once the entries, and those of which it left out
// duplicates, are as safe as their Reliability says. An [Assured] entry cannot
// be read before that.
//
// Everything else is written in the order of the calls. A crash loses only a
// suffix of that order, and nothing from before a [Change] with Sync.
type StoredLog interface {
	Log

	// Age moves the clock by which identities are forgotten.
	Age(connected time.Duration)
	// Claim remembers an identity for the entry with that Seq, unless it is
	// remembered for another. It returns the Seq of the entry that has it.
	// It may wait for a write, but fails rather than wait for ever. ctx ends a wait for another replica.
	Claim(ctx context.Context, identity bridge.Key, seq uint64) (owner uint64, err error)

	Usage() StoreUsage

	// Close writes what is only in memory, syncs, and calls every pending done.
	// Nothing else may be under way. The route's log may then be opened again.
	Close() error
}

// StoreUsage is the state of a route's log.
type StoreUsage struct {
	Bytes    int64 `json:"bytes"`
	MaxBytes int64 `json:"max_bytes"`
	// Full says why Append waits, and is empty when it does not.
	Full string `json:"full,omitempty"`
	// Duplicates counts the entries left out for their identity, and Discarded the
	// [BestEffort] ones left out for lack of room, since the log was opened.
	Duplicates int64 `json:"duplicates"`
	Discarded  int64 `json:"discarded"`
	// Stranded counts the entries for each destination that the [LogSpec] does not name.
	// A [SharedStore] keeps them, since a replica with another config may have appended them.
	Stranded map[string]int `json:"stranded,omitempty"`
}

// Reliability is how a message is kept between taking and forwarding it. A
// larger value is weaker. The numbers are part of the store's format.
type Reliability uint8

const (
	// Direct keeps the message at its source until it is confirmed.
	Direct Reliability = iota
	// Assured syncs it to disk before the source is acknowledged.
	Assured
	// Reliable hands it to the operating system first, and syncs within 100 ms.
	Reliable
	// Express keeps it in memory, and writes it when the memory is full or the log closes.
	Express
	// BestEffort keeps it in memory, discards it when that is full, and writes it when the log closes.
	BestEffort
)

var reliabilityNames = []string{"direct", "assured", "reliable", "express", "best_effort"}

func (r Reliability) String() string { return reliabilityNames[r] }

// ParseReliability is the inverse of [Reliability.String].
func ParseReliability(name string) (Reliability, bool) {
	index := slices.Index(reliabilityNames, name)
	return Reliability(max(index, 0)), index >= 0
}
