package stomp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/message"
)

const (
	identityQueue = "wasmrouter.identity"
	// identityPause is about how long another router holds the lock on it.
	identityPause = 25 * time.Millisecond
)

var errRestarted = errors.New("the broker has restarted")

// identify returns the broker's ID for a topic, or nothing if the user may not have it.
// The answer is kept with the connection, which no restart outlives.
func (b *broker) identify(ctx context.Context, c *conn, address message.Address) (string, error) {
	if address.Kind != message.Topic || c.dialect != activeMQ && c.dialect != rabbitMQ {
		return "", nil
	}
	if c.brokerID != nil {
		return *c.brokerID, nil
	}
	var id string
	read := func(ctx context.Context, other *conn) (err error) {
		if other.dialect == rabbitMQ {
			id, err = identifyRabbitMQ(ctx, other)
		} else {
			// It is not persistent, so that a copy of the broker's data has none.
			id, err = agreeOnRecord(ctx, other, identityQueue, rand.Text(), false)
		}
		return err
	}
	err := b.aside(ctx, read)
	for deadline := time.Now().Add(b.endpoint.SilenceLimit()); brokerSaid(err, "resource_locked") && time.Now().Before(deadline); {
		time.Sleep(identityPause)
		err = b.aside(ctx, read)
	}
	if err != nil && !errors.Is(err, errRecordTaken) && !brokerSaid(err, "access_refused", "not authorized", "does not exist") {
		return "", fmt.Errorf("reading the broker's ID from queue %s: %w", identityQueue, err)
	}
	c.brokerID = &id
	return id, nil
}

// identifyRabbitMQ takes the steps of the AMQP bridge. Under a lock it adds a random text to the
// queue, and reads up to that. The oldest text is the ID, and the only one that stays.
func identifyRabbitMQ(ctx context.Context, c *conn) (string, error) {
	if err := lockOnRabbitMQ(ctx, c, identityQueue+".lock"); err != nil {
		return "", err
	}
	var id, idAck string
	own, ended := rand.Text(), make(chan struct{})
	c.setReceiver(func(f *inbound) error {
		if id == "" {
			id, idAck = string(f.body), f.ackID()
		} else {
			c.queue(frame.New(frame.ACK, frame.Id, f.ackID()))
		}
		if string(f.body) == own {
			c.setReceiver(nil)
			close(ended)
		}
		return nil
	})
	destination := addressPrefixes[message.Queue] + identityQueue
	send := frame.New(frame.SEND, frame.Destination, destination, frame.ContentLength, strconv.Itoa(len(own)))
	send.Body = []byte(own)
	c.queue(frame.New(frame.SUBSCRIBE, frame.Id, "identity", frame.Destination, destination, frame.Ack, "client-individual", "x-queue-type", "classic"), send)
	c.flush()
	if err := c.await(ctx, ended); err != nil {
		return "", err
	}
	// The ID must be back in the queue before the lock is free.
	c.queue(frame.New(frame.NACK, frame.Id, idAck))
	return id, c.call(ctx, frame.New(frame.UNSUBSCRIBE, frame.Id, "identity"))
}
