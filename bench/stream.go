package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
)

const unitHeader = "JMSXGroupID"

// stream has the server's default limits, so it keeps what was read and is filled only once.
type stream struct {
	at     place
	client jetstream.JetStream
	jetstream.Stream
}

func connect(url string, options ...jetstream.JetStreamOpt) (jetstream.JetStream, error) {
	conn, err := nats.Connect(url, nats.UserInfo(testbroker.Username, testbroker.Password), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn, options...)
}

func newStream(ctx context.Context, at place, sort product, duplicateWindow time.Duration) (*stream, error) {
	client, err := connect(at.url.String(), jetstream.WithDefaultTimeout(time.Minute))
	if err != nil {
		return nil, err
	}
	subjects := []string{at.name}
	if sort.branching {
		subjects = append(subjects, at.name+".*")
	}
	created, err := client.CreateStream(ctx, jetstream.StreamConfig{
		Name: at.name, Subjects: subjects, AllowAtomicPublish: sort.atomic, Duplicates: duplicateWindow,
	})
	if err != nil {
		client.Conn().Close()
		return nil, err
	}
	return &stream{at, client, created}, nil
}

func (s *stream) place() place { return s.at }

func (s *stream) remove() error {
	defer s.client.Conn().Close()
	return s.client.DeleteStream(context.Background(), s.at.name)
}

func natsMessage(subject string, m *message.Message) *nats.Msg {
	out := &nats.Msg{Subject: subject, Header: nats.Header{unitHeader: {m.GroupID}}, Data: m.Body}
	if m.Type != "" {
		out.Header.Set("JMSType", m.Type)
	}
	for _, property := range m.Properties {
		out.Header.Set(property.Name, property.Value.Raw())
	}
	return out
}

// fill waits for a confirm only now and then, which is several times as fast, and counts at the end.
func (s *stream) fill(ctx context.Context, load workload) error {
	for name := range s.ConsumerNames(ctx).Name() {
		if err := s.DeleteConsumer(ctx, name); err != nil {
			return err
		}
	}
	have, _, err := s.arrived(ctx)
	all, confirmEvery := load.held+load.messages, 1+min(4096, 4<<20/max(load.size, 1))
	for place := have; place < all && err == nil; place++ {
		out := natsMessage(load.subject(s.at.name, place), load.nth(place))
		if place%confirmEvery != 0 && place < all-1 {
			err = s.client.Conn().PublishMsg(out)
			continue
		}
		var confirm *jetstream.PubAck
		if confirm, err = s.client.PublishMsg(ctx, out); err == nil && confirm.Sequence != uint64(place+1) {
			err = fmt.Errorf("the source took %d of %d messages", confirm.Sequence, place+1)
		}
	}
	return err
}

func (s *stream) arrived(ctx context.Context) (int, time.Time, error) {
	info, err := s.Info(ctx)
	if err != nil {
		return 0, time.Time{}, err
	}
	return int(info.State.Msgs), info.State.LastTime, nil
}

func (s *stream) read(ctx context.Context, count int, take func(*message.Message) error) error {
	return s.scan(ctx, count, func(stored *nats.Msg) error { return take(fromNATS(stored)) })
}

func fromNATS(m *nats.Msg) *message.Message {
	read := &message.Message{Destination: message.Address{Name: m.Subject}, GroupID: m.Header.Get(unitHeader), ContentEncoding: m.Header.Get("Content-Encoding"), Body: m.Data}
	for name := range m.Header {
		if strings.HasPrefix(name, propertyPrefix) {
			read.Properties = append(read.Properties, message.Property{Name: name})
		}
	}
	return read
}

// scan uses a push consumer with no acks, which is the fastest way to read.
func (s *stream) scan(ctx context.Context, count int, take func(*nats.Msg) error) error {
	pushing, err := s.client.Conn().JetStream()
	if err != nil {
		return err
	}
	subscription, err := pushing.SubscribeSync("", nats.BindStream(s.at.name), nats.OrderedConsumer())
	if err != nil {
		return err
	}
	for ; count > 0 && err == nil; count-- {
		var stored *nats.Msg
		if stored, err = subscription.NextMsg(patience); err == nil {
			err = errors.Join(take(stored), ctx.Err())
		}
	}
	return errors.Join(err, subscription.Unsubscribe())
}

// acknowledged is how far the stream's one consumer has come.
func (s *stream) acknowledged(ctx context.Context) (count int, at time.Time, err error) {
	consumers := s.ListConsumers(ctx)
	for consumer := range consumers.Info() {
		count = int(consumer.AckFloor.Stream)
	}
	return count, time.Now(), consumers.Err()
}
