package bridge

import (
	"context"
	"errors"
	"time"
)

// ErrCannotSettle is why OpenSink fails for a spec with a Sender, on a broker
// that has no way to tell whether a send arrived.
var ErrCannotSettle = errors.New("the broker cannot tell whether a send arrived")

// Settler is a sink that can find out what became of sends whose outcome was
// never learnt, even those of an earlier process. A sink is one if its spec
// has a Sender.
//
// The engine sends to it in rounds. It calls Mark, syncs the mark and the keys
// of one batch to its store, sends that batch, and waits for every result. On a
// new sink it calls Settle before anything else, if any key has had no result.
type Settler interface {
	Sink

	// Mark begins a round, and returns what Settle will need to know about it.
	// No send is in flight. It does not wait for the broker.
	Mark() []byte

	// Settle returns a verdict for each key of the doubt. The answer is final:
	// a send that it calls absent cannot turn up later as a second copy, as from
	// a connection that the broker still thinks is alive. An error means that the
	// sink is broken. ctx has no deadline, so each wait needs its own.
	//
	// The doubt is of the last round, unless its verdict was [Covered]. Some of
	// its keys may never have been sent.
	Settle(ctx context.Context, doubt Doubt) ([]Verdict, error)
}

// Doubt is the sends of one round that have had no result.
type Doubt struct {
	Mark []byte
	// SentAt is just before the first of them could have been sent.
	SentAt time.Time
	Keys   []Key
}

// Verdict is what became of a doubtful send.
type Verdict uint8

const (
	// Unsettled means that there is no telling. An operator must decide.
	Unsettled Verdict = iota
	// Arrived means that the broker took the message.
	Arrived
	// Absent means that it did not.
	Absent
	// Covered means that there is no telling, but that the broker would drop a
	// second copy if it were sent now.
	Covered
)

func (v Verdict) String() string { return [...]string{"unsettled", "arrived", "absent", "covered"}[v] }
