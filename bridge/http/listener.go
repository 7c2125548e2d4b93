package http

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	defaultMaxMessageSize = 64 << 20
	// moment is how long a request waits for a route to attach or to have room.
	moment = time.Second
)

var errClosed = errors.New("the HTTP listener is closed")

// ListenOptions say where and how to serve.
type ListenOptions struct {
	// URL is http or https. Port 0 picks a free one.
	URL *url.URL
	// Token, if set, must come with every request, as a bearer token or a password.
	Token bridge.Secret
	// TLS serves https, as described at [Serve].
	TLS func() (*tls.Config, error)
	// MaxMessageSize bounds a body. Zero means 64 MiB.
	MaxMessageSize int
	// Timeout is how long a post waits for its acks, and a pulled message for its
	// own. Zero means [bridge.DefaultTimeout].
	Timeout time.Duration
	Logger  *slog.Logger
}

// Listener is a broker that keeps nothing: its sources get what applications
// post, and its sinks wait for applications to pull.
type Listener struct {
	options ListenOptions
	server  *Server
	memory  budget
	closing chan struct{}
	close   func() error

	// mu guards what follows, and every source, sink, post and lease.
	mu sync.Mutex
	// readers has nil for a route that is known but not attached.
	readers map[Reader]*source
	// covering remembers which readers an address has, until the readers change.
	covering map[message.Address][]Reader
	// expected is nil until Expect is called.
	expected map[Reader]bool
	// room is raised when a post may be able to go in, and offered when a pull may get something.
	room, offered wake.Broadcast
	sinks         map[message.Address][]*pullSink
	leases        map[string]*lease
}

// Reader is a route that reads from a listener.
type Reader struct {
	Route string
	From  message.Address
}

// Listen starts to serve.
func Listen(options ListenOptions) (*Listener, error) {
	options.MaxMessageSize = cmp.Or(options.MaxMessageSize, defaultMaxMessageSize)
	options.Timeout = cmp.Or(options.Timeout, bridge.DefaultTimeout)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if err := checkEncryption(options); err != nil {
		return nil, err
	}
	if options.URL.Scheme == "http" {
		options.TLS = nil
	}
	host := cmp.Or(options.URL.Hostname(), "127.0.0.1")
	socket, err := net.Listen("tcp", net.JoinHostPort(host, cmp.Or(options.URL.Port(), defaultPort(options.URL))))
	if err != nil {
		return nil, err
	}
	options.URL = &url.URL{Scheme: options.URL.Scheme, Host: net.JoinHostPort(host, strconv.Itoa(socket.Addr().(*net.TCPAddr).Port))}
	l := &Listener{
		options: options, closing: make(chan struct{}),
		readers: map[Reader]*source{}, sinks: map[message.Address][]*pullSink{}, leases: map[string]*lease{},
	}
	l.memory.size, l.memory.opening = 4*int64(max(options.MaxMessageSize, defaultMaxMessageSize)), make(chan struct{}, maxOpening)
	l.server = Serve(socket, http.HandlerFunc(l.serve), options.TLS, options.Logger)
	l.close = sync.OnceValue(func() error {
		close(l.closing)
		return l.server.Close()
	})
	return l, nil
}

func checkEncryption(options ListenOptions) error {
	switch scheme := options.URL.Scheme; {
	case scheme == "https" && options.TLS == nil:
		return errors.New("to listen on https, give tls { cert, key }")
	case scheme != "https" && scheme != "http":
		return fmt.Errorf("an HTTP listener's URL must start with http:// or https://, not with %q", scheme)
	case options.TLS == nil:
		return nil
	}
	given, err := options.TLS()
	switch {
	case err != nil:
	case options.URL.Scheme == "https":
		_, err = serverTLS(options.TLS)
	case len(given.Certificates) > 0 || given.RootCAs != nil:
		err = errors.New("tls would have no effect on http://; listen on https://")
	}
	return err
}

func defaultPort(address *url.URL) string {
	if address.Scheme == "https" {
		return "443"
	}
	return "80"
}

// URL is where the listener serves.
func (l *Listener) URL() *url.URL { return new(*l.options.URL) }

// Close turns away the requests that wait, and frees the port.
func (l *Listener) Close() error { return l.close() }

