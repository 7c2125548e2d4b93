// Package amqp is the bridge to AMQP 1.0 brokers. It speaks RabbitMQ's dialect
// to a broker that greets as RabbitMQ, and follows Qpid JMS with any other.
package amqp

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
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
}

// New returns the broker at an amqp:// or amqps:// endpoint. The URL's path, if
// any, is a virtual host of RabbitMQ.
func New(endpoint bridge.Endpoint) bridge.Broker {
	return &broker{endpoint: endpoint, created: time.Now()}
}

// connection is what one source or sink has to itself.
type connection struct {
	*amqp.Conn
	dialect
	socket *socket
	close  func()
}

func (b *broker) connect(ctx context.Context) (*connection, error) {
	endpoint := b.endpoint
	port, encrypted := "5672", endpoint.URL.Scheme == "amqps"
	if encrypted {
		port = "5671"
	}
	raw, err := endpoint.Dial(ctx, port, encrypted)
	if err != nil {
		return nil, err
	}
	options := &amqp.ConnOptions{
		HostName:    endpoint.URL.Hostname(),
		IdleTimeout: max(endpoint.SilenceLimit(), minTimeout),
		SASLType:    amqp.SASLTypeAnonymous(),
		Properties:  map[string]any{"product": "wasmrouter"},
	}
	if endpoint.Username != "" {
		options.SASLType = amqp.SASLTypePlain(endpoint.Username, string(endpoint.Password))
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
	c := &connection{Conn: conn, socket: socket}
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

// open connects and attaches, within the endpoint's timeout, and leaves nothing
// behind if that fails.
func open[Link any](ctx context.Context, b *broker, attach func(context.Context, *connection) (Link, error)) (link Link, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.endpoint.SilenceLimit()+takeoverPatience)
	defer cancel()
	c, err := b.connect(ctx)
	if err != nil {
		return link, err
	}
	if link, err = attach(ctx, c); err != nil {
		c.close()
	}
	return link, err
}

// advertisedTimeout is the idle timeout in the broker's greeting, or zero.
// go-amqp keeps it private, so a test pins the field's name.
func (c *connection) advertisedTimeout() time.Duration {
	return time.Duration(reflect.ValueOf(c.Conn).Elem().FieldByName("peerIdleTimeout").Int())
}

// explain words an error from the broker for people, without go-amqp's struct syntax.
func explain(err error) error {
	if remote, ok := errors.AsType[*amqp.Error](err); ok && remote != nil {
		return fmt.Errorf("%s (%s)", remote.Description, remote.Condition)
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
