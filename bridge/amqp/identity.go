package amqp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
)

// RabbitMQ's cluster name is the same at sites that were set up alike, so a virtual
// host is known by a random text that it keeps. The STOMP bridge takes the same steps.
//
// The ID is the body of the oldest message in the queue wasmrouter.identity, which is
// durable and has the one argument x-queue-type = classic. To learn it:
//
//  1. Declare the exclusive queue wasmrouter.identity.lock (x-queue-type = classic) on a
//     connection made for the purpose. While another connection has it, try again.
//  2. Declare wasmrouter.identity, and send it a random text as bytes, NOT persistent.
//  3. Read up to that text. The first body is the ID, as it stands. Acknowledge all but that one.
//  4. Hand the first back, and disconnect in good order, which frees the lock.
//
// The message is not persistent, so neither exported definitions nor a copy of the disk
// gives a second broker the same ID. A user who may not do all this gets no ID.

const identityQueue = "wasmrouter.identity"

// identity is the ID as it was last read. It holds while one of the connections
// that it was given for is open, since a restart would have ended them all.
type identity struct {
	turn      turn
	id        string
	witnesses []*connection
}

// identify returns the ID of the broker that c is connected to, or none.
func (b *broker) identify(ctx context.Context, c *connection) (id string, err error) {
	if !c.rabbit {
		return "", nil
	}
	known := &b.identity
	if err := known.turn.take(ctx); err != nil {
		return "", err
	}
	defer known.turn.leave()
	if known.witnesses = slices.DeleteFunc(known.witnesses, (*connection).hasEnded); len(known.witnesses) == 0 {
		known.id, err = b.readIdentity(ctx)
		if err != nil && condition(err) != amqp.ErrCondUnauthorizedAccess {
			return "", fmt.Errorf("reading the broker's ID from the queue %s: %w", identityQueue, explain(err))
		}
	}
	if !slices.Contains(known.witnesses, c) {
		known.witnesses = append(known.witnesses, c)
	}
	return known.id, nil
}

func (b *broker) readIdentity(ctx context.Context) (string, error) {
	c, err := b.connect(ctx, "")
	if err != nil {
		return "", err
	}
	defer c.close()
	for err = errLocked; errors.Is(err, errLocked); {
		err = (&lease{connection: c}).lock(ctx, identityQueue+".lock")
	}
	if err != nil {
		return "", err
	}
	if err := management.Declare(ctx, c.Conn, management.Queue{Name: identityQueue, Arguments: classicArguments()}); err != nil {
		return "", err
	}
	session, err := c.NewSession(ctx, nil)
	if err != nil {
		return "", err
	}
	address, own := management.QueueAddress(identityQueue), rand.Text()
	sender, err := session.NewSender(ctx, address, nil)
	if err != nil {
		return "", err
	}
	if err := sender.Send(ctx, &amqp.Message{Header: &amqp.MessageHeader{Durable: false}, Data: [][]byte{[]byte(own)}}, nil); err != nil {
		return "", err
	}
	receiver, err := session.NewReceiver(ctx, address, &amqp.ReceiverOptions{Credit: 16})
	if err != nil {
		return "", err
	}
	oldest, err := receiver.Receive(ctx, nil)
	for next := oldest; err == nil && string(next.GetData()) != own; {
		if next, err = receiver.Receive(ctx, nil); err == nil {
			err = receiver.AcceptMessage(ctx, next)
		}
	}
	if err != nil {
		return "", err
	}
	// Closing the link hands the oldest back, and the lock goes only after that.
	return string(oldest.GetData()), errors.Join(receiver.Close(ctx), session.Close(ctx))
}
