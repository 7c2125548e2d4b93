package stomp

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// A settler sends to ActiveMQ, and leaves a marker in each transaction. It holds a
// client ID, which the broker frees only once it has rolled back all that the last
// holder left open. So the markers that it finds on opening are all there will be.
type settler struct {
	*sink
	// anchor is the marker that the last mark named, and newRound says that nothing has been sent since.
	anchor   string
	newRound bool
}

func (b *broker) openSettler(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	ctx, cancel := context.WithTimeout(ctx, b.endpoint.SilenceLimit())
	defer cancel()
	name := StateQueue(spec.Sender)
	c, err := connect(ctx, b.endpoint, connectOptions{clientID: name, maxBody: orderedBatch * keySize})
	if errors.Is(err, errClosedByBroker) || brokerSaid(err, "already connected") {
		err = fmt.Errorf("%w; if the login is right, the broker has yet to drop an earlier connection of this destination", err)
	}
	if err != nil {
		return nil, err
	}
	destination, err := c.dialect.destination(spec.Address, sending)
	if err = errors.Join(c.dialect.checkSettles(), err); err != nil {
		c.close()
		return nil, fmt.Errorf("%s: %w", spec.Address, err)
	}

	s := b.newSink(c, destination, spec, reporter)
	if s.brokerID, err = b.identify(ctx, c, spec.Address); err != nil {
		c.close()
		return nil, err
	}
	s.markers = &markers{conn: c, queue: "/queue/" + name}
	c.setReceiver(func(f *inbound) error {
		if f.command == frame.MESSAGE {
			s.markers.take(f)
			return nil
		}
		return s.confirm(f)
	})
	if err := s.markers.open(ctx); err != nil {
		c.close()
		return nil, fmt.Errorf("cannot use queue %s, which records what was sent and which the user must be allowed to create, write and read: %w", name, err)
	}
	s.start(ctx)
	return &settler{sink: s}, nil
}

func (d *dialect) checkSettles() error {
	switch d {
	case activeMQ:
		return nil
	case rabbitMQ:
		return fmt.Errorf("%w: RabbitMQ's queues detect no duplicates, and its transactions are not atomic", bridge.ErrCannotSettle)
	case artemis:
		return fmt.Errorf("%w over STOMP: reach Artemis by an amqp URL, and set duplicate_window", bridge.ErrCannotSettle)
	default:
		return fmt.Errorf("%w: of STOMP brokers, only ActiveMQ Classic can", bridge.ErrCannotSettle)
	}
}

func (s *settler) Mark() []byte {
	s.anchor, s.newRound = s.markers.newestName(), true
	return []byte(s.anchor)
}

func (s *settler) Send(ctx context.Context, batch []bridge.Envelope) error {
	// Only now is the mark sure to be stored, so that no earlier round can be in doubt.
	if s.newRound {
		s.newRound = false
		s.markers.removeAllBut(s.anchor)
	}
	return s.sink.Send(ctx, batch)
}

func (s *settler) Settle(_ context.Context, doubt bridge.Doubt) ([]bridge.Verdict, error) {
	committed, whole := s.markers.since(string(doubt.Mark))
	verdicts := make([]bridge.Verdict, len(doubt.Keys))
	for i, key := range doubt.Keys {
		if committed[key] {
			verdicts[i] = bridge.Arrived
		} else if whole {
			verdicts[i] = bridge.Absent
		}
	}
	return verdicts, nil
}
