package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
)

const (
	defaultPort     = "4222"
	writeBufferSize = 128 << 10
)

var errClosed = errors.New("the connection to NATS was closed")

// link is one socket, never reconnected.
type link struct {
	endpoint bridge.Endpoint
	core     *nats.Conn
	js       jetstream.JetStream
	socket   net.Conn
	// shared says that it may carry more than one connection.
	shared bool

	// life ends with the first reason why the link is of no more use.
	life context.Context
	end  context.CancelCauseFunc

	identify sync.Once
	id       string
	// coreOnly says that the server has no JetStream, and reaches none.
	coreOnly atomic.Bool

	mu      sync.Mutex
	members map[*connection]bool
	// handled is the last error that onError has dealt with.
	handled error
}

func dial(ctx context.Context, endpoint bridge.Endpoint, shared bool) (*link, error) {
	l := &link{endpoint: endpoint, shared: shared, members: map[*connection]bool{}}
	if err := l.open(ctx); err != nil {
		return nil, fmt.Errorf("cannot connect to NATS at %s: %w", endpoint.URL.Host, err)
	}
	return l, nil
}

func (l *link) open(ctx context.Context) (err error) {
	// NATS greets in the clear, and the library starts TLS after that.
	if l.socket, err = l.endpoint.Dial(ctx, defaultPort, false); err != nil {
		return err
	}
	l.life, l.end = context.WithCancelCause(context.Background())
	defer context.AfterFunc(ctx, func() { l.cut(ctx.Err()) })()

	if l.core, err = nats.Connect(l.endpoint.URL.Scheme+"://"+l.endpoint.URL.Host, l.configure); err != nil {
		l.cut(explainLogin(err))
		return context.Cause(l.life)
	}
	if l.js, err = jetstream.New(l.core, jetstream.WithDefaultTimeout(l.endpoint.SilenceLimit())); err != nil {
		l.hangUp()
	}
	return err
}

func (l *link) configure(options *nats.Options) error {
	limit := l.endpoint.SilenceLimit()
	options.CustomDialer, options.SkipHostLookup = watchedSocket{l.socket, l}, true
	options.AllowReconnect, options.IgnoreDiscoveredServers = false, true
	options.Timeout, options.FlusherTimeout = limit, limit
	// Pings only give the server something to say: watchedSocket judges silence.
	options.PingInterval, options.MaxPingsOut = limit/4, math.MaxInt
	options.WriteBufferSize = writeBufferSize
	options.SkipSubjectValidation = true // checkAddress has done it, once
	options.ClosedCB = func(core *nats.Conn) {
		l.cut(fmt.Errorf("lost the connection to NATS: %w", cmp.Or(core.LastError(), io.EOF)))
	}
	options.AsyncErrorCB = l.onError
	return logIn(l.endpoint, options)
}

// onError breaks those that an error concerns, and the whole link if there is no telling.
func (l *link) onError(_ *nats.Conn, subscription *nats.Subscription, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handled = err
	text, denied := err.Error(), errors.Is(err, nats.ErrPermissionViolation)
	switch {
	case errors.Is(err, nats.ErrBadHeaderMsg): // It spoils only its own message.
	case strings.Contains(text, rollCallSuffix), strings.Contains(text, userInfoSubject), strings.Contains(text, censusSubject): // These may go unheard.
	case l.shared && (subscription != nil || denied && !strings.Contains(text, `"$JS.`)):
		for member := range l.members {
			if member.isConcerned(subscription, text) {
				member.end(err)
			}
		}
	default:
		l.cut(err)
	}
}

// hasHandledErrors reports whether onError has caught up with the socket.
func (l *link) hasHandledErrors() bool {
	last := l.core.LastError()
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Is(l.handled, last) || last == nil
}

// cut breaks the link. Closing the socket frees whoever is writing to it.
func (l *link) cut(reason error) {
	l.end(reason)
	_ = l.socket.Close()
}

func (l *link) hangUp() {
	l.cut(errClosed)
	l.core.Close()
}

// bounded limits a wait for the server to the endpoint's timeout.
func (l *link) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, l.endpoint.SilenceLimit())
}

// watchedSocket breaks its link once the server has been silent too long.
// It is also the dialer that hands it to the library.
type watchedSocket struct {
	net.Conn
	owner *link
}

func (s watchedSocket) Dial(_, _ string) (net.Conn, error) { return s, nil }

func (s watchedSocket) Read(buffer []byte) (int, error) {
	limit := s.owner.endpoint.SilenceLimit()
	_ = s.SetReadDeadline(time.Now().Add(limit)) // if the socket is closed, Read says so
	n, err := s.Conn.Read(buffer)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.owner.cut(fmt.Errorf("the NATS server has been silent for %s", limit))
	}
	return n, err
}

// statusOf returns the code and text of a message that the server made itself.
func statusOf(msg *nats.Msg) (code, description string) {
	return msg.Header.Get("Status"), msg.Header.Get("Description")
}

const statusNoResponders = "503"
