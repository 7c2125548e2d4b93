package amqp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// The filter by which Qpid JMS passes on a selector.
const (
	selectorFilter     = "jms-selector"
	selectorDescriptor = 0x0000468C00000004
)

func (b *broker) OpenSource(ctx context.Context, spec bridge.SourceSpec) (bridge.Source, error) {
	switch isTopic := spec.Address.Kind == message.Topic; {
	case isTopic && spec.Subscription == "" && !spec.MayLose:
		return nil, fmt.Errorf("reading %v: %w", spec.Address, bridge.ErrCannotRedeliver)
	case !isTopic && spec.Subscription != "", spec.Shared && spec.Subscription == "":
		return nil, fmt.Errorf("reading %v: a subscription needs a topic and a name", spec.Address)
	}
	ctx, cancel := b.opening(ctx)
	defer cancel()
	c, err := b.lease(ctx, spec)
	if err != nil {
		return nil, err
	}
	address, err := locate(ctx, c.connection, spec.Address, b.endpoint.Create && !spec.Peek)
	if err != nil {
		_ = c.release(ctx, nil) // it holds nothing yet
		return nil, err
	}
	s := &source{
		conn: c, address: address, maxSize: spec.MaxMessageSize, wake: wake.NewSignal(),
		window: newWindow(spec.Window, spec.WindowBytes),
	}
	s.drained.L = &s.mu
	if err := s.open(ctx, b, spec); err != nil {
		s.fail(err)
		_ = s.leave(ctx) // why it failed to open matters more
		return nil, s.err
	}
	s.update(func() { s.quietSince = time.Now() }) // and gives the first credit
	s.workers.Go(func() {
		err := s.watch(b.endpoint.SilenceLimit())
		s.link.end(err)
		s.fail(err)
	})
	return s, nil
}

func (s *source) open(ctx context.Context, b *broker, spec bridge.SourceSpec) (err error) {
	options := &amqp.ReceiverOptions{
		Credit:                    -1, // the window gives it
		SourceCapabilities:        capabilities(s.address),
		RequestedSenderSettleMode: amqp.SenderSettleModeUnsettled.Ptr(),
	}
	if spec.Selector != "" {
		options.Filters = []amqp.LinkFilter{amqp.NewLinkFilter(selectorFilter, selectorDescriptor, spec.Selector)}
	}
	if s.address.Kind == message.Topic {
		if err := s.conn.checkTopic(s.address.Name, true); err != nil {
			return fmt.Errorf("%w: %w", bridge.ErrBadAddress, err)
		}
		s.wildcard = hasWildcard(s.address.Name)
		if s.traits.BrokerID, err = b.identify(ctx, s.conn.connection); err != nil {
			return err
		}
	}
	var from string
	switch {
	case s.address == message.Address{Kind: message.TemporaryQueue}:
		options.DynamicAddress, options.SourceExpiryPolicy = true, amqp.ExpiryPolicyLinkDetach
	case s.conn.rabbit:
		from, err = s.prepareRabbit(ctx, b, spec, options)
	default:
		from, err = s.prepareJMS(b, spec, options)
	}
	if err != nil {
		return err
	}
	return s.attach(ctx, from, options)
}

// prepareRabbit returns the address of the queue to read, once it may be read.
func (s *source) prepareRabbit(ctx context.Context, b *broker, spec bridge.SourceSpec, options *amqp.ReceiverOptions) (from string, err error) {
	queue := s.address
	switch queue.Kind {
	case message.Topic:
		queue.Kind = message.Queue
		options.SourceCapabilities = capabilities(queue)
		if queue.Name, err = s.conn.subscribeRabbit(ctx, spec); err != nil || spec.Subscription == "" {
			return s.conn.spell(queue), err
		}
	case message.Raw, message.TemporaryTopic:
		return "", errors.New("an exchange cannot be read: bind a queue to it, and read that")
	}
	state, err := b.takeOverRabbit(ctx, s.conn, queue.Name, spec)
	switch state.Type {
	case "stream":
		return "", errors.New("it is a stream, which keeps no reader's place, so messages would be missed: use a classic or quorum queue")
	case "quorum":
		s.quorum = true
		s.traits.LimitsDeliveries = deliveryLimit(state) >= 0
		if spec.Peek && s.traits.LimitsDeliveries {
			return "", errors.New("a peek counts as a delivery, and this quorum queue discards a message after too many: its x-delivery-limit is not -1")
		}
		if err == nil && s.traits.LimitsDeliveries {
			err = s.guardAgainstWear(ctx, queue.Name, state, spec)
		}
		// Sorting takes the whole backlog, of which a shared reader should take its share.
		if state.Consumers == 0 && !spec.Shared {
			s.window.SortFirst(state.Ready)
		}
	}
	return s.conn.spell(queue), err
}

// prepareJMS is prepareRabbit for any other broker.
func (s *source) prepareJMS(b *broker, spec bridge.SourceSpec, options *amqp.ReceiverOptions) (from string, err error) {
	s.traits.LimitsDeliveries = true
	from = s.address.Name
	switch {
	case s.address.Kind == message.Topic:
		from, options.SourceExpiryPolicy = s.conn.pattern(from), amqp.ExpiryPolicyLinkDetach
		if spec.Subscription == "" {
			return from, nil // nothing outlives a lost connection, so there is nothing to wait for
		}
		if err := s.conn.subscribeJMS(spec, options); err != nil {
			return "", err
		}
	case spec.Peek:
		options.SourceDistributionMode = amqp.SourceDistributionModeCopy
	}
	return from, b.outwait(s.conn.connection, spec.LostAt)
}

func (s *source) attach(ctx context.Context, from string, options *amqp.ReceiverOptions) (err error) {
	options.Name = cmp.Or(options.Name, rand.Text())
	s.link.receiver = s
	defer s.link.expect(s.conn.socket, options.Name)()
	if s.session, err = s.conn.NewSession(ctx, nil); err != nil {
		return err
	}
	if s.receiver, err = s.session.NewReceiver(ctx, from, options); err != nil {
		return err
	}
	// A broker repeats the filters that it applies. It has had no credit yet.
	if len(options.Filters) > 0 && s.receiver.LinkSourceFilterValue(selectorFilter) == nil {
		return bridge.ErrNoSelectors
	}
	if options.DynamicAddress {
		if s.address = s.conn.read(s.receiver.Address(), message.TemporaryQueue); s.address.Name == "" {
			return errors.New("the broker makes no temporary queues")
		}
		s.traits.ReplyAddress = s.address
	}
	return nil
}
