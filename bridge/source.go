package bridge

import (
	"context"
	"errors"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// Source reads one queue in order.
//
// Its first delivery is the oldest message that is not yet acknowledged. That
// holds even if an earlier Source of the same [Reader] died without a word and
// the broker has not noticed: OpenSource then waits or fails until the broker
// has taken back what the dead one held. Otherwise newer messages would pass.
//
// One goroutine calls Receive, and another may call Ack and Flush. Close comes last, once.
type Source interface {
	// Receive waits for a delivery, then appends to batch those that are ready,
	// up to its capacity. An error other than ctx's means the source is broken,
	// which it notices within the endpoint's timeout even on a silent connection.
	Receive(ctx context.Context, batch []Delivery) ([]Delivery, error)

	// Ack acknowledges deliveries of this Source, each at most once and in any
	// order. It does not wait for the broker, and does not keep tags. A delivery
	// may wait for its ack for ever: the source keeps it alive.
	Ack(tags []Tag) error

	// Flush returns once the broker has the acks given so far, so that losing the
	// connection no longer brings those messages back. It waits no longer than the
	// endpoint's timeout. An error, even ctx's, means the source is broken.
	//
	// The broker's answer comes behind what it has already sent. To reach it, the
	// source may prefetch beyond WindowBytes, up to Window messages.
	Flush(ctx context.Context) error

	// Close flushes, as far as ctx allows, and disconnects. The broker redelivers
	// what was not acknowledged.
	Close(ctx context.Context) error

	Traits() SourceTraits
}

// Measurer is a source that can ask its broker what is left. Depth may be called
// at any time before Close, from any one goroutine.
type Measurer interface {
	// Depth is how many messages wait at the broker and have not been delivered
	// to this source, or [UnknownDepth]. Either way it takes a round trip, so that
	// a source which is quiet is known not to be cut off.
	Depth(ctx context.Context) (int64, error)
}

// UnknownDepth is the depth at a broker that does not tell.
const UnknownDepth = -1

// ErrStandby is wrapped by the error of an OpenSource that finds another reader at work.
var ErrStandby = errors.New("another reader has the source")

// ErrWorn is wrapped by the error of an OpenSource that does not attach, because a message is near
// the broker's limit on deliveries. See [SourceSpec.Resumed]. It is also wrapped by that of a source
// which breaks on a message each time, and so uses up its deliveries unseen.
var ErrWorn = errors.New("more deliveries could make the broker discard a message")

// ErrNoSelectors is why OpenSource fails for a spec with a Selector, on a broker that would ignore it.
var ErrNoSelectors = errors.New("the broker would ignore the selector and deliver every message; to select in the router, use drop_unless or when")

// ErrCannotRedeliver is why OpenSource fails for a source that could lose messages, unless the spec has MayLose.
var ErrCannotRedeliver = errors.New("the broker would not keep the topic's messages until they are acknowledged")

// Tag identifies a delivery to the Source that made it.
type Tag uint64

// Delivery is a message that the broker holds until it is acknowledged.
type Delivery struct {
	Tag     Tag
	Message *message.Message
	// Origin is an identity that the broker assigned, the same on every
	// redelivery and never reused. It is zero where the broker gives none.
	Origin Key
	// Unreadable, if set, says why the message could not be read whole. Message
	// then has only the headers, or is nil if those were unreadable too.
	Unreadable error
}

// SourceSpec says what to read.
type SourceSpec struct {
	// Address may be a topic with wildcards: between dots, * is one segment and a
	// final > is one or more, on every broker. A [message.TemporaryQueue] with no
	// name asks for a new one, to receive replies on.
	Address message.Address
	Reader  Reader
	// Subscription names a durable subscription to the topic, which gets what is
	// published from when it is first made, and is never removed by a Close.
	Subscription string
	// Shared lets several sources read the subscription at once, each getting some
	// of its messages. Otherwise it has one reader at a time, as a queue has.
	Shared bool
	// MayLose accepts a source that cannot deliver again what was not acknowledged,
	// or that misses what is published while it is away. Without it, OpenSource
	// fails with [ErrCannotRedeliver] and takes no message.
	MayLose bool
	// Peek says that nothing will be acknowledged. The source then disturbs the
	// queue and its other readers as little as the broker allows.
	Peek bool
	// Selector, if set, is a JMS selector for the broker to apply, which leaves
	// other messages on the queue. OpenSource fails where it would be ignored.
	Selector string

	// Window and WindowBytes bound what is delivered or prefetched but not yet
	// acknowledged. Bytes may overshoot by a bounded amount, and one message is
	// always let through.
	Window      int
	WindowBytes int
	// MaxMessageSize is the largest message that must be read. A source may
	// report a larger one as unreadable, and must not buffer one without bound.
	MaxMessageSize int
	// AllowEmptyBody accepts an empty body from a broker that also uses it for
	// bodies that it cannot convert.
	AllowEmptyBody bool

	// LostAt is when this reader's previous Source broke, or zero. It serves a
	// bridge that has no lock to take and must outwait the broker instead.
	LostAt time.Time
	// StandingBy says that the last attempt ended in [ErrStandby], and that another
	// will soon follow. The bridge then does not wait for a lock to come free.
	StandingBy bool
	// Resumed says that an operator has asked for this attempt, which then does not fail with [ErrWorn].
	Resumed bool
}

// Reader is who reads, for brokers that keep a place or a lock for each reader.
type Reader struct {
	// Name is the user's own name for the place. If set, it alone decides.
	Name  string
	Route string
	// Destinations identify where the route sends. Routes with none in common
	// are different readers, unless they have the same Owner and Route.
	Destinations []string
	// Owner identifies the host and config that the route comes from.
	Owner string
}

// SourceTraits are facts about an open source that change what the engine does.
type SourceTraits struct {
	// BrokerID is as in [SinkTraits].
	BrokerID string
	// ReplyAddress is the temporary queue that the spec asked for, as a message's
	// ReplyTo must give it so that any client of this broker can answer.
	ReplyAddress message.Address
	// HidesGroups says that a message may have a group that the broker does not show.
	HidesGroups bool
	// LimitsDeliveries says that the broker may discard a message that has been
	// delivered too often, so attaching again and again is not harmless.
	LimitsDeliveries bool
}
