package nats

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// resetAPILevel is the JetStream API level at which consumers can be reset.
const resetAPILevel = 4

// apiLevel reads the server's JetStream API level from a stream's or consumer's metadata.
func apiLevel(metadata map[string]string) int {
	level, _ := strconv.Atoi(metadata["_nats.level"])
	return level
}

// reclaim returns, in stream order, what earlier sources left unacknowledged.
//
// It has the server redeliver just those messages and no new one, collects them
// all, and sorts them. Resetting the consumer would be simpler, but would also
// resend all that was acknowledged after the oldest: behind a message that was
// held for a day, a day's traffic.
func (p *puller) reclaim(ctx context.Context, state *jetstream.ConsumerInfo) ([]delivery, error) {
	if state.NumAckPending == 0 {
		return nil, nil
	}
	// Redeliveries are exempt from MaxAckPending, and new messages are not.
	redelivering := p.config
	redelivering.AckWait, redelivering.MaxAckPending = 50*time.Millisecond, 1
	if err := p.update(ctx, redelivering); err != nil {
		return nil, fmt.Errorf("cannot make %s redeliver: %w", p.consumer, err)
	}
	collected, err := p.collect(ctx, state)
	if err != nil {
		return nil, err
	}
	if err := p.update(ctx, p.config); err != nil {
		return nil, fmt.Errorf("cannot set up %s: %w", p.consumer, err)
	}
	return slices.SortedFunc(maps.Values(collected), func(a, b delivery) int {
		return cmp.Compare(a.streamSequence, b.streamSequence)
	}), nil
}

// collect pulls until it has each pending message. It knows them only by their
// number, which proves nothing if the set has changed meanwhile, as when one
// expires or a late ack arrives. Then it starts again.
func (p *puller) collect(ctx context.Context, state *jetstream.ConsumerInfo) (map[uint64]delivery, error) {
	collected := map[uint64]delivery{}
	recheck := time.NewTicker(p.pullLife)
	defer recheck.Stop()
	for progress := time.Now(); time.Since(progress) < p.endpoint.SilenceLimit() && ctx.Err() == nil; {
		if missing := state.NumAckPending - len(collected); missing > 0 {
			if err := p.request(amount{missing, math.MaxInt}); err != nil {
				return nil, err
			}
			select {
			case msg := <-p.arrivals:
				d, err := p.accept(msg)
				if err != nil {
					return nil, err
				}
				if d.Msg != nil && collected[d.streamSequence].Msg == nil {
					collected[d.streamSequence], progress = d, time.Now()
				}
				continue
			case <-recheck.C:
			case <-p.life.Done():
			case <-ctx.Done():
				continue
			}
		}
		before := state
		var err error
		if state, err = p.state(ctx); err != nil {
			return nil, err
		}
		switch {
		case state.NumAckPending != before.NumAckPending || state.Delivered.Stream != before.Delivered.Stream:
			clear(collected)
		case len(collected) >= state.NumAckPending:
			return collected, nil
		case time.Since(progress) > p.pullLife/2:
			if err := p.ackRemoved(ctx, state); err != nil {
				return nil, err
			}
		}
	}
	return nil, fmt.Errorf("%s does not redeliver its %d unacknowledged messages: is it paused?", p.consumer, state.NumAckPending)
}

// ackRemoved acknowledges what the stream no longer has. A work queue that is killed can
// have removed a message and not yet saved its ack, and an older server then waits for
// that ack for ever. It must be only those: an ack removes any subject's message.
func (c *consumer) ackRemoved(ctx context.Context, state *jetstream.ConsumerInfo) error {
	stream, err := c.streamNamed(ctx, c.info.Config.Name) // Info changes the value that it is called on
	if err != nil {
		return err
	}
	info, err := ask(ctx, c.link, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		return stream.Info(ctx, jetstream.WithDeletedDetails(true))
	})
	if err != nil {
		return fmt.Errorf("cannot list what stream %q has removed: %w", c.info.Config.Name, err)
	}
	for _, sequence := range info.State.Deleted {
		if state.AckFloor.Stream < sequence && sequence <= state.Delivered.Stream && err == nil {
			err = c.core.Publish(fmt.Sprintf("$JS.ACK.%s.%s.1.%d.1.0.0", info.Config.Name, c.name, sequence), nil)
		}
	}
	return c.explain(err)
}

// fitWindow rewinds a consumer that has more pending than reclaim should hold in
// memory, if the server can. That repeats messages, but keeps their order.
func (c *consumer) fitWindow(ctx context.Context, state *jetstream.ConsumerInfo, window int) (*jetstream.ConsumerInfo, error) {
	if state.NumAckPending <= window || apiLevel(state.Config.Metadata) < resetAPILevel {
		return state, nil
	}
	reset := func(ctx context.Context) (*jetstream.ConsumerResetResponse, error) {
		return c.stream.ResetConsumer(ctx, c.name)
	}
	if _, err := ask(ctx, c.link, reset); err != nil {
		return nil, fmt.Errorf("cannot reset %s: %w", c, err)
	}
	return c.state(ctx)
}
