package stomp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// A transactor commits as a sink does on ActiveMQ: only after a receipt has shown that
// no frame of the transaction was refused. Short of that, closing rolls it back.
type transactor struct {
	conn    *conn
	source  *source // or nil
	timeout time.Duration
}

func (b *broker) OpenTransactor(ctx context.Context, spec *bridge.SourceSpec) (bridge.Transactor, error) {
	c, err := b.dial(ctx)
	if err != nil {
		return nil, err
	}
	if c.dialect != activeMQ {
		c.close()
		return nil, fmt.Errorf("%w: over STOMP, only those of ActiveMQ Classic are atomic and confirmed", bridge.ErrNoTransactions)
	}
	t := &transactor{conn: c, timeout: b.endpoint.SilenceLimit()}
	if spec != nil {
		c.close()
		if t.source, err = b.openSource(ctx, *spec); err != nil {
			return nil, err
		}
		t.conn = t.source.conn
	}
	return t, nil
}

var errNoSource = errors.New("the transactor was opened without a source")

func (t *transactor) Receive(ctx context.Context, batch []bridge.Delivery) ([]bridge.Delivery, error) {
	if t.source == nil {
		return batch, errNoSource
	}
	return t.source.Receive(ctx, batch)
}

func (t *transactor) Commit(ctx context.Context, sends []bridge.Envelope, acks []bridge.Tag) (bridge.Outcome, error) {
	if len(acks) > 0 && t.source == nil {
		return bridge.Refused, errNoSource
	}
	id, begin := newTransaction()
	frames := append(make([]*frame.Frame, 0, 1+len(sends)), begin)
	for _, envelope := range sends {
		send, err := encodeFor(envelope.Address, envelope.Message)
		if err != nil {
			return bridge.Refused, fmt.Errorf("%s: %w", envelope.Address, err)
		}
		send.Header.Add(frame.Transaction, id)
		frames = append(frames, send)
	}
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	outcome, err := t.commit(ctx, id, frames, acks)
	if err != nil {
		t.conn.socket.Close()
	}
	return outcome, err
}

func encodeFor(address message.Address, m *message.Message) (*frame.Frame, error) {
	destination, err := activeMQ.destination(address, sending)
	if err != nil {
		return nil, err
	}
	send, _, err := (&encoder{dialect: activeMQ, destination: destination}).encode(m)
	return send, err
}

func (t *transactor) commit(ctx context.Context, id string, frames []*frame.Frame, acks []bridge.Tag) (bridge.Outcome, error) {
	if t.source != nil {
		t.source.setFlushing(true)
		defer t.source.setFlushing(false)
	}
	spare, begin := newTransaction()
	err := t.stage(ctx, id, frames, acks)
	if err == nil {
		err = t.conn.call(ctx, begin)
	}
	if blamesMessage(err) {
		return bridge.Refused, err
	} else if err != nil {
		return bridge.TryLater, err
	}
	if err := t.conn.call(ctx, frame.New(frame.COMMIT, frame.Transaction, id)); err != nil {
		return bridge.Unknown, err
	}
	// ActiveMQ searches a list of all transacted acks at each commit, and only an abort empties it.
	t.conn.queue(frame.New(frame.ABORT, frame.Transaction, spare))
	return bridge.Accepted, nil
}

// stage sends all but the COMMIT. The first SEND to each address waits for a receipt, since
// ActiveMQ may otherwise object to an address too late to tell that nothing was committed.
func (t *transactor) stage(ctx context.Context, id string, frames []*frame.Frame, acks []bridge.Tag) error {
	reached := map[string]bool{}
	for _, f := range frames {
		if destination := f.Header.Get(frame.Destination); destination == "" || reached[destination] {
			t.conn.queue(f)
		} else if err := t.conn.call(ctx, f); err != nil {
			return err
		} else {
			reached[destination] = true
		}
	}
	if t.source == nil {
		return nil
	}
	return t.source.ack(acks, frame.Transaction, id)
}

func (t *transactor) Close() error {
	if t.source != nil {
		close(t.source.closing)
	}
	t.conn.leave(context.Background())
	return nil
}
