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

// Drain acknowledges each message and gives it to take, until take returns
// false. It fails if ctx ends first.
func Drain(ctx context.Context, broker bridge.Broker, address message.Address, take func(*message.Message) (more bool)) (err error) {
	source, err := broker.OpenSource(ctx, SourceSpec(address))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSource(source)) }()

	batch, tags := make([]bridge.Delivery, 0, batchSize), make([]bridge.Tag, 0, batchSize)
	for more := true; more; {
		if batch, err = source.Receive(ctx, batch[:0]); err != nil {
			return err
		}
		tags = tags[:0]
		for i := 0; more && i < len(batch); i++ {
			if batch[i].Unreadable != nil {
				return batch[i].Unreadable
			}
			tags = append(tags, batch[i].Tag)
			more = take(batch[i].Message)
		}
		if err := source.Ack(tags); err != nil {
			return err
		}
	}
	return nil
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
