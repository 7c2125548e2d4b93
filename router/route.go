package router

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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
	DefaultDedupeWindow   = time.Hour
)

// windowBytes bounds the message bytes that one stage of a route keeps in memory.
const windowBytes = 64 << 20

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
	Store Store
	// Reliability is [Direct] if there is no store, and only then.
	Reliability Reliability
	// NonPersistent, unless it is zero, is the level for messages that are not persistent.
	NonPersistent Reliability
	// MaxSize is the route's quota. Zero means the store's default.
	MaxSize int64
	// DedupeWindow is how much connected time [ExactlyOnce] remembers an identity for.
	DedupeWindow time.Duration
}

func (k Keeping) levelOf(m *message.Message) Reliability {
	if m.NonPersistent && k.NonPersistent != Direct {
		return k.NonPersistent
	}
	return k.Reliability
}

// Place is an address on a broker.
type Place struct {
	Broker  bridge.Broker
	Address message.Address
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
	Filters  []Filter
	Compress Compression
	// Decompress undoes a known content encoding before sending.
	Decompress bool
	// Tries, if not zero, replaces the route's for a message that this destination refuses.
	Tries int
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

func (r Route) withDefaults() Route {
	r.Tries = cmp.Or(r.Tries, DefaultTries)
	r.HeldRetry = cmp.Or(r.HeldRetry, DefaultHeldRetry)
	r.DrainTimeout = cmp.Or(r.DrainTimeout, DefaultDrainTimeout)
	r.MaxMessageSize = cmp.Or(r.MaxMessageSize, DefaultMaxMessageSize)
	r.From.Window = cmp.Or(r.From.Window, DefaultWindow)
	r.From.Reader.Route = cmp.Or(r.From.Reader.Route, r.Name)
	r.Keeping.DedupeWindow = cmp.Or(r.Keeping.DedupeWindow, DefaultDedupeWindow)
	r.To = slices.Clone(r.To)
	for i := range r.To {
		r.To[i].Tries = cmp.Or(r.To[i].Tries, r.Tries)
	}
	return r
}

func (r *Route) validate() error {
	switch {
	case r.Name == "":
		return errors.New("it has no name")
	case r.From.Broker == nil:
		return errors.New("it has no source")
	case len(r.To) == 0:
		return errors.New("it has no destination")
	case r.DeadLetter != nil && r.DeadLetter.Broker == nil:
		return errors.New("its dead-letter place has no broker")
	case (r.Keeping.Store == nil) != (r.Keeping.Reliability == Direct):
		return errors.New("it must have both a store and a level other than direct, or neither")
	case r.Keeping.Store == nil && r.Keeping.NonPersistent != Direct:
		return errors.New("a level for non-persistent messages needs a store")
	case r.Guarantee == ExactlyOnce && (r.Keeping.Reliability != Assured || r.Keeping.NonPersistent > Assured):
		return errors.New("exactly-once needs an assured store")
	}
	named := map[string]bool{}
	for _, to := range r.To {
		if to.Name == "" || to.Broker == nil || named[to.Name] {
			return fmt.Errorf("destination %q needs a broker and a name of its own", to.Name)
		}
		named[to.Name] = true
		if err := to.Compress.validate(); err != nil {
			return fmt.Errorf("destination %q: %w", to.Name, err)
		}
	}
	return nil
}
