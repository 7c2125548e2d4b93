// Package stomp is the bridge to STOMP 1.2 brokers. It knows the dialects of
// ActiveMQ Classic, RabbitMQ and Artemis, and reads which from the greeting.
package stomp

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// New returns the broker at an endpoint whose scheme is stomp or stomp+ssl. The
// URL's path, if any, names the virtual host. Keep the value for reconnecting:
// it remembers which messages made the broker hang up.
func New(endpoint bridge.Endpoint) bridge.Broker {
	b := &broker{endpoint: endpoint, lessons: map[message.Address]*lessons{}}
	b.pool = newPool(b.dial)
	return b
}

type broker struct {
	endpoint bridge.Endpoint
	pool     *pool

	mu      sync.Mutex
	lessons map[message.Address]*lessons
}

// maxRemembered is for how many addresses a broker keeps lessons.
const maxRemembered = 4096

func (b *broker) lessonsFor(address message.Address) *lessons {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.lessons[address] == nil {
		if len(b.lessons) == maxRemembered {
			clear(b.lessons)
		}
		b.lessons[address] = new(lessons)
	}
	return b.lessons[address]
}

// role is what an attachment is for.
type role bool

const (
	sending   role = false
	receiving role = true
)

func (b *broker) dial(ctx context.Context) (*conn, error) {
	return connect(ctx, b.endpoint, connectOptions{maxBody: maxRecord})
}

// aside does something on a connection of its own, which a refusal may end.
func (b *broker) aside(ctx context.Context, action func(context.Context, *conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, b.endpoint.SilenceLimit())
	defer cancel()
	c, err := b.dial(ctx)
	if err != nil {
		return err
	}
	defer c.leave(ctx)
	return action(ctx, c)
}

// attach connects, and returns the destination header that reaches the address.
func (b *broker) attach(ctx context.Context, address message.Address, role role, options connectOptions) (*conn, string, error) {
	c, err := connect(ctx, b.endpoint, options)
	if err != nil {
		return nil, "", err
	}
	destination, err := c.reach(ctx, address, role)
	if err == nil && c.broken() != nil {
		c, err = connect(ctx, b.endpoint, options)
	}
	return c, destination, err
}

// reach returns the destination header for an address, and makes sure of it where the
// broker allows. If the broker objects, the connection is closed, even if there is another way.
func (c *conn) reach(ctx context.Context, address message.Address, role role) (string, error) {
	destination, err := c.dialect.destination(address, role)
	switch {
	case err != nil:
	case c.dialect == rabbitMQ && strings.HasPrefix(destination, addressPrefixes[message.Queue]):
		err = declareOnRabbitMQ(ctx, c, destination)
	case c.dialect == activeMQ && address.IsTemporary():
		err = checkOnActiveMQ(ctx, c, destination)
	}
	if err == nil {
		return destination, nil
	}
	c.close()

	// "/queue/" reaches only a plain classic queue that the user may declare.
	// "/amq/queue/" reaches any, but confirms and drops what is sent to a missing one.
	switch existing := "/amq" + destination; {
	case brokerSaid(err, directReplyQueue):
		return destination, nil
	case brokerSaid(err, "inequivalent arg"), brokerSaid(err, "resource_locked") && role == sending,
		brokerSaid(err, "access_refused") && role == receiving:
		return existing, nil
	case brokerSaid(err, "reserved prefix"):
		return "", fmt.Errorf("%s %w: %w", address, bridge.ErrBadAddress, err)
	case brokerSaid(err, "access_refused"):
		return "", fmt.Errorf("RabbitMQ drops what STOMP sends to a missing queue, and this user may not make sure of %s: "+
			"let it configure the queue, use an amqp URL, or take the risk with address = %q: %w", address, existing, err)
	default:
		return "", fmt.Errorf("%s: %w", address, err)
	}
}

// directReplyQueue is a name that RabbitMQ lets a client subscribe to without
// there being a queue.
const directReplyQueue = "amq.rabbitmq.reply-to"

// declareOnRabbitMQ has the queue declared, and sends and takes nothing. RabbitMQ
// declares on the first mention and does not wait for the result, but a
// subscription waits for all that came before it.
func declareOnRabbitMQ(ctx context.Context, c *conn, destination string, headers ...string) error {
	c.queue(aborted(frame.New(frame.SEND, append(headers, frame.Destination, destination)...))...)
	if err := c.call(ctx, frame.New(frame.SUBSCRIBE, frame.Id, "declared", frame.Destination, existingQueuePrefix+directReplyQueue)); err != nil {
		return err
	}
	return c.call(ctx, frame.New(frame.UNSUBSCRIBE, frame.Id, "declared"))
}

// aborted wraps a SEND so that the broker reads it, and no queue gets it.
func aborted(send *frame.Frame) []*frame.Frame {
	const transaction = "aborted"
	send.Header.Del(frame.Receipt)
	send.Header.Set(frame.Transaction, transaction)
	return []*frame.Frame{
		frame.New(frame.BEGIN, frame.Transaction, transaction),
		send,
		frame.New(frame.ABORT, frame.Transaction, transaction),
	}
}