// Expect names all the routes that read from the listener. Call it before they
// start, and whenever they change. A post is put off while a route that should
// get it is not attached. Without Expect, a route counts from when it first
// attaches, and for ever.
func (l *Listener) Expect(readers ...Reader) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.covering = nil
	maps.DeleteFunc(l.readers, func(_ Reader, attached *source) bool { return attached == nil })
	l.expected = map[Reader]bool{}
	for _, reader := range readers {
		l.expected[reader] = true
		if _, known := l.readers[reader]; !known {
			l.readers[reader] = nil
		}
	}
	l.room.Wake()
}

// refusal is an answer other than success.
type refusal struct {
	status int
	reason string
}

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func (l *Listener) serve(w http.ResponseWriter, r *http.Request) {
	refused := l.admit(r)
	if refused == nil {
		refused = l.dispatch(w, r)
	}
	if refused == nil {
		return
	}
	switch refused.status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	http.Error(w, refused.reason, refused.status)
}

// admit is stricter than [Guard], since even following a link would take a message.
func (l *Listener) admit(r *http.Request) *refusal {
	switch {
	case isFromBrowser(r):
		return refuse(http.StatusForbidden, "%v", errOtherSite)
	case l.options.Token == "" && mayBeRebound(r):
		return refuse(http.StatusForbidden, "%v; a listener with a token takes any name", errOtherHost)
	case l.options.Token != "" && !HasToken(r, l.options.Token):
		return refuse(http.StatusUnauthorized, "the token is missing or wrong; send it as Authorization: Bearer TOKEN")
	}
	return nil
}

var collections = map[string]message.AddressKind{"queues": message.Queue, "topics": message.Topic}

func (l *Listener) dispatch(w http.ResponseWriter, r *http.Request) *refusal {
	collection, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	kind, isAddress := collections[collection]
	switch address := (message.Address{Kind: kind, Name: name}); {
	case name == "" || !isAddress && collection != "receipts":
		return refuse(http.StatusNotFound, "the paths are /queues/NAME, /topics/NAME and /receipts/RECEIPT/ack")
	case isAddress && r.Method == http.MethodPost:
		return l.post(w, r, address)
	case isAddress && r.Method == http.MethodGet:
		return l.pull(w, r, address)
	case isAddress:
		w.Header().Set("Allow", "GET, POST")
		return refuse(http.StatusMethodNotAllowed, "POST sends and GET pulls")
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", "POST")
		return refuse(http.StatusMethodNotAllowed, "a receipt takes POST")
	default:
		return l.settle(w, r, name)
	}
}

// parameters reads the query. A misspelt name would change what a request means, so it is refused.
func parameters(r *http.Request, known ...string) (url.Values, *refusal) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the query is malformed: %v", err)
	}
	for name := range query {
		if !slices.Contains(known, name) {
			return nil, refuse(http.StatusBadRequest, "the query takes %s, not %q", strings.Join(known, ", "), name)
		}
	}
	return query, nil
}

func pathOf(address message.Address) string {
	if address.Kind == message.Topic {
		return "/topics/" + address.Name
	}
	return "/queues/" + address.Name
}

func checkServed(address message.Address) error {
	if address.Name == "" || address.Kind != message.Queue && address.Kind != message.Topic {
		return fmt.Errorf("%q %w: an HTTP listener has only queues and topics", address, bridge.ErrBadAddress)
	}
	return nil
}

func notFound(verb string, address message.Address, others []message.Address) *refusal {
	const mostNamed = 50
	var paths []string
	for _, other := range others {
		paths = append(paths, pathOf(other))
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	return refuse(http.StatusNotFound, "no route %s %q; there are: %s", verb, pathOf(address),
		cmp.Or(strings.Join(paths[:min(len(paths), mostNamed)], ", "), "none"))
}

// await gives up the lock until there is a change, and reports whether one came in time.
func (l *Listener) await(ctx context.Context, change *wake.Broadcast, until time.Time) bool {
	next := change.Next()
	l.mu.Unlock()
	defer l.mu.Lock()
	return l.wait(ctx, next, time.Until(until)) && ctx.Err() == nil && time.Now().Before(until)
}

func (l *Listener) wait(ctx context.Context, event <-chan struct{}, patience time.Duration) bool {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-event:
		return true
	case <-timer.C:
	case <-ctx.Done():
	case <-l.closing:
	}
	return false
}
