package nats

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

var errNoReceiving = fmt.Errorf("%w: JetStream cannot acknowledge and send in one step", bridge.ErrNoTransactions)

// transactor commits each transaction as an atomic batch.
type transactor struct{ *exchanger }

func (b *broker) OpenTransactor(ctx context.Context, source *bridge.SourceSpec) (bridge.Transactor, error) {
	if source != nil {
		return nil, errNoReceiving
	}
	return attach(ctx, b.sinks.connectAlone, message.Address{}, func(c *connection) (bridge.Transactor, error) {
		exchanger, err := newExchanger(newPublisher(c, nil, nil))
		exchanger.hearsEach = true
		return transactor{exchanger}, err
	})
}

func (t transactor) Receive(_ context.Context, batch []bridge.Delivery) ([]bridge.Delivery, error) {
	return batch, errNoReceiving
}

func (t transactor) Commit(ctx context.Context, sends []bridge.Envelope, acks []bridge.Tag) (bridge.Outcome, error) {
	switch {
	case len(acks) > 0:
		return bridge.Refused, errNoReceiving
	case len(sends) == 0:
		return bridge.Accepted, nil
	case len(sends) > maxAtomic:
		return bridge.Refused, fmt.Errorf("a JetStream transaction holds %d messages at most, not %d", maxAtomic, len(sends))
	}
	ctx, cancel := t.bounded(ctx)
	defer cancel()
	defer t.abortWith(ctx)()
	if outcome, err := t.chooseStream(ctx, sends); err != nil {
		return outcome, t.explain(err)
	}
	answer, err := t.exchangeAll(sends, func(envelope bridge.Envelope) string { return envelope.Address.Name })
	if err != nil {
		return bridge.Unknown, err
	}
	return answer.outcome, answer.reason
}

// chooseStream finds the one stream that all the sends go to.
func (t transactor) chooseStream(ctx context.Context, sends []bridge.Envelope) (bridge.Outcome, error) {
	chosen, seen := jetstream.StreamConfig{}, map[message.Address]bool{}
	for _, send := range sends {
		if seen[send.Address] {
			continue
		}
		seen[send.Address] = true
		if err := checkAddress(send.Address, false); err != nil {
			return bridge.Refused, err
		}
		to := &connection{link: t.link, kind: send.Address.Kind, subject: send.Address.Name}
		stream, err := to.streamToSend(ctx)
		if stream != nil {
			err = to.in(stream).checkKeeps(ctx)
		}
		if err != nil {
			return bridge.TryLater, err
		}
		if stream == nil || !stream.CachedInfo().Config.AllowAtomicPublish {
			return bridge.Refused, fmt.Errorf("%w: %s is not in a stream with allow_atomic", bridge.ErrNoTransactions, send.Address)
		}
		config := stream.CachedInfo().Config
		if chosen.Name != "" && chosen.Name != config.Name {
			return bridge.Refused, fmt.Errorf("%w: the sends span the streams %q and %q", bridge.ErrNoTransactions, chosen.Name, config.Name)
		}
		chosen = config
	}
	t.storeIn(chosen)
	return bridge.Accepted, nil
}
