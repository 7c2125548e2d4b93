package bridge

import (
	"context"

	"github.com/wasmrouter/wasmrouter/message"
)

// Transaction gathers sends and receives, which happen together at Commit or not
// at all. After Commit or Rollback it begins again. One goroutine uses it.
type Transaction struct {
	producer   Producer
	transactor Transactor
	sends      []Envelope
	// deliveries are those not yet committed, of which Receive has returned the first few.
	deliveries []Delivery
	received   int
}

// Begin opens a connection for transactions that send with the producer's options.
// With a source on the same broker they can receive too. It fails with
// [ErrNoTransactions] where the broker cannot do that.
func (p Producer) Begin(ctx context.Context, source *SourceSpec) (*Transaction, error) {
	transactor, err := openTransactor(ctx, p.broker, source)
	if err != nil {
		return nil, err
	}
	return &Transaction{producer: p, transactor: transactor}, nil
}

// Send adds a message for the producer's address. It stays in memory until Commit.
func (t *Transaction) Send(m *message.Message) error { return t.SendTo(t.producer.address, m) }

// SendTo adds a message for another address on the same broker.
func (t *Transaction) SendTo(address message.Address, m *message.Message) error {
	prepared, err := t.producer.prepare(m)
	if err == nil {
		t.sends = append(t.sends, Envelope{Ref: uint64(len(t.sends)), Message: prepared, Address: address})
	}
	return err
}

// Receive waits for the next message, of which a transaction can hold as many as
// the source's Window. For one that cannot be read it returns the reason, and leaves it on its queue.
func (t *Transaction) Receive(ctx context.Context) (*message.Message, error) {
	if t.received == len(t.deliveries) {
		batch, err := t.transactor.Receive(ctx, make([]Delivery, 0, 1))
		if err != nil {
			return nil, err
		}
		if batch[0].Unreadable != nil {
			return nil, batch[0].Unreadable
		}
		t.deliveries = append(t.deliveries, batch[0])
	}
	t.received++
	return t.deliveries[t.received-1].Message, nil
}

// Commit sends and acknowledges everything, or fails with a [*SendError]. After
// that, close the transaction: unless the outcome is [Unknown], none of it happened.
func (t *Transaction) Commit(ctx context.Context) error {
	defer t.Rollback()
	acks := make([]Tag, t.received)
	for i := range acks {
		acks[i] = t.deliveries[i].Tag
	}
	if len(t.sends)+len(acks) == 0 {
		return nil
	}
	if outcome, err := t.transactor.Commit(ctx, t.sends, acks); outcome != Accepted {
		return &SendError{outcome, err}
	}
	t.deliveries = t.deliveries[len(acks):]
	return nil
}

// Rollback forgets the sends, and makes Receive return the same messages again.
func (t *Transaction) Rollback() { t.sends, t.received = nil, 0 }

// Close disconnects. The broker redelivers what was not committed.
func (t *Transaction) Close() error { return t.transactor.Close() }
