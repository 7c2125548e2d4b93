package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// ErrCannotDelay is why a producer with a delay refuses to send to a broker that would deliver at once.
var ErrCannotDelay = errors.New("the broker cannot delay messages; a route with a store can")

// Producer sends to one address, after JMS 2.0's JMSProducer. It is a small
// immutable value that is safe for concurrent use: each With method returns a new
// producer on the same connection, and never affects the one that it was called on.
//
// All sends of a connection go out in the order in which they were made. Once it
// is lost, every send fails, and the caller opens another. See [Producer.WithPatience].
type Producer struct {
	outbox  *outbox
	broker  Broker
	address message.Address

	options           Options
	noID, noTimestamp bool
	patience          time.Duration
}

// SendError says what became of a message that the broker did not confirm. Only
// with the outcome [Unknown] may it have arrived.
type SendError struct {
	Outcome Outcome
	Reason  error
}

func (e *SendError) Error() string { return fmt.Sprintf("%v: %v", e.Outcome, e.Reason) }
func (e *SendError) Unwrap() error { return e.Reason }

// OpenProducer connects. ctx bounds the opening only.
func OpenProducer(ctx context.Context, broker Broker, address message.Address) (Producer, error) {
	outbox, err := openOutbox(ctx, broker, address)
	return Producer{outbox: outbox, broker: broker, address: address}, err
}

// Send returns once the broker has confirmed the message, or else a [*SendError].
// It does not change m. Its failure does not affect other sends.
func (p Producer) Send(ctx context.Context, m *message.Message) error {
	prepared, err := p.prepare(m)
	if err != nil {
		return err
	}
	return p.outbox.await(ctx, posting{message: prepared, patience: p.patience})
}

// SendAsync queues the message, whose Body must not be written to until it has an
// outcome. It waits only while 4,096 messages or 64 MiB have none.
//
// Unless SendAsync fails, done is called once, with nil or a [*SendError], in the
// order of sending. It may be nil, and must neither block nor use the producer.
//
// When the broker does not confirm such a message, those that are already on their
// way may still arrive. All later sends of the connection are [Skipped], until
// [Producer.Flush] has returned the failure.
func (p Producer) SendAsync(ctx context.Context, m *message.Message, done func(error)) error {
	prepared, err := p.prepare(m)
	if err != nil {
		return err
	}
	return p.outbox.post(ctx, posting{message: prepared, patience: p.patience, async: true, done: done})
}

// Flush waits for the outcome of every send so far, and returns the first failure
// of an asynchronous one since the last Flush.
func (p Producer) Flush(ctx context.Context) error { return p.outbox.await(ctx, posting{}) }

// Close flushes, as far as ctx allows, and ends the connection for every producer
// that shares it. Each send has its outcome by the time that it returns.
func (p Producer) Close(ctx context.Context) error {
	defer p.outbox.close()
	return p.Flush(ctx)
}

// prepare makes the message that is sent.
func (p Producer) prepare(m *message.Message) (*message.Message, error) {
	now := time.Now()
	prepared := p.options.Apply(m, now)
	if prepared.DeliveryTime != m.DeliveryTime && prepared.DeliveryTime != 0 && !p.outbox.delays {
		return nil, &SendError{Refused, ErrCannotDelay}
	}
	if _, stated := prepared.Header(message.IDHeader); !stated && !p.noID {
		prepared.ID = "ID:" + rand.Text()
	}
	if !p.noTimestamp {
		prepared.Timestamp = cmp.Or(prepared.Timestamp, message.TimeOf(now))
	}
	return prepared, nil
}

// WithoutID leaves a message that has no ID without one.
func (p Producer) WithoutID() Producer {
	p.noID = true
	return p
}

// WithoutTimestamp leaves a message that has no timestamp without one.
func (p Producer) WithoutTimestamp() Producer {
	p.noTimestamp = true
	return p
}

// WithPatience tries a message again for that long while the broker puts it off, as
// when its queue is full. A message that a later one has passed is never sent again.
// If putting it off ended the connection, and left nothing in doubt, it connects anew.
func (p Producer) WithPatience(patience time.Duration) Producer {
	p.patience = patience
	return p
}

// WithOptions replaces the options, which the methods below set one by one.
func (p Producer) WithOptions(options Options) Producer {
	p.options = options
	return p
}

// WithPriority is [Options.WithPriority].
func (p Producer) WithPriority(level uint8) Producer {
	return p.WithOptions(p.options.WithPriority(level))
}

// WithTTL is [Options.WithTTL].
func (p Producer) WithTTL(life time.Duration) Producer { return p.WithOptions(p.options.WithTTL(life)) }

// WithDelay is [Options.WithDelay]. See [ErrCannotDelay].
func (p Producer) WithDelay(delay time.Duration) Producer {
	return p.WithOptions(p.options.WithDelay(delay))
}

// WithPersistence is [Options.WithPersistence].
func (p Producer) WithPersistence(persistent bool) Producer {
	return p.WithOptions(p.options.WithPersistence(persistent))
}

// WithType is [Options.WithType].
func (p Producer) WithType(name string) Producer { return p.WithOptions(p.options.WithType(name)) }

// WithUnit is [Options.WithUnit].
func (p Producer) WithUnit(unit string) Producer { return p.WithOptions(p.options.WithUnit(unit)) }

// WithCorrelationID is [Options.WithCorrelationID].
func (p Producer) WithCorrelationID(id string) Producer {
	return p.WithOptions(p.options.WithCorrelationID(id))
}

// WithReplyTo is [Options.WithReplyTo].
func (p Producer) WithReplyTo(address message.Address) Producer {
	return p.WithOptions(p.options.WithReplyTo(address))
}

// WithProperty is [Options.WithProperty].
func (p Producer) WithProperty(name string, value message.Value) Producer {
	return p.WithOptions(p.options.WithProperty(name, value))
}
