package soak

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

type natsClient struct {
	jetstream.JetStream
	subject string
	// place is the last sequence number that was read, on any connection.
	place *uint64
}

func dialNATS(q Queue, place *uint64) (client, error) {
	conn, err := nats.Connect(q.URL.String(), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	return natsClient{JetStream: js, subject: q.Name, place: place}, err
}

func (c natsClient) close() { c.Conn().Close() }

// whileConnected also ends with the connection, which the library's waits do not notice.
func (c natsClient) whileConnected(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	c.Conn().SetClosedHandler(func(*nats.Conn) { cancel() })
	return ctx, cancel
}

func (c natsClient) send(ctx context.Context, orders []order) error {
	ctx, cancel := c.whileConnected(ctx)
	defer cancel()
	for _, o := range orders {
		if _, err := c.PublishMsg(ctx, &nats.Msg{Subject: c.subject, Data: o.body, Header: nats.Header{
			"JMSMessageID": {o.id}, "JMSCorrelationID": {o.correlationID}, "Content-Type": {o.contentType},
			"customer": {o.customer}, "note": {o.note},
		}}); err != nil {
			return err
		}
	}
	return nil
}

func (c natsClient) receive(ctx context.Context, record func(arrival)) error {
	ctx, cancel := c.whileConnected(ctx)
	defer cancel()
	consumer, err := c.OrderedConsumer(ctx, c.subject, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: *c.place + 1, MaxResetAttempts: 1,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		m, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		metadata, err := m.Metadata()
		if err != nil {
			return err
		}
		*c.place = metadata.Sequence.Stream
		header := m.Headers().Get
		record(arrival{encoding: header("Content-Encoding"), copy: strconv.FormatUint(*c.place, 10), order: order{
			id: header("JMSMessageID"), correlationID: header("JMSCorrelationID"), contentType: header("Content-Type"),
			customer: header("customer"), note: header("note"), body: m.Data(),
		}})
	}
}
