package bridge

import (
	"context"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// Sink sends to one address, pipelined, and tells its [Reporter] how each send ended.
//
// One goroutine calls Send. Close comes last, once, after Send has returned.
type Sink interface {
	// Send transmits the batch in order, without waiting for confirms, and does
	// not keep the slice. It may wait for the broker's flow control. ctx ends
	// only when the engine is giving the sink up.
	//
	// An error means that the sink is broken. Trouble with one message is
	// reported as its result instead.
	Send(ctx context.Context, batch []Envelope) error

	// Close disconnects at once. Nothing is reported after it returns.
	Close() error

	Traits() SinkTraits
}

// Recaller is a sink in which sends may queue for long before they begin.
type Recaller interface {
	// Recall reports as [Skipped] each send that has not begun, so that a route
	// which is stopping need wait only for the others. The goroutine that calls
	// Send calls it, and sends no more.
	Recall()
}

// SinkSpec says where to send.
type SinkSpec struct {
	// Address may be a topic, for which having no subscribers is no failure, or a
	// temporary address that a message from this broker gave as its ReplyTo.
	Address message.Address
	// Sender, if set, asks for a [Settler]. It is the same whenever this store's
	// route sends to this destination, and differs for every other.
	Sender Key
	// Unordered says that messages with no unit may pass each other.
	Unordered bool
	// MayRepeat says that the caller sends again whatever is put off. The sink may then
	// put off a message that has arrived, if the broker would drop a prompt second copy.
	MayRepeat bool
}

// SinkTraits are facts about an open sink that change what the engine does.
type SinkTraits struct {
	// BrokerID is set for a topic, where it can be had. It is the same for every
	// attachment to this broker, by any router, protocol or URL, at least until the
	// broker restarts. No other broker has it, not even one made from the same image:
	// loops are told by it, and a false match would drop messages.
	BrokerID string
	// Delays says that the broker keeps a message back until its DeliveryTime, and
	// that messages whose times are in order stay in order.
	Delays bool
	// Unhurried says that a send may rightly have no result for a long time, as
	// when it waits for an application to pull it.
	Unhurried bool
	// OrderedBatch, if not zero, is the size up to which a batch is accepted as
	// a prefix: no message of it is accepted unless all before it are. The
	// engine then sends no larger batch, and may put a run of one unit in it.
	OrderedBatch int
	// TakesRuns says that the sink heeds [Envelope.Follows].
	TakesRuns bool
}

// Envelope is one send.
type Envelope struct {
	// Ref comes back in the send's [Result].
	Ref     uint64
	Message *message.Message
	// Key is the same whenever this message is sent here again, and differs for
	// every other. A sink gives it to a broker that detects duplicates, unless
	// it is zero. It never replaces the message's ID.
	Key Key
	// Address is where this message goes, for a sink from [ByAddress]. Others ignore it.
	Address message.Address
	// Unit is the message's unit or empty, for a sink that spreads its sends over several ways.
	Unit string
	// Follows says that this message must not be taken unless the one before it in the
	// batch is. They form a run: at most [MaxRun] messages, each with a Key.
	Follows bool
}

// MaxRun bounds a run.
const MaxRun = 512

// Reporter hears from a sink. Its methods do not block, and may be called from
// any goroutine, also during Send.
type Reporter interface {
	// Report gives the result of a send, at most once.
	Report(Result)
	// Broken says that the sink is of no more use. Every send that has no result
	// by the time Close returns counts as [Unknown].
	Broken(error)
}

// Result is how one send ended.
type Result struct {
	Ref     uint64
	Outcome Outcome
	// Reason explains any outcome but Accepted and Skipped.
	Reason error
	// RetryAfter, with TryLater, is how long the broker asks to be sent nothing.
	RetryAfter time.Duration
	// Suspect, with TryLater, says that the fault may be this message's. The engine
	// takes it for a refusal if other messages are accepted meanwhile.
	Suspect bool
}

// Outcome is the broker's answer to a send.
type Outcome uint8

const (
	// Unknown means that the message may or may not have arrived.
	Unknown Outcome = iota
	// Accepted means that the broker has confirmed the message.
	Accepted
	// TryLater means that the broker did not take the message, through no fault
	// of the message: the queue is full, say, or missing.
	TryLater
	// Refused means that the broker will never take this message.
	Refused
	// Skipped means that the message was not taken only because another in its
	// ordered batch or run was not, or because it was recalled.
	Skipped
)

func (o Outcome) String() string {
	return [...]string{"unknown", "accepted", "try later", "refused", "skipped"}[o]
}
