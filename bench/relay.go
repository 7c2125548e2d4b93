package main

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

const (
	relayCommand = "relay"
	relayWindow  = 4096
)

// relay is the yardstick: the client library used plainly, pipelined, with each
// message acknowledged after its confirm. It has no features, and keeps order
// only as long as nothing fails.
func relay(ctx context.Context, url, from, to string) error {
	source, err := connect(url)
	if err != nil {
		return err
	}
	defer source.Conn().Close()
	sink, err := connect(url, jetstream.WithPublishAsyncMaxPending(2*relayWindow))
	if err != nil {
		return err
	}
	defer sink.Conn().Close()
	consumer, err := source.CreateConsumer(ctx, from, jetstream.ConsumerConfig{
		Durable: "relay", AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: relayWindow,
	})
	if err != nil {
		return err
	}

	type pending struct {
		delivery jetstream.Msg
		confirm  jetstream.PubAckFuture
		err      error
	}
	sent := make(chan pending, relayWindow)
	consuming, err := consumer.Consume(func(delivery jetstream.Msg) {
		confirm, err := sink.PublishMsgAsync(&nats.Msg{Subject: to, Header: delivery.Headers(), Data: delivery.Data()})
		sent <- pending{delivery, confirm, err}
	}, jetstream.PullMaxMessages(relayWindow/2))
	if err != nil {
		return err
	}
	defer consuming.Stop()

	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case next := <-sent:
			if next.err != nil {
				return next.err
			}
			select {
			case <-next.confirm.Ok():
				err = next.delivery.Ack()
			case err = <-next.confirm.Err():
			}
		}
	}
	return errors.Join(errors.New("the relay failed"), err)
}

func connect(url string, options ...jetstream.JetStreamOpt) (jetstream.JetStream, error) {
	conn, err := nats.Connect(url, nats.UserInfo(testbroker.Username, testbroker.Password))
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn, options...)
}
