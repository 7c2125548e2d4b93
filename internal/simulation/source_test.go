package simulation

import (
	"context"
	"errors"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

var (
	errCut  = errors.New("the connection was cut")
	errDown = errors.New("the broker is down")
)

// sourceQueue is the broker that the route reads. The world's lock guards it.
type sourceQueue struct {
	messages []*message.Message
	acked    []bool
	attached *source
}

func (q *sourceQueue) isEmpty() bool { return !slices.Contains(q.acked, false) }

func (q *sourceQueue) cut() {
	if q.attached != nil {
		close(q.attached.broken)
		q.attached = nil
	}
}

// source is one connection. Its deliveries and acks move only when a step moves them.
type source struct {
	world  *world
	window int
	broken chan struct{}
	inbox  chan []bridge.Delivery

	next, unacked int
	acksOnTheWay  []bridge.Tag
}

// sourceBroker is the source as one run of the router sees it.
type sourceBroker struct {
	bridge.Broker
	process *process
}

func (b sourceBroker) OpenSource(_ context.Context, spec bridge.SourceSpec) (bridge.Source, error) {
	w := b.process.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if b.process.dead {
		return nil, errDown
	}
	w.source.cut()
	w.source.attached = &source{world: w, window: spec.Window, broken: make(chan struct{}), inbox: make(chan []bridge.Delivery, 1)}
	return w.source.attached, nil
}

// deliver hands over up to count messages, if the last batch has been taken.
func (s *source) deliver(count int) {
	queue := &s.world.source
	var batch []bridge.Delivery
	for ; len(s.inbox) == 0 && s.next < len(queue.messages) && s.unacked < s.window && len(batch) < count; s.next++ {
		if !queue.acked[s.next] {
			delivery := bridge.Delivery{Tag: bridge.Tag(s.next), Message: queue.messages[s.next]}
			if s.world.brokerGivesKeys {
				delivery.Origin = bridge.KeyOf("source").At(uint64(s.next))
			}
			batch = append(batch, delivery)
			s.unacked++
		}
	}
	if len(batch) > 0 {
		s.inbox <- batch
	}
}

func (s *source) landAcks() {
	for _, tag := range s.acksOnTheWay {
		if s.world.source.acked[tag] {
			s.world.violate("message %d was acknowledged twice", tag)
		}
		s.world.source.acked[tag] = true
		s.unacked--
	}
	s.acksOnTheWay = nil
}

func (s *source) Receive(ctx context.Context, batch []bridge.Delivery) ([]bridge.Delivery, error) {
	select { // a select of all three would choose by chance
	case <-s.broken:
		return nil, errCut
	default:
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	select {
	case deliveries := <-s.inbox:
		return append(batch, deliveries...), nil
	case <-s.broken:
		return nil, errCut
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *source) whileAttached(act func()) error {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	if s.world.source.attached != s {
		return errCut
	}
	act()
	return nil
}

func (s *source) Ack(tags []bridge.Tag) error {
	return s.whileAttached(func() { s.acksOnTheWay = append(s.acksOnTheWay, tags...) })
}

func (s *source) Flush(context.Context) error { return s.whileAttached(s.landAcks) }

func (s *source) Close(context.Context) error {
	return s.whileAttached(func() {
		s.landAcks()
		s.world.source.cut()
	})
}

func (s *source) Traits() bridge.SourceTraits { return bridge.SourceTraits{} }
