package nats

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
)

const (
	// forever is the consumer's AckWait. A redelivery on a timer would come behind
	// newer messages, so there is none, and nothing to keep alive. The next source
	// takes back what this one leaves.
	forever = 10 * 365 * 24 * time.Hour

	pollInterval = 25 * time.Millisecond
)

// consumer is a durable pull consumer that one source has claimed.
type consumer struct {
	*queue
	name string
	// holder is this source's mark in the metadata.
	holder string
	// sharedByReaders is for a shared subscription, whose sources all have one holder.
	sharedByReaders bool
	config          jetstream.ConsumerConfig
	term            term
}

func (c *consumer) String() string {
	return fmt.Sprintf("consumer %q of stream %q", c.name, c.info.Config.Name)
}

// claimConsumer finds or makes the reader's consumer, and marks it as ours. By
// then nobody else has a pull waiting on it.
func claimConsumer(ctx context.Context, q *queue, spec bridge.SourceSpec) (*consumer, error) {
	c := &consumer{queue: q, holder: rand.Text(), sharedByReaders: spec.Shared && spec.Subscription != ""}
	reader := readerOf(spec)
	if c.sharedByReaders {
		c.holder = "shared-" + digest(q.info.Config.Name, reader.Name)
	}
	name, existing, err := q.chooseConsumer(ctx, reader, c.holder)
	if err != nil {
		return nil, err
	}
	c.name = name
	if err := q.answerRollCall(c.holder); err != nil {
		return nil, err
	}
	save := q.stream.CreateConsumer
	c.config = jetstream.ConsumerConfig{Durable: name, FilterSubject: q.subject, AckPolicy: jetstream.AckExplicitPolicy}
	if q.isTopic() {
		c.config.DeliverPolicy = jetstream.DeliverNewPolicy
	}
	if existing != nil {
		save, c.config = q.stream.UpdateConsumer, existing.Config
		if err := c.checkFit(); err != nil {
			return nil, err
		}
	}
	if existing != nil && !c.sharedByReaders {
		if err := c.outwaitPulls(ctx, existing); err != nil {
			return nil, err
		}
	}
	c.adapt(spec)
	if _, err := ask(ctx, q.link, func(ctx context.Context) (jetstream.Consumer, error) { return save(ctx, c.config) }); err != nil {
		return nil, fmt.Errorf("cannot set up %s: %w", c, err)
	}
	// A server that has restarted answers the first update with the config from before it.
	saved, err := c.consumerInfo(ctx, name)
	if err != nil {
		return nil, err
	}
	if c.config, c.term = saved.Config, termOf(saved.Cluster); c.config.Metadata == nil {
		return nil, fmt.Errorf("%s keeps no metadata: the router needs NATS server 2.10 or later", c)
	}
	return c, nil
}

// checkFit refuses what cannot be changed on a consumer, or should not be.
func (c *consumer) checkFit() error {
	var problem string
	switch {
	case !c.isReadBy(c.config) && c.config.Metadata[subscriptionKey] != "":
		return errOtherTopic(c.info.Config.Name, c.config)
	case !c.isReadBy(c.config):
		problem = fmt.Sprintf("its filter is not %q", c.subject)
	case c.config.AckPolicy != jetstream.AckExplicitPolicy:
		problem = "its ack policy is not explicit"
	case c.config.HeadersOnly:
		problem = "it delivers no bodies"
	default:
		return nil
	}
	return fmt.Errorf("cannot read %s, because %s: name another", c, problem)
}

// adapt leaves the consumer nothing that would redeliver, give up or forget.
func (c *consumer) adapt(spec bridge.SourceSpec) {
	config := &c.config
	config.AckWait, config.BackOff, config.MaxDeliver, config.InactiveThreshold = forever, nil, -1, 0
	config.MaxRequestBatch, config.MaxRequestExpires, config.MaxRequestMaxBytes = 0, 0, 0
	config.MaxAckPending = spec.Window
	if c.sharedByReaders {
		config.AckWait, config.MaxAckPending = sharedAckWait, max(spec.Window, sharedAckPending)
	}
	if limit := c.info.Config.ConsumerLimits.MaxAckPending; limit > 0 {
		config.MaxAckPending = min(config.MaxAckPending, limit)
	}
	metadata := map[string]string{}
	maps.Copy(metadata, config.Metadata)
	metadata[holderKey] = c.holder
	if spec.Subscription != "" {
		metadata[subscriptionKey] = spec.Subscription
	}
	identityOf(spec.Reader).writeTo(metadata)
	config.Metadata = metadata
}

// outwaitPulls lets the pulls of a dead connection expire. Until then the server
// would give them messages, and us the ones after those.
func (c *consumer) outwaitPulls(ctx context.Context, state *jetstream.ConsumerInfo) (err error) {
	for deadline := time.Now().Add(maxPullLife + time.Second); state.NumWaiting > 0; {
		if time.Now().After(deadline) {
			return fmt.Errorf("another client is pulling from %s, and two readers would break the order", c)
		}
		if err := wake.After(ctx, pollInterval); err != nil {
			return err
		}
		if state, err = c.consumerInfo(ctx, c.name); err != nil {
			return err
		}
	}
	return nil
}

// update changes the consumer's config at the server only.
func (c *consumer) update(ctx context.Context, config jetstream.ConsumerConfig) error {
	_, err := ask(ctx, c.link, func(ctx context.Context) (jetstream.Consumer, error) { return c.stream.UpdateConsumer(ctx, config) })
	return err
}

// state fails unless the consumer is still there, still ours, and has not changed
// its leader, who takes with it the pulls and acks that it had in hand.
func (c *consumer) state(ctx context.Context) (*jetstream.ConsumerInfo, error) {
	state, err := c.consumerInfo(ctx, c.name)
	switch {
	case err != nil:
		return nil, err
	case state.Config.Metadata[holderKey] != c.holder:
		return nil, fmt.Errorf("%s was recreated, or taken over by another router", c)
	}
	if err := c.term.check(state.Cluster); err != nil {
		return nil, fmt.Errorf("%s %w", c, err)
	}
	return state, nil
}

var errPushConsumer = errors.New("it is a push consumer: name another")

func (q *queue) consumerInfo(ctx context.Context, name string) (*jetstream.ConsumerInfo, error) {
	found, err := ask(ctx, q.link, func(ctx context.Context) (jetstream.Consumer, error) { return q.stream.Consumer(ctx, name) })
	if errors.Is(err, jetstream.ErrNotPullConsumer) {
		err = errPushConsumer
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read consumer %q of stream %q: %w", name, q.info.Config.Name, err)
	}
	return found.CachedInfo(), nil
}
