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

// connection is one socket, never reconnected.
type connection struct {
	endpoint bridge.Endpoint
	core     *nats.Conn
	js       jetstream.JetStream
	socket   net.Conn

	// life ends with the first reason why the connection is of no more use.
	life context.Context
	end  context.CancelCauseFunc
}

func connect(ctx context.Context, endpoint bridge.Endpoint) (*connection, error) {
	c := &connection{endpoint: endpoint}
	if err := c.open(ctx); err != nil {
		return nil, fmt.Errorf("cannot connect to NATS at %s: %w", endpoint.URL.Host, err)
	}
	return c, nil
}

func (c *connection) open(ctx context.Context) (err error) {
	// NATS greets in the clear, and the library starts TLS after that.
	if c.socket, err = c.endpoint.Dial(ctx, defaultPort, false); err != nil {
		return err
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	defer context.AfterFunc(ctx, func() { c.fail(ctx.Err()) })()

	if c.core, err = nats.Connect(c.endpoint.URL.Scheme+"://"+c.endpoint.URL.Host, c.configure); err != nil {
		if errors.Is(err, nats.ErrAuthorization) {
			err = fmt.Errorf("%w: check the username and password", err)
		}
		c.fail(err)
		return context.Cause(c.life)
	}
	if c.js, err = jetstream.New(c.core, jetstream.WithDefaultTimeout(c.endpoint.SilenceLimit())); err != nil {
		c.close()
	}
	return err
}

func (c *connection) configure(options *nats.Options) error {
	limit := c.endpoint.SilenceLimit()
	options.Name = "wasmrouter"
	options.CustomDialer, options.SkipHostLookup = watchedSocket{c.socket, c}, true
	options.AllowReconnect, options.IgnoreDiscoveredServers = false, true
	options.Timeout, options.FlusherTimeout = limit, limit
	// Pings only give the server something to say: watchedSocket judges silence.
	options.PingInterval, options.MaxPingsOut = limit/4, math.MaxInt
	options.WriteBufferSize = writeBufferSize
	options.SkipSubjectValidation = true // checkAddress has done it, once
	if c.endpoint.URL.Scheme == "tls" {
		config, err := c.endpoint.TLSConfig()
		if err != nil {
			return err
		}
		options.Secure, options.TLSConfig = true, config
	}
	if c.endpoint.Username == "" {
		options.Token = string(c.endpoint.Password)
	} else {
		options.User, options.Password = c.endpoint.Username, string(c.endpoint.Password)
	}
	options.ClosedCB = func(core *nats.Conn) {
		c.fail(fmt.Errorf("lost the connection to NATS: %w", cmp.Or(core.LastError(), io.EOF)))
	}
	options.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) {
		// A bad header spoils only its own message, and a roll call may go unheard.
		if !errors.Is(err, nats.ErrBadHeaderMsg) && !strings.Contains(err.Error(), rollCallSuffix) {
			c.fail(err)
		}
	}
	return nil
}

// fail breaks the connection. Closing the socket frees whoever is writing to it.
func (c *connection) fail(reason error) {
	c.end(reason)
	_ = c.socket.Close()
}

func (c *connection) close() {
	c.fail(errClosed)
	c.core.Close()
}

// bounded limits a wait for the server to the endpoint's timeout.
func (c *connection) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, c.endpoint.SilenceLimit())
}

// explain prefers the reason why the connection broke to what that did to a call.
func (c *connection) explain(err error) error { return cmp.Or(context.Cause(c.life), err) }

// watchedSocket breaks its connection once the server has been silent too long.
// It is also the dialer that hands it to the library.
type watchedSocket struct {
	net.Conn
	owner *connection
}

func (s watchedSocket) Dial(_, _ string) (net.Conn, error) { return s, nil }

func (s watchedSocket) Read(buffer []byte) (int, error) {
	limit := s.owner.endpoint.SilenceLimit()
	_ = s.SetReadDeadline(time.Now().Add(limit)) // if the socket is closed, Read says so
	n, err := s.Conn.Read(buffer)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.owner.fail(fmt.Errorf("the NATS server has been silent for %s", limit))
	}
	return n, err
}

// statusOf returns the code and text of a message that the server made itself.
func statusOf(msg *nats.Msg) (code, description string) {
	return msg.Header.Get("Status"), msg.Header.Get("Description")
}

const statusNoResponders = "503"
