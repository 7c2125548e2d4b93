package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/bridge/dial"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

// place is a queue as a contender reaches it.
type place struct {
	url  *url.URL
	name string
}

func (p place) isStream() bool { return p.url.Scheme == "nats" }

// login is the URL with the user and password in it.
func (p place) login() string {
	with := *p.url
	with.User = url.UserPassword(testbroker.Username, testbroker.Password)
	return with.String()
}

// queue is a queue or stream as the harness uses it.
type queue interface {
	place() place
	// fill makes the queue hold the backlog, unread.
	fill(ctx context.Context, load workload) error
	// read gives take the first count messages, until it returns an error.
	read(ctx context.Context, count int, take func(*message.Message) error) error
	// arrived is how many messages the queue holds, and when it came to hold them.
	// It fails with errors.ErrUnsupported where the broker does not tell.
	arrived(ctx context.Context) (count int, at time.Time, err error)
	remove() error
}

func newName() string { return "q" + strings.ToLower(rand.Text()[:12]) }

// newQueue declares an empty queue. Only a stream takes its name from the caller.
func (l *lab) newQueue(ctx context.Context, p product, streamName string) (queue, error) {
	server, err := l.server(ctx, p)
	if err != nil {
		return nil, err
	}
	if server.url.Scheme == "nats" {
		return newStream(ctx, place{server.url, streamName}, p, l.duplicateWindow)
	}
	declared, err := server.broker.NewQueue(testbroker.QueueOptions{})
	if err != nil || server.url.Scheme == "stomp" {
		return bridgedQueue{declared}, err
	}
	conn, err := dialAMQP(ctx, server.url.String())
	return rabbitQueue{bridgedQueue{declared}, conn}, err
}

// bridgedQueue is filled and read through the router's own bridges. Reading empties it.
type bridgedQueue struct{ *testbroker.Queue }

func (q bridgedQueue) place() place { return place{q.URL, q.Name} }

func (q bridgedQueue) fill(ctx context.Context, load workload) error {
	broker, err := dial.Broker(q.Endpoint())
	if err != nil {
		return err
	}
	return transfer.Fill(ctx, broker, q.Address(), load.held+load.messages, load.nth)
}

func (q bridgedQueue) read(ctx context.Context, count int, take func(*message.Message) error) error {
	broker, err := dial.Broker(q.Endpoint())
	if err != nil || count == 0 {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(patience, cancel)
	defer stalled.Stop()
	var wrong error
	err = transfer.Drain(ctx, broker, q.Address(), func(m *message.Message) bool {
		stalled.Reset(patience)
		count--
		wrong = take(m)
		return wrong == nil && count > 0
	})
	if !stalled.Stop() {
		return errLost
	}
	return errors.Join(wrong, err)
}

func (bridgedQueue) arrived(context.Context) (int, time.Time, error) {
	return 0, time.Time{}, errors.ErrUnsupported
}

// remove leaves the queue, since STOMP has no way to delete one.
func (bridgedQueue) remove() error { return nil }

type rabbitQueue struct {
	bridgedQueue
	conn *amqp.Conn
}

func (q rabbitQueue) arrived(ctx context.Context) (int, time.Time, error) {
	state, err := management.Inspect(ctx, q.conn, q.Name)
	return int(state.Ready), time.Now(), err
}

func (q rabbitQueue) remove() error { return errors.Join(q.conn.Close(), q.Delete()) }

func dialAMQP(ctx context.Context, url string) (*amqp.Conn, error) {
	return amqp.Dial(ctx, url, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(testbroker.Username, testbroker.Password)})
}
