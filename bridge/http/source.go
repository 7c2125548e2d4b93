package http

import (
	"context"
	"fmt"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// source hands a route what is posted. It never delivers anything twice: a post
// that is not acknowledged fails, and its sender still has the message.
type source struct {
	listener *Listener
	reader   Reader
	spec     bridge.SourceSpec
	ready    wake.Signal

	waiting      []posted
	waitingBytes int
	unacked      map[bridge.Tag]claim
	unackedBytes int
	lastTag      bridge.Tag
}

type posted struct {
	claim
	delivery bridge.Delivery
}

// claim is one message's share of a post and of the window.
type claim struct {
	post *post
	size int
}

// OpenSource attaches a route to a queue, or to the topics that its address covers.
func (l *Listener) OpenSource(_ context.Context, spec bridge.SourceSpec) (bridge.Source, error) {
	if err := checkServed(spec.Address); err != nil {
		return nil, err
	}
	if spec.Selector != "" {
		return nil, bridge.ErrNoSelectors
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.covering = nil
	reader := Reader{Route: spec.Reader.Route, From: spec.Address}
	for other, attached := range l.readers {
		if other != reader && (other.From != reader.From || reader.From.Kind != message.Queue) {
			continue
		}
		if attached != nil {
			return nil, fmt.Errorf("the route %q already reads %s; several routes can share a topic, not a queue", other.Route, pathOf(other.From))
		}
		delete(l.readers, other)
	}
	s := &source{listener: l, reader: reader, spec: spec, ready: wake.NewSignal(), unacked: map[bridge.Tag]claim{}}
	l.readers[reader] = s
	l.room.Wake()
	return s, nil
}

func (s *source) fills(count, bytes int) bool {
	return count >= max(s.spec.Window, 1) || s.spec.WindowBytes > 0 && bytes >= s.spec.WindowBytes
}

// isFull lets in a batch of any size while there is room for one message.
func (s *source) isFull() bool {
	return s.fills(len(s.waiting)+len(s.unacked), s.waitingBytes+s.unackedBytes)
}

func (s *source) enqueue(p *post, deliveries []bridge.Delivery) {
	for _, delivery := range deliveries {
		size := delivery.Message.Size()
		s.waiting = append(s.waiting, posted{claim{p, size}, delivery})
		s.waitingBytes += size
	}
	s.ready.Raise()
}

// withdraw forgets the messages of a post that the route has not yet seen.
func (s *source) withdraw(p *post) {
	s.waiting = slices.DeleteFunc(s.waiting, func(item posted) bool {
		if item.post == p {
			s.waitingBytes -= item.size
		}
		return item.post == p
	})
	s.listener.room.Wake()
}

func (s *source) Receive(ctx context.Context, batch []bridge.Delivery) ([]bridge.Delivery, error) {
	for had := len(batch); ; {
		if batch = s.take(batch); len(batch) > had {
			return batch, nil
		}
		select {
		case <-s.ready:
		case <-ctx.Done():
			return batch, ctx.Err()
		case <-s.listener.closing:
			return batch, errClosed
		}
	}
}

func (s *source) take(batch []bridge.Delivery) []bridge.Delivery {
	s.listener.mu.Lock()
	defer s.listener.mu.Unlock()
	for room := max(cap(batch)-len(batch), 1); room > 0 && len(s.waiting) > 0 && !s.fills(len(s.unacked), s.unackedBytes); room-- {
		item := s.waiting[0]
		s.waiting[0] = posted{}
		s.waiting = s.waiting[1:]
		s.waitingBytes -= item.size
		s.unackedBytes += item.size
		s.lastTag++
		s.unacked[s.lastTag], item.delivery.Tag = item.claim, s.lastTag
		batch = append(batch, item.delivery)
	}
	return batch
}

func (s *source) Ack(tags []bridge.Tag) error {
	s.listener.mu.Lock()
	defer s.listener.mu.Unlock()
	for _, tag := range tags {
		acked, found := s.unacked[tag]
		if !found {
			return fmt.Errorf("the delivery %d awaits no ack", tag)
		}
		delete(s.unacked, tag)
		s.unackedBytes -= acked.size
		if acked.post.awaited--; acked.post.awaited == 0 && acked.post.failure == "" {
			close(acked.post.done)
		}
	}
	if len(s.waiting) > 0 {
		s.ready.Raise()
	}
	s.listener.room.Wake()
	return nil
}

func (*source) Flush(context.Context) error { return nil }

func (*source) Traits() bridge.SourceTraits { return bridge.SourceTraits{} }

// Depth is how many messages have been posted and not yet received.
func (s *source) Depth(context.Context) (int64, error) {
	s.listener.mu.Lock()
	defer s.listener.mu.Unlock()
	return int64(len(s.waiting)), nil
}

func (s *source) Close(context.Context) error {
	l := s.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	reason := fmt.Sprintf("the route %q stopped before it confirmed it", s.reader.Route)
	for _, item := range s.waiting {
		item.post.fail(reason)
	}
	for _, item := range s.unacked {
		item.post.fail(reason)
	}
	s.waiting, s.unacked, l.covering = nil, nil, nil
	if l.readers[s.reader] = nil; l.expected != nil && !l.expected[s.reader] {
		delete(l.readers, s.reader)
	}
	l.room.Wake()
	return nil
}
