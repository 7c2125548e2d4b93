package stomp

import (
	"context"

	"golang.org/x/time/rate"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
)

func (b *broker) OpenSink(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	if !spec.Sender.IsZero() {
		return b.openSettler(ctx, spec, reporter)
	}
	borrows := b.pool.join()
	open := b.openOwner
	if borrows {
		open = b.openBorrower
	}
	s, err := open(ctx, spec, reporter)
	if err != nil {
		b.pool.leave(borrows)
		return nil, err
	}
	s.start(ctx)
	return s, nil
}

func (b *broker) openOwner(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (*sink, error) {
	c, destination, err := b.attach(ctx, spec.Address, sending, connectOptions{})
	if err != nil {
		return nil, err
	}
	s := b.newSink(c, destination, spec, reporter)
	if s.brokerID, err = b.identify(ctx, c, spec.Address); err != nil {
		c.close()
		return nil, err
	}
	c.setReceiver(s.confirm)
	return s, nil
}

func (b *broker) openBorrower(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (*sink, error) {
	c, err := b.pool.borrow(ctx)
	if err != nil {
		return nil, err
	}
	defer b.pool.giveBack(c)
	destination, err := c.reach(ctx, spec.Address, sending)
	if err != nil {
		return nil, err
	}
	s := b.newSink(c, destination, spec, reporter)
	s.borrows, s.conn, s.outage = true, nil, b.pool.outage.Load()
	s.brokerID, err = b.identify(ctx, c, spec.Address)
	return s, err
}

func (b *broker) newSink(c *conn, destination string, spec bridge.SinkSpec, reporter bridge.Reporter) *sink {
	return &sink{
		broker: b, address: spec.Address, conn: c, lessons: b.lessonsFor(spec.Address), reporter: reporter,
		batches: make(chan []bridge.Envelope, maxWaitingBatches), stopped: make(chan struct{}),
		encoder: encoder{dialect: c.dialect, destination: destination, kind: spec.Address.Kind},
		pending: map[uint64][]uint64{}, drained: wake.NewSignal(), questions: rate.NewLimiter(rate.Every(questionPause), questionBurst),
	}
}
