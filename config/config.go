// Package config turns HCL files into checked values.
//
// It reports every problem at once, each with its place in the source, and
// never shows a password. A setting that the files leave out is zero here: the
// defaults belong to the packages that use them.
package config

import (
	"net/url"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/selector"
)

// Config is everything that a config file or folder says.
type Config struct {
	// Path is the absolute path of the file or folder.
	Path string
	// Dir is the folder that its paths are relative to.
	Dir     string
	Brokers []*Broker
	Routes  []*Route
	Tests   []*Test
	// Store is nil if the routes are direct.
	Store *Store
	Admin Admin
	// Tracing is nil if no spans are exported.
	Tracing *Tracing
	// Files are all that was read to make the config, and its folder if it is one.
	Files []string

	// Site, if set, has been put in front of each subscription's name.
	Site           string
	MaxMessageSize int
	DrainTimeout   time.Duration

	sources sources
}

// Store is the store block.
type Store struct {
	Range   hcl.Range
	MaxSize int64

	// Dir and MinFree are for a local store.
	Dir     string
	MinFree int64

	// Broker is set for a store that replicas share, and so are Name and Digest.
	Broker   *Broker
	Name     string
	Replicas int
	Lease    time.Duration
	// Digest changes whenever anything does that the connection to the store depends on.
	Digest Digest
}

// Admin is the admin block.
type Admin struct {
	// Listen is a host and port.
	Listen string
	Token  string
}

// Tracing is the tracing block.
type Tracing struct {
	// Endpoint is the URL of an OTLP collector's HTTP receiver.
	Endpoint string
	Headers  map[string]string
	Digest   Digest
}

// Protocol is what a broker speaks.
type Protocol string

const (
	AMQP  Protocol = "amqp"
	STOMP Protocol = "stomp"
	NATS  Protocol = "nats"
	HTTP  Protocol = "http"
)

// Broker is a broker to connect to, or one that the router serves.
type Broker struct {
	Name  string
	Range hcl.Range

	Protocol Protocol
	// URL has a lower-case scheme and no user information.
	URL *url.URL
	// Fallbacks are further URLs of the same logical broker.
	Fallbacks []*url.URL
	// Listen says that the router serves URL itself, and keeps its data in Dir.
	Listen bool
	Dir    string

	Username string
	Password string
	TLS      *TLS
	// Credentials is the path of a NATS .creds file.
	Credentials     string
	Timeout         time.Duration
	DuplicateWindow time.Duration
	Create          bool
	Streams         []Stream

	// Token is what an HTTP listener demands. The rest are for a webhook.
	Token                      string
	Headers                    map[string]string
	AcceptStatus, RefuseStatus []int

	// Digest changes whenever anything about the broker does, its secrets too.
	Digest Digest
}

// Stream says how to create a JetStream stream.
type Stream struct {
	Name      string
	Subjects  []string
	Replicas  int
	Retention string
}

// Order is the value of a route's order attribute.
type Order string

const (
	OrderUnit  Order = "unit"
	OrderTotal Order = "total"
	OrderNone  Order = "none"
)

// Guarantee is the value of a guarantee attribute.
type Guarantee string

const (
	AtLeastOnce Guarantee = "at_least_once"
	AtMostOnce  Guarantee = "at_most_once"
	ExactlyOnce Guarantee = "exactly_once"
)

// Reliability is the name of a reliability level.
type Reliability string

const (
	Direct     Reliability = "direct"
	Assured    Reliability = "assured"
	Reliable   Reliability = "reliable"
	Express    Reliability = "express"
	BestEffort Reliability = "best_effort"
)

// Replies is the value of a route's replies attribute.
type Replies string

const (
	TemporaryReplies Replies = "temporary"
	AllReplies       Replies = "all"
	NoReplies        Replies = "none"
)

// Route is a route block, or one instance of it: a block has one for each item
// of its for_each, and for each member of a distributed queue that it reads.
// An instance is named BLOCK/KEY.
type Route struct {
	Name  string
	Range hcl.Range

	From       From
	DropUnless *selector.Selector
	Filters    []*Filter
	To         []*To
	DeadLetter *Place

	Guarantee     Guarantee
	Reliability   Reliability
	NonPersistent Reliability
	MaxSize       int64
	DedupeWindow  time.Duration
	// Partitions is at least one if the route uses a store on a broker, and else zero.
	Partitions int

	// Digest changes whenever anything does that the route depends on.
	Digest Digest

	Replies      Replies
	ReplyTimeout time.Duration

	Order          Order
	OrderBy        string
	Tries          int
	HeldRetry      time.Duration
	MaxMessageSize int
}

// EveryFilter lists the route's filters, and then those of each destination.
func (r *Route) EveryFilter() []*Filter {
	filters := slices.Clone(r.Filters)
	for _, to := range r.To {
		filters = append(filters, to.Filters...)
	}
	return filters
}

// Place is an address on a broker.
type Place struct {
	Range   hcl.Range
	Broker  *Broker
	Address message.Address
	// Members, if set, make the place a distributed destination. Broker and Address are then the first one's.
	Members []Place
}

// From is a route's source.
type From struct {
	Place
	Subscription   string
	Shared         bool
	Selector       *selector.Selector
	Consumer       string
	Window         int
	AllowEmptyBody bool
}

// To is one of a route's destinations.
type To struct {
	Place
	Name string
	// Template, if set, makes each message's address. The name in Address is then its source text.
	Template       *Template
	Options        SendOptions
	When           *selector.Selector
	Otherwise      bool
	Filters        []*Filter
	Compress       *Compress
	Decompress     bool
	Tries          int
	Guarantee      Guarantee
	MaxReliability Reliability
	Rate           float64
	MaxInFlight    int
	RetryDelay     time.Duration
}

// Compress is a compress block.
type Compress struct {
	Algorithm string
	Above     int
}

// Filter is a filter block.
type Filter struct {
	Name string
	// Range is that of the module attribute.
	Range hcl.Range

	// Builtin names a module that comes with the router. Otherwise Module is the content of its file.
	Builtin string
	Module  []byte
	// Config is a JSON object, or nil.
	Config []byte

	Timeout      time.Duration
	StartTimeout time.Duration
	MaxMemory    int
	MaxOutput    int
	MaxParts     int

	// Digest is the same for two filters only if one can serve as the other.
	Digest Digest
}
