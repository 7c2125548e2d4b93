package nats

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// peeker reads a stream's messages by their numbers, which no consumer notices.
type peeker struct {
	*queue
	next    uint64
	decoder decoder
}

// openPeeker starts after what the reader has acknowledged, if it has a place.
func openPeeker(ctx context.Context, q *queue, spec bridge.SourceSpec) (bridge.Source, error) {
	p := &peeker{queue: q, next: 1}
	// An error says that the place is in use or is another's, which does not matter here.
	if _, place, _ := q.chooseConsumer(ctx, readerOf(spec), ""); place != nil {
		p.next = place.AckFloor.Stream + 1
		if place.NumAckPending == 0 {
			p.next = place.Delivered.Stream + 1
		}
	} else if q.isTopic() {
		return nil, fmt.Errorf("subscription %q of topic %q %w", readerOf(spec).Name, q.subject, bridge.ErrMissing)
	}
	return p, nil
}

func (p *peeker) Receive(ctx context.Context, batch []bridge.Delivery) ([]bridge.Delivery, error) {
	for {
		stored, err := p.nextStored(ctx, p.subject, p.next)
		if err == nil && stored.Seq > 0 {
			p.next = stored.Seq + 1
			return append(batch, p.deliveryOf(stored)), nil
		}
		if err == nil {
			err = wake.After(ctx, 4*pollInterval)
		}
		if err != nil {
			return batch, p.explain(err)
		}
	}
}

func (p *peeker) deliveryOf(stored storedMessage) bridge.Delivery {
	d, msg := bridge.Delivery{Tag: bridge.Tag(stored.Seq)}, &nats.Msg{Subject: stored.Subject, Data: stored.Data}
	if len(stored.Hdrs) > 0 {
		var err error
		if msg.Header, err = nats.DecodeHeadersMsg(stored.Hdrs); err != nil {
			d.Unreadable = errBadHeaders
			return d
		}
	}
	d.Message, d.Unreadable = p.decoder.decode(msg, p.kind)
	return d
}

func (p *peeker) Ack(tags []bridge.Tag) error {
	if len(tags) > 0 {
		return errors.New("a source that peeks acknowledges nothing")
	}
	return nil
}

func (p *peeker) Flush(context.Context) error { return nil }
func (p *peeker) Traits() bridge.SourceTraits { return bridge.SourceTraits{BrokerID: p.brokerID} }

func (p *peeker) Close(context.Context) error {
	p.close()
	return nil
}
