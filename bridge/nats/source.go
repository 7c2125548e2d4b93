package nats

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// source reads a durable pull consumer. Its order rests on three things:
//
//   - It starts with every message that the consumer has pending, in stream order.
//   - From then on it sees every delivery that the consumer makes, or it breaks.
//     The consumer numbers them, so a gap shows.
//   - So a delivery at or below the newest stream sequence seen is a repeat of one
//     that it has handed out, and is dropped. Any other is the next in the stream.
//
// None of that holds for a shared subscription, which has no order.
type source struct {
	*consumer
	origin  bridge.Key
	window  amount
	watcher sync.WaitGroup

	// Only Receive uses these.
	ready   []delivery
	decoder decoder

	mu     sync.Mutex
	puller *puller
	newest uint64
	// unacked is keyed by stream sequence.
	unacked      map[bridge.Tag]receipt
	unackedBytes int
	// lastAck is the subject of the newest ack that is not flushed. Only Ack and Flush use it.
	lastAck string
}

// receipt is what it takes to acknowledge a delivery and free its room.
type receipt struct {
	subject string
	size    int
}

func openSource(ctx context.Context, q *queue, spec bridge.SourceSpec) (bridge.Source, error) {
	c, err := claimConsumer(ctx, q, spec)
	if err != nil {
		return nil, err
	}
	s := &source{consumer: c, window: amount{spec.Window, spec.WindowBytes}, unacked: map[bridge.Tag]receipt{}}
	if err := s.start(ctx, spec.Reader); err != nil {
		return nil, err
	}
	s.watcher.Go(func() { s.fail(s.watch()) })
	if s.sharedByReaders {
		s.watcher.Go(func() { s.fail(s.keepAlive()) })
	}
	return s, nil
}

func (s *source) start(ctx context.Context, reader bridge.Reader) error {
	// The stream is read between two sights of our consumer, which would not outlive
	// it. So it is the very stream that the consumer delivers from.
	stream, err := s.current(ctx)
	if err != nil {
		return err
	}
	s.origin = bridge.KeyOf(stream.Config.Name, strconv.FormatInt(stream.Created.UnixNano(), 10))
	state, err := s.state(ctx)
	if err != nil {
		return err
	}
	if s.sharedByReaders {
		if s.puller, err = newPuller(s.consumer, s.window, 0); err != nil {
			return err
		}
		return s.refill()
	}
	// A reader with no destinations picks messages, and must not see those again.
	if len(reader.Destinations) > 0 {
		if state, err = s.fitWindow(ctx, state, s.window.messages); err != nil {
			return err
		}
	}
	if s.puller, err = newPuller(s.consumer, s.window, state.Delivered.Consumer); err != nil {
		return err
	}
	reclaimed, err := s.puller.reclaim(ctx, state)
	if err != nil {
		return err
	}
	for _, d := range reclaimed {
		s.admit(d)
	}
	return s.refill()
}

func (s *source) Traits() bridge.SourceTraits { return bridge.SourceTraits{BrokerID: s.brokerID} }

func (s *source) Receive(ctx context.Context, batch []bridge.Delivery) ([]bridge.Delivery, error) {
	room := max(cap(batch)-len(batch), 1)
	for len(s.ready) == 0 && s.life.Err() == nil {
		select {
		case first := <-s.puller.arrivals:
			if err := s.take(first, room); err != nil {
				s.fail(err)
			}
		case <-s.life.Done():
		case <-ctx.Done():
			return batch, ctx.Err()
		}
	}
	if err := context.Cause(s.life); err != nil {
		return batch, err
	}
	taken := s.ready[:min(room, len(s.ready))]
	for _, d := range taken {
		m, unreadable := s.decoder.decode(d.Msg, s.kind)
		if m != nil {
			m.Redeliveries = uint32(d.count - 1)
		}
		batch = append(batch, bridge.Delivery{
			Tag: bridge.Tag(d.streamSequence), Message: m, Origin: s.origin.At(d.streamSequence), Unreadable: unreadable,
		})
	}
	clear(taken)
	if len(taken) == len(s.ready) {
		s.ready = s.ready[:0]
	} else {
		s.ready = s.ready[len(taken):]
	}
	return batch, nil
}

// take moves msg, and what has arrived behind it, to the ready deliveries.
func (s *source) take(msg *nats.Msg, room int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		d, err := s.puller.accept(msg)
		if err != nil {
			return err
		}
		s.admit(d)
		if len(s.ready) >= room || len(s.puller.arrivals) == 0 {
			return s.refill()
		}
		msg = <-s.puller.arrivals
	}
}

// admit passes over a repeat, and a status.
func (s *source) admit(d delivery) {
	repeat := d.streamSequence <= s.newest
	if s.sharedByReaders {
		_, repeat = s.unacked[bridge.Tag(d.streamSequence)]
	}
	if repeat || d.Msg == nil {
		return
	}
	s.newest = d.streamSequence
	s.unacked[bridge.Tag(d.streamSequence)] = receipt{d.Reply, d.Size()}
	s.unackedBytes += d.Size()
	s.ready = append(s.ready, d)
}

func (s *source) refill() error {
	return s.puller.request(s.window.minus(amount{len(s.unacked), s.unackedBytes}))
}

func (s *source) Ack(tags []bridge.Tag) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.life); err != nil {
		return err
	}
	for _, tag := range tags {
		receipt, found := s.unacked[tag]
		if !found {
			return fmt.Errorf("message %d of stream %q awaits no ack from this source", tag, s.info.Config.Name)
		}
		delete(s.unacked, tag)
		s.unackedBytes -= receipt.size
		s.lastAck = receipt.subject
		if err := s.core.Publish(receipt.subject, nil); err != nil {
			return s.explain(err)
		}
	}
	return s.refill()
}

func (s *source) Flush(ctx context.Context) error {
	if s.lastAck == "" {
		return nil
	}
	defer s.abortWith(ctx)()
	// The server handles acks in order, so its answer to the last, sent again, covers all.
	_, err := ask(s.life, s.link, func(ctx context.Context) (*nats.Msg, error) { return s.core.RequestWithContext(ctx, s.lastAck, nil) })
	if err == nil && isReplicated(s.info.Cluster) {
		_, err = s.state(s.life) // unless the others went to an earlier leader
	}
	if err != nil {
		err = fmt.Errorf("%s may not have the last acks: %w", s.consumer, s.explain(err))
		s.fail(err)
		return err
	}
	s.lastAck = ""
	return nil
}

func (s *source) Close(ctx context.Context) error {
	defer s.watcher.Wait()
	defer s.close()
	if err := s.Flush(ctx); err != nil || !s.sharedByReaders {
		return err
	}
	return s.handBack(ctx)
}
