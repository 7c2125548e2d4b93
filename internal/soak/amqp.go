package soak

import (
	"context"
	"errors"
	"fmt"

	"github.com/Azure/go-amqp"
)

type amqpClient struct {
	conn    *amqp.Conn
	session *amqp.Session
	sender  *amqp.Sender
	address string
}

func dialAMQP(ctx context.Context, q Queue) (client, error) {
	conn, err := amqp.Dial(ctx, q.URL.String(), nil)
	if err != nil {
		return nil, err
	}
	c := &amqpClient{conn: conn, address: "/queues/" + q.Name}
	if c.session, err = conn.NewSession(ctx, nil); err == nil {
		c.sender, err = c.session.NewSender(ctx, c.address, nil)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

func (c *amqpClient) close() { c.conn.Close() }

func (c *amqpClient) send(ctx context.Context, orders []order) (err error) {
	receipts := make([]amqp.SendReceipt, len(orders))
	for i, o := range orders {
		if receipts[i], err = c.sender.SendWithReceipt(ctx, &amqp.Message{
			Header:                &amqp.MessageHeader{Durable: true, Priority: 4},
			Properties:            &amqp.MessageProperties{MessageID: o.id, CorrelationID: o.correlationID, ContentType: &o.contentType},
			ApplicationProperties: map[string]any{"customer": o.customer, "note": o.note},
			Data:                  [][]byte{o.body},
		}, nil); err != nil {
			return err
		}
	}
	for _, receipt := range receipts {
		state, err := receipt.Wait(ctx)
		if _, accepted := state.(*amqp.StateAccepted); !accepted {
			return errors.Join(err, fmt.Errorf("the broker answered %T", state))
		}
	}
	return nil
}

func (c *amqpClient) receive(ctx context.Context, record func(arrival)) error {
	receiver, err := c.session.NewReceiver(ctx, c.address, &amqp.ReceiverOptions{Credit: 256})
	if err != nil {
		return err
	}
	for {
		m, err := receiver.Receive(ctx, nil)
		if err != nil {
			return err
		}
		fields := orZero(m.Properties)
		record(arrival{encoding: orZero(fields.ContentEncoding), order: order{
			id: fmt.Sprint(fields.MessageID), correlationID: fmt.Sprint(fields.CorrelationID), contentType: orZero(fields.ContentType),
			customer: fmt.Sprint(m.ApplicationProperties["customer"]), note: fmt.Sprint(m.ApplicationProperties["note"]), body: m.GetData(),
		}})
		if err := receiver.AcceptMessage(ctx, m); err != nil {
			return err
		}
	}
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
