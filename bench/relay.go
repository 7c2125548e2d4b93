package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/Azure/go-amqp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
)

const (
	relayRole     = "as-relay"
	publisherRole = "as-publisher"
	relayWindow   = 4096
)

// bareRelay is the yardstick: the client libraries used plainly, pipelined, with each
// message acknowledged after its confirm. It has no features, and keeps order only as
// long as nothing fails.
var bareRelay = contender{name: "relay", start: func(_ context.Context, j *job) (*worker, error) {
	return startRole(relayRole, j.from.url.String(), j.from.name, j.to.url.String(), j.to.name)
}}

// barePublisher is a control. It makes the backlog in memory and gives each message an
// ID as the router does, so whatever slows it with the backlog's size is the broker's doing.
var barePublisher = contender{name: "publisher", start: func(_ context.Context, j *job) (*worker, error) {
	return startRole(publisherRole, j.to.url.String(), j.to.name, strconv.Itoa(j.load.messages), strconv.Itoa(j.load.size), strconv.Itoa(j.load.units))
}}

// acknowledger is a delivery from either broker.
type acknowledger interface{ Ack() error }

// forwarder publishes a message, and acknowledges its delivery, if any, after the confirm.
type forwarder func(*nats.Msg, acknowledger) error

// pipeline publishes to JetStream what feed gives it, until ctx ends.
func pipeline(interrupted context.Context, url string, feed func(context.Context, forwarder) error) error {
	sink, err := connect(url, jetstream.WithPublishAsyncMaxPending(2*relayWindow))
	if err != nil {
		return err
	}
	defer sink.Conn().Close()
	type pending struct {
		confirm  jetstream.PubAckFuture
		delivery acknowledger
	}
	sent := make(chan pending, relayWindow)
	group, ctx := errgroup.WithContext(interrupted)
	group.Go(func() error {
		defer close(sent)
		return feed(ctx, func(m *nats.Msg, delivery acknowledger) error {
			confirm, err := sink.PublishMsgAsync(m)
			if err != nil {
				return err
			}
			select {
			case sent <- pending{confirm, delivery}:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	group.Go(func() (err error) {
		for next := range sent {
			select {
			case <-next.confirm.Ok():
				if next.delivery != nil {
					err = next.delivery.Ack()
				}
			case err = <-next.confirm.Err():
			}
			if err != nil {
				return err
			}
		}
		<-ctx.Done()
		return nil
	})
	if err := group.Wait(); interrupted.Err() == nil {
		return err
	}
	return nil
}

func relay(ctx context.Context, arguments []string) error {
	fromURL, from, toURL, to := arguments[0], arguments[1], arguments[2], arguments[3]
	consume := consumeStream
	if strings.HasPrefix(fromURL, "amqp:") {
		consume = consumeRabbit
	}
	return pipeline(ctx, toURL, func(ctx context.Context, forward forwarder) error { return consume(ctx, fromURL, from, to, forward) })
}

func consumeStream(ctx context.Context, url, from, to string, forward forwarder) error {
	source, err := connect(url)
	if err != nil {
		return err
	}
	defer source.Conn().Close()
	consumer, err := source.CreateConsumer(ctx, from, jetstream.ConsumerConfig{
		Durable: "relay", AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: relayWindow,
	})
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	consuming, err := consumer.Consume(func(delivery jetstream.Msg) {
		if err := forward(&nats.Msg{Subject: to, Header: delivery.Headers(), Data: delivery.Data()}, delivery); err != nil {
			fail(err)
		}
	}, jetstream.PullMaxMessages(relayWindow/2))
	if err != nil {
		return err
	}
	<-ctx.Done()
	closed := consuming.Closed()
	consuming.Stop()
	<-closed
	return context.Cause(ctx)
}

type rabbitDelivery struct {
	receiver *amqp.Receiver
	message  *amqp.Message
}

func (d rabbitDelivery) Ack() error { return d.receiver.AcceptMessage(context.Background(), d.message) }

func consumeRabbit(ctx context.Context, url, from, to string, forward forwarder) error {
	conn, err := dialAMQP(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close()
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		return err
	}
	receiver, err := session.NewReceiver(ctx, management.QueueAddress(from), &amqp.ReceiverOptions{Credit: relayWindow / 2})
	for err == nil {
		var m *amqp.Message
		if m, err = receiver.Receive(ctx, nil); err == nil {
			err = forward(&nats.Msg{Subject: to, Header: nats.Header{unitHeader: {*m.Properties.GroupID}}, Data: m.GetData()}, rabbitDelivery{receiver, m})
		}
	}
	return err
}

func publish(ctx context.Context, arguments []string) (err error) {
	url, to := arguments[0], arguments[1]
	var load workload
	for i, number := range []*int{&load.messages, &load.size, &load.units} {
		if *number, err = strconv.Atoi(arguments[2+i]); err != nil {
			return err
		}
	}
	return pipeline(ctx, url, func(_ context.Context, forward forwarder) (err error) {
		key := bridge.KeyOf(to)
		for n := 0; n < load.messages && err == nil; n++ {
			m := natsMessage(to, load.nth(n))
			m.Header.Set(jetstream.MsgIDHeader, key.At(uint64(n)).ID())
			err = forward(m, nil)
		}
		return err
	})
}
