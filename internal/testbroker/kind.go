package testbroker

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// Kind is a broker, the protocol that reaches it, and a sort of queue.
type Kind struct {
	// Name suits a subtest or a column.
	Name   string
	Scheme string
	// CreatesQueues says that the broker makes any queue on first use, so none is ever missing.
	CreatesQueues bool
	// KeepsRead says that each reader has a place of its own, and takes nothing from the others.
	KeepsRead bool
	// SharedTopicPrefix starts the name of a topic that can have shared subscriptions.
	SharedTopicPrefix string

	product *product
	port    int
	queues  queueMaker
}

// queueMaker is what differs between the brokers' queues.
type queueMaker interface {
	// prepare sets the fields that follow from the queue's options.
	prepare(q *Queue)
	declare(ctx context.Context, q *Queue) error
	remove(ctx context.Context, q *Queue) error
}

var (
	// NATS has work-queue streams that allow atomic batches.
	NATS = Kind{Name: "nats", Scheme: "nats", product: natsServer, queues: natsQueues{workQueue: true}}
	// NATSLimits has streams with the server's defaults, which keep what was read.
	NATSLimits = Kind{Name: "nats-limits", Scheme: "nats", KeepsRead: true, product: natsServer, queues: natsQueues{}}
	// RabbitAMQP has classic queues.
	RabbitAMQP = Kind{Name: "rabbitmq-amqp", Scheme: "amqp", product: rabbitMQ, port: rabbitAMQPPort, queues: rabbitQueues{"classic"}}
	// RabbitAMQPQuorum has quorum queues, with the default limit on deliveries.
	RabbitAMQPQuorum = Kind{Name: "rabbitmq-amqp-quorum", Scheme: "amqp", product: rabbitMQ, port: rabbitAMQPPort, queues: rabbitQueues{"quorum"}}
	// RabbitSTOMP has classic queues.
	RabbitSTOMP = Kind{Name: "rabbitmq-stomp", Scheme: "stomp", product: rabbitMQ, port: rabbitSTOMPPort, queues: rabbitQueues{"classic"}}
	// RabbitSTOMPQuorum has quorum queues, with the default limit on deliveries.
	RabbitSTOMPQuorum = Kind{Name: "rabbitmq-stomp-quorum", Scheme: "stomp", product: rabbitMQ, port: rabbitSTOMPPort, queues: rabbitQueues{"quorum"}}
	// ActiveMQ is ActiveMQ Classic over STOMP.
	ActiveMQ = Kind{Name: "activemq", Scheme: "stomp", CreatesQueues: true, SharedTopicPrefix: "VirtualTopic.", product: activeMQ, port: activeMQSTOMPPort, queues: activeMQQueues{}}

	// Kinds has each broker once for every protocol that the router speaks to it.
	Kinds = []Kind{NATS, RabbitAMQP, RabbitSTOMP, ActiveMQ}
)

// Broker is a running server, seen as one kind.
type Broker struct {
	Kind
	*Server
}

// Launch starts a new broker, which the caller closes. If this machine lacks it,
// the error is [ErrNotInstalled].
func (k Kind) Launch() (*Broker, error) {
	server, err := startServer(k.product)
	if err != nil {
		return nil, err
	}
	return &Broker{Kind: k, Server: server}, nil
}

// As is the same server seen as another kind, which must be of the same product.
func (b *Broker) As(kind Kind) *Broker { return &Broker{Kind: kind, Server: b.Server} }

// URL is where the broker serves its kind's protocol. It has no login in it.
func (b *Broker) URL() *url.URL { return &url.URL{Scheme: b.Scheme, Host: b.ports.address(b.port)} }

// PID identifies the process of a broker that is running.
func (b *Broker) PID() int { return b.process.Pid }

// QueueOptions are limits on a queue. The zero value sets none.
type QueueOptions struct {
	// Capacity makes the queue take no more until it is read, once it holds this
	// many messages. NATS and classic queues count exactly. A quorum queue takes
	// a few more. ActiveMQ rounds up to a power of two, assumes 1 KiB each, and
	// blocks the sender instead of refusing.
	Capacity int
	// LimitSize makes it refuse messages over [Queue.MaxMessageSize].
	LimitSize bool
	// DuplicateWindow is a NATS stream's, 100 ms at least. Zero means two minutes.
	DuplicateWindow time.Duration
}

// smallMessageLimit is the size limit wherever a test can choose it.
const smallMessageLimit = 64 << 10

// Queue is a durable queue or stream with a name that no other has.
type Queue struct {
	Name string
	// URL reaches the queue with its limits, and has no login in it.
	URL *url.URL
	// MaxMessageSize is set by LimitSize: 16 MiB on RabbitMQ, else 64 KiB.
	// Headers count towards it.
	MaxMessageSize int

	broker  *Broker
	options QueueOptions
	topic   bool
}

// NewQueue declares an empty queue.
func (b *Broker) NewQueue(options QueueOptions) (*Queue, error) {
	q := b.MissingQueue(options)
	return q, q.Declare()
}

// MissingQueue names a queue without declaring it.
func (b *Broker) MissingQueue(options QueueOptions) *Queue {
	q := &Queue{Name: "q" + strings.ToLower(rand.Text()[:12]), URL: b.URL(), broker: b, options: options}
	b.queues.prepare(q)
	return q
}

// Declare creates a queue that is missing or was deleted.
func (q *Queue) Declare() error { return q.administer(q.broker.queues.declare) }

// Delete removes the queue with its messages. ActiveMQ does not support it.
func (q *Queue) Delete() error { return q.administer(q.broker.queues.remove) }

func (q *Queue) administer(action func(context.Context, *Queue) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return action(ctx, q)
}

// Address is the queue's address for a bridge.
func (q *Queue) Address() message.Address {
	if q.topic {
		return message.Address{Kind: message.Topic, Name: q.Name}
	}
	return message.Address{Kind: message.Queue, Name: q.Name}
}

// Endpoint is how a bridge reaches the queue and logs in.
func (q *Queue) Endpoint() bridge.Endpoint {
	return bridge.Endpoint{URL: q.URL, Username: Username, Password: Password}
}
