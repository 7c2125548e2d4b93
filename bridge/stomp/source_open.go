package stomp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/internal/prefetch"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	activeMQPrefetch   = "activemq.prefetchSize"
	rabbitPrefetch     = "prefetch-count"
	selectorHeader     = "selector"
	subscriptionHeader = "activemq.subscriptionName"
)

func (b *broker) OpenSource(ctx context.Context, spec bridge.SourceSpec) (bridge.Source, error) {
	s, err := b.openSource(ctx, spec)
	if errors.Is(err, errNoSubscription) {
		if err := b.makeRabbitSubscription(ctx, spec); err != nil {
			return nil, fmt.Errorf("making subscription %q to %s: %w", spec.Subscription, spec.Address, err)
		}
		s, err = b.openSource(ctx, spec)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (b *broker) openSource(ctx context.Context, spec bridge.SourceSpec) (*source, error) {
	if err := checkTopicSpec(spec); err != nil {
		return nil, fmt.Errorf("%s: %w", spec.Address, err)
	}
	spec.Window = min(cmp.Or(spec.Window, defaultWindow), maxWindow)
	spec.MaxMessageSize = cmp.Or(spec.MaxMessageSize, defaultMaxMessageSize)
	spec.WindowBytes = cmp.Or(spec.WindowBytes, defaultMaxMessageSize)
	s := &source{
		broker: b, spec: spec, timeout: b.endpoint.SilenceLimit(),
		varies:   spec.Address.Kind == message.Raw || spec.Address.Kind == message.Topic && hasWildcard(spec.Address.Name),
		prefetch: b.lessonsFor(spec.Address).prefetchFor(spec.Window),
		window:   prefetch.NewWindow[string](prefetch.Load{Count: spec.Window, Bytes: spec.WindowBytes}),
		arrived:  wake.NewSignal(), acked: wake.NewSignal(), closing: make(chan struct{}),
	}
	var err error
	switch {
	case spec.Address == message.Address{Kind: message.TemporaryQueue}:
		s.conn, err = connect(ctx, b.endpoint, connectOptions{maxBody: spec.MaxMessageSize})
	case spec.Address.IsTemporary():
		err = fmt.Errorf("only the connection that made %s can read it", spec.Address)
	default:
		s.conn, s.destination, err = b.attachFenced(ctx, spec)
	}
	if err != nil {
		return nil, err
	}
	if err := s.start(ctx); err != nil {
		close(s.closing)
		s.conn.leave(ctx)
		if spec.Selector != "" && brokerSaid(err, "couldn't create topicsubscription") {
			err = fmt.Errorf("%w, as it does of a selector that is not valid", err)
		}
		return nil, fmt.Errorf("subscribing to %s: %w", spec.Address, s.explain(err))
	}
	return s, nil
}

func (s *source) start(ctx context.Context) (err error) {
	if s.spec.Selector != "" && s.conn.dialect != activeMQ && s.conn.dialect != artemis {
		return bridge.ErrNoSelectors
	}
	if s.conn.dialect == activeMQ {
		if err := fitsActiveMQ([]wire.Header{{Name: selectorHeader, Value: s.spec.Selector}, {Name: subscriptionHeader, Value: s.spec.Subscription}}); err != nil {
			return err
		}
	}
	s.brokerID, err = s.broker.identify(ctx, s.conn, s.spec.Address)
	switch {
	case err != nil:
		return err
	case s.spec.Subscription != "":
		return s.subscribeDurably(ctx)
	case s.spec.Address.IsTemporary():
		return s.subscribeToReplies(ctx)
	default:
		return s.subscribe(ctx)
	}
}

func (s *source) subscribe(ctx context.Context, headers ...string) error {
	if s.mayBeQuorum() {
		if err := s.guardAgainstWear(ctx); err != nil {
			return err
		}
		s.window.SortFirst(uint64(s.prefetch))
		// The lock can be free a moment before the queue has its holder's messages back.
		if err := s.outwaitQuorumQueue(ctx); err != nil {
			return err
		}
	}
	// Messages may come first and fill the window, and the receipt would then never be read.
	errDelivering := errors.New("the broker delivers")
	ctx, subscribed := context.WithCancelCause(ctx)
	defer subscribed(nil)
	s.conn.setReceiver(func(f *inbound) error {
		s.conn.setReceiver(s.deliver)
		err := s.deliver(f)
		subscribed(errDelivering)
		return err
	})
	frames := []*frame.Frame{s.subscribeFrame(headers)}
	if s.browses() {
		// Asked for a receipt, ActiveMQ would start the browser with no prefetch.
		frames = append(frames, barrier()...)
	}
	if err := s.conn.call(ctx, frames...); !errors.Is(err, errDelivering) {
		return err
	}
	return nil
}

func (s *source) subscribeFrame(headers []string) *frame.Frame {
	subscribe := frame.New(frame.SUBSCRIBE, frame.Id, "source", frame.Destination, s.destination, frame.Ack, "client-individual")
	subscribe.Header.AddHeader(frame.NewHeader(headers...))
	if s.spec.Selector != "" {
		subscribe.Header.Add(selectorHeader, s.spec.Selector)
	}
	if s.browses() {
		subscribe.Header.Add(browserHeader, "true")
	}
	switch s.conn.dialect {
	case activeMQ:
		subscribe.Header.Add(activeMQPrefetch, strconv.Itoa(s.prefetch))
	case rabbitMQ:
		subscribe.Header.Add(rabbitPrefetch, strconv.Itoa(s.prefetch))
	case artemis:
		subscribe.Header.Add("consumer-window-size", strconv.Itoa(min(s.spec.WindowBytes, math.MaxInt32)))
		if routing := artemisRouting[s.spec.Address.Kind]; routing != "" {
			subscribe.Header.Add("subscription-type", routing)
		}
	}
	return subscribe
}
