// Package amqp is the bridge to AMQP 1.0 brokers. It speaks RabbitMQ's dialect
// to a broker that greets as RabbitMQ, and follows Qpid JMS with any other.
package amqp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
)

const (
	// minTimeout is the least that RabbitMQ agrees to: a heartbeat every second.
	minTimeout = 2 * time.Second
	// goodbyeTime is how long the last frames get to leave.
	goodbyeTime = 250 * time.Millisecond
)

type broker struct {
	endpoint bridge.Endpoint
	created  time.Time
	sinks    pool
	sources  sourcePool
	identity identity
}

// New returns the broker at an amqp:// or amqps:// endpoint. The URL's path, if
// any, is a virtual host of RabbitMQ.
func New(endpoint bridge.Endpoint) bridge.Broker {
	return &broker{
		endpoint: endpoint, created: time.Now(), identity: identity{turn: newTurn()},
		sinks:   pool{turn: newTurn(), spreadOver: unshared},
		sources: sourcePool{shared: pool{turn: newTurn()}, alone: make(chan struct{}, unshared)},
	}
}

// turn is a mutex that a waiter can give up on.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the broker to answer another route: %w", ctx.Err())
	}
}

func (t turn) leave() { <-t }

// connection serves some sources or some sinks, never both.
type connection struct {
	*amqp.Conn
	dialect
	greeting
	socket *socket
	close  func()
	// exclusive has the names of the exclusive queues that its sources have claimed.
	exclusive sync.Map
}

func (c *connection) hasEnded() bool {
	select {
	case <-c.Done():
		return true
	default:
		return false
	}
}

// connect logs in. containerID is what JMS calls the client ID, and is random if empty.
func (b *broker) connect(ctx context.Context, containerID string) (*connection, error) {
	endpoint := b.endpoint
	login := amqp.SASLTypeAnonymous()
	if strings.Contains(endpoint.Username+string(endpoint.Password), "\x00") {
		return nil, errors.New("the username or password has a NUL in it, which SASL cannot send")
	}
	if endpoint.Username != "" {
		login = amqp.SASLTypePlain(endpoint.Username, string(endpoint.Password))
	}
	port, encrypted := "5672", endpoint.URL.Scheme == "amqps"
	if encrypted {
		port = "5671"
		config, err := endpoint.TLSConfig()
		if err != nil {
			return nil, err
		}
		endpoint.TLS = func() (*tls.Config, error) { return config, nil }
		if endpoint.Password == "" && (len(config.Certificates) > 0 || config.GetClientCertificate != nil) {
			// The certificate names the user, whoever the endpoint says it is.
			login, endpoint.Username = amqp.SASLTypeExternal(""), ""
		}
	}
	raw, err := endpoint.Dial(ctx, port, encrypted)
	if err != nil {
		return nil, err
	}
	options := &amqp.ConnOptions{
		HostName:     endpoint.URL.Hostname(),
		IdleTimeout:  max(endpoint.SilenceLimit(), minTimeout),
		SASLType:     login,
		MaxFrameSize: maxFrameSize,
		ContainerID:  containerID,
		Properties:   map[string]any{"product": "wasmrouter"},
	}
	if vhost := strings.TrimPrefix(endpoint.URL.Path, "/"); vhost != "" {
		options.HostName = "vhost:" + vhost
	}

	socket := newSocket(raw, options.IdleTimeout)
	conn, err := amqp.NewConn(ctx, socket, options)
	if err != nil {
		socket.Close()
		if strings.HasPrefix(err.Error(), "SASL PLAIN auth failed") {
			// The rest is the broker's text, which might repeat the password.
			return nil, fmt.Errorf("%s refused the login of user %q: check the username and password", endpoint.URL.Host, endpoint.Username)
		}
		return nil, fmt.Errorf("opening an AMQP 1.0 connection to %s%s: %w", endpoint.URL.Host, endpoint.URL.Path, explain(err))
	}
	c := &connection{Conn: conn, socket: socket, greeting: greetingOf(socket.frames.open.Load())}
	c.close = sync.OnceFunc(func() {
		// go-amqp waits for its writer, which a stuck peer would hold up.
		defer time.AfterFunc(goodbyeTime, socket.abort).Stop()
		conn.Close()
	})
	if c.dialect, err = dialectOf(conn.Properties(), endpoint.Username); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// opening bounds the time that it takes to connect and attach.
func (b *broker) opening(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, b.endpoint.SilenceLimit()+takeoverPatience)
}

// explain words an error from the broker for people, without go-amqp's struct syntax.
func explain(err error) error {
	if remote, ok := errors.AsType[*amqp.Error](err); ok && remote != nil {
		if remote.Condition == amqp.ErrCondNotFound {
			return fmt.Errorf("it %w: %s", bridge.ErrMissing, management.Shown(remote.Description))
		}
		return fmt.Errorf("%s (%s)", management.Shown(remote.Description), management.Shown(string(remote.Condition)))
	}
	return err
}

// condition is the kind of error that the broker sent, or empty.
func condition(err error) amqp.ErrCond {
	if remote, ok := errors.AsType[*amqp.Error](err); ok && remote != nil {
		return remote.Condition
	}
	return ""
}
