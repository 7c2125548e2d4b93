package transfer

import (
	"context"
	"errors"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// SourceSpec is how [Drain] reads an address: with a wide window, and always as
// the same reader, so that it goes on where it stopped.
func SourceSpec(address message.Address) bridge.SourceSpec {
	return bridge.SourceSpec{
		Address: address, Reader: bridge.Reader{Route: "receive"},
		Window: window, WindowBytes: 64 << 20, MaxMessageSize: 64 << 20, AllowEmptyBody: true,
	}
}

// Consume reads a source in batches, which next waits for by calling receive. It
// acknowledges the tags that next returns, until there is no more or an error.
// ctx bounds the opening only.
func Consume(ctx context.Context, broker bridge.Broker, spec bridge.SourceSpec, next func(receive Receiver) (taken []bridge.Tag, more bool, err error)) (err error) {
	source, err := broker.OpenSource(ctx, spec)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSource(source)) }()

	batch := make([]bridge.Delivery, 0, batchSize)
	receive := func(ctx context.Context) ([]bridge.Delivery, error) { return source.Receive(ctx, batch) }
	for more := true; more && err == nil; {
		var taken []bridge.Tag
		if taken, more, err = next(receive); len(taken) > 0 {
			err = errors.Join(err, source.Ack(taken))
		}
	}
	return err
}

// Receiver waits for deliveries, which are valid until its next call.
type Receiver func(context.Context) ([]bridge.Delivery, error)

// Drain acknowledges each message and gives it to take, until take returns
// false. It fails if ctx ends first.
func Drain(ctx context.Context, broker bridge.Broker, address message.Address, take func(*message.Message) (more bool)) error {
	return Consume(ctx, broker, SourceSpec(address), func(receive Receiver) (taken []bridge.Tag, more bool, err error) {
		batch, err := receive(ctx)
		if err != nil {
			return nil, false, err
		}
		for _, delivery := range batch {
			if delivery.Unreadable != nil {
				return nil, false, delivery.Unreadable
			}
			if taken = append(taken, delivery.Tag); !take(delivery.Message) {
				return taken, false, nil
			}
		}
		return taken, true, nil
	})
}

// Take drains the next count messages, at least one. With an error it returns those it got.
func Take(ctx context.Context, broker bridge.Broker, address message.Address, count int) ([]*message.Message, error) {
	var taken []*message.Message
	err := Drain(ctx, broker, address, func(m *message.Message) bool {
		taken = append(taken, m)
		return len(taken) < count
	})
	return taken, err
}

func closeSource(source bridge.Source) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return source.Close(ctx)
}
