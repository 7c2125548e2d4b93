package router

import (
	"cmp"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/selector"
)

// Defaults for the settings of a [Route] that are left zero.
const (
	DefaultTries          = 3
	DefaultWindow         = 4096
	DefaultMaxMessageSize = 64 << 20
	DefaultHeldRetry      = 30 * time.Second
	DefaultDrainTimeout   = 10 * time.Second
	DefaultReplyTimeout   = 10 * time.Minute
	DefaultDedupeWindow   = time.Hour
)

// windowBytes bounds the message bytes that one stage of a route keeps in memory.
// Partitions share it, but each gets at least leastWindowBytes.
const (
	windowBytes      = 64 << 20
	leastWindowBytes = 4 << 20
)

// Route says what to move where.
type Route struct {
	Name string
	From Origin
	// DropUnless, if set, drops the messages that it does not match, before the filters.
	DropUnless *selector.Selector
	Filters    []Filter
	To         []Destination
	// DeadLetter takes the messages that fail. If it is nil, they are held.
	DeadLetter *Place

	Guarantee Guarantee
	// Keeping says how messages are kept on their way. Its zero value is a direct route.
	Keeping Keeping

	// Tracer may be nil.
	Tracer Tracer

	Replies Replies
	// ReplyTimeout is how long after the last request or reply a requester's replies are still relayed.
	ReplyTimeout time.Duration

	Order Order
	// OrderBy is the property that names a message's unit.
	OrderBy string

	// Tries is how often a message that itself fails is attempted.
	Tries int
	// HeldRetry is the pause between rounds of trying held messages again.
	HeldRetry time.Duration
	// DrainTimeout is how long a route that is told to stop may go on finishing its work.
	DrainTimeout time.Duration
	// MaxMessageSize bounds a body, also once it is inflated.
	MaxMessageSize int
}

// Tracer records sends. It is safe for concurrent use.
type Tracer interface {
	// Sending is told of each attempt. It returns the message to send in place of
	// the entry's, and nil or a function to call with the result. It must not block.
	Sending(route, destination string, entry *Entry) (*message.Message, func(bridge.Result))
}

// Guarantee says how often a message may arrive.
type Guarantee uint8

const (
	// AtLeastOnce repeats a message rather than risk losing it.
	AtLeastOnce Guarantee = iota
	// AtMostOnce loses a message rather than risk repeating it.
	AtMostOnce
	// ExactlyOnce needs an [Assured] store, and sinks that can settle a doubtful send.
	ExactlyOnce
)

// Keeping is a route's use of a store.
type Keeping struct {
	// At most one of Store and Shared is set.
	Store  Store
	Shared SharedStore
	// Partitions is how many parts of a shared log the replicas divide among them. Zero means one.
	Partitions int
	// Reliability is [Direct] if there is no store, and only then.
	Reliability Reliability
	// NonPersistent, unless it is zero, is the level for messages that are not persistent.
	NonPersistent Reliability
	// MaxSize is the route's quota. Zero means the store's default.
	MaxSize int64
	// DedupeWindow is how much connected time [ExactlyOnce] remembers an identity for.
	DedupeWindow time.Duration
}

func (k Keeping) hasStore() bool { return k.Store != nil || k.Shared != nil }

func (k Keeping) levelOf(m *message.Message) Reliability {
	if m.NonPersistent && k.NonPersistent != Direct {
		return k.NonPersistent
	}
	return k.Reliability
}

// Place is an address on a broker.
type Place struct {
	Broker bridge.Broker
	// BrokerName is the same for the places on one broker, and differs for others.
	BrokerName string
	Address    message.Address
	// Timeout bounds connecting, and the wait for a confirm. Zero means [bridge.DefaultTimeout].
	Timeout time.Duration
}

func (p Place) timeout() time.Duration { return cmp.Or(p.Timeout, bridge.DefaultTimeout) }

// Origin is where a route reads.
type Origin struct {
	Place
	Reader bridge.Reader
	// Window is how many messages may be taken but not yet acknowledged.
	Window         int
	AllowEmptyBody bool
	// Selector is for the broker to apply.
	Selector string
	// Subscription, if set, makes a topic durable, and Shared lets other routers share out its messages.
	Subscription string
	Shared       bool
}

// Destination is one place that a route sends to.
type Destination struct {
	Place
	// Name identifies the destination within its route.
	Name string
	// When, if set, must match a message as the route's filters leave it.
	When *selector.Selector
	// Otherwise takes only the messages that match no destination's When.
	Otherwise bool
	// Filters run on the messages that the destination takes, and for it alone.
	Filters []Filter
	// AddressOf, if set, gives each message its own address on the broker. Address
	// is then a sample of them for a topic, and has no name for a queue.
	AddressOf func(*message.Message) (message.Address, error)
	// Options are set on each message when the route takes it, after the filters.
	Options bridge.Options
	// DelaysAll says that the options delay every message by the same time.
	DelaysAll bool
	// HasMembers says that the broker is several, of which some may be down.
	HasMembers bool
	// KeepsReplyTo is for a broker on which replies cannot be awaited in one place.
	KeepsReplyTo bool
	Compress     Compression
	// Decompress undoes a known content encoding before sending.
	Decompress bool
	// Tries, if not zero, replaces the route's for a message that this destination refuses.
	Tries int
	// Rate, if not zero, is the most sends in a second, and MaxInFlight the most that may await their confirms.
	// Each partition gets an equal share of both.
	Rate        float64
	MaxInFlight int
	// RetryDelay, if not zero, is the pause before a message is sent again, in place of a backoff.
	RetryDelay time.Duration
	// AtLeastOnce excuses this destination from a route's [ExactlyOnce].
	AtLeastOnce bool
	// MaxReliability, unless it is zero, fails a message that is kept at a stronger level.
	MaxReliability Reliability
}

func (r *Route) guaranteeTo(to *Destination) Guarantee {
	if to.AtLeastOnce && r.Guarantee == ExactlyOnce {
		return AtLeastOnce
	}
	return r.Guarantee
}

// Compression says which bodies to compress. Its zero value compresses none.
type Compression struct {
	// Algorithm is "zstd", "gzip" or "s2".
	Algorithm string
	// Above is the largest body that is left as it is.
	Above int
}

// Order says which messages must keep their order.
type Order uint8

const (
	// OrderByUnit keeps the order within each unit.
	OrderByUnit Order = iota
	// OrderTotal makes the whole route one unit.
	OrderTotal
	// OrderNone promises no order.
	OrderNone
)
