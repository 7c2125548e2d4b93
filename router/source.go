package router

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// fruitlessLimit is how many attaches in a row may leave the oldest message
// unfinished, where the broker discards a message after some number of deliveries.
const fruitlessLimit = 5

// closeTimeout bounds the wait for a broker to take the last acks.
const closeTimeout = 2 * time.Second

// readSource keeps the route attached to its source until ctx ends.
func (p *Pipeline) readSource(ctx context.Context) {
	from := p.route.From
	spec := bridge.SourceSpec{
		Address: from.Address, Reader: from.Reader, Window: from.Window, WindowBytes: windowBytes,
		MaxMessageSize: p.route.MaxMessageSize, AllowEmptyBody: from.AllowEmptyBody,
	}
	pace := newReconnector(from.Reader.Owner + p.route.Name)
	fruitless := 0
	for p.awaitSinks(ctx) {
		source, err := open(ctx, from.Place, func(ctx context.Context) (bridge.Source, error) {
			return from.Broker.OpenSource(ctx, spec)
		})
		if err != nil {
			if ctx.Err() == nil {
				p.source.down(err)
				pace.wait(ctx, false)
			}
			continue
		}

		p.source.up()
		attached, attachedAt := newAttachment(source), time.Now()
		err = p.serve(ctx, attached)
		if ctx.Err() != nil {
			return
		}
		spec.LostAt = time.Now()
		p.source.down(err)
		p.forgetDeliveries()

		if attached.firstAcked {
			fruitless = 0
		} else if source.Traits().LimitsDeliveries && attached.received.Load() > 0 {
			fruitless++
		}
		if fruitless >= fruitlessLimit {
			reason := fmt.Sprintf("paused after %d attaches that did not finish the oldest message, because the broker discards a message that is delivered too often", fruitless)
			p.logger.Error(reason, "last_error", err)
			p.source.idle(reason)
			<-ctx.Done()
		}
		pace.wait(ctx, attached.acked.Load() > 0 || time.Since(attachedAt) > reconnectBackoff.longest)
	}
}

// open bounds an attempt to connect to place.
func open[T any](ctx context.Context, place Place, attempt func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, place.timeout())
	defer cancel()
	return attempt(ctx)
}

// awaitSinks waits until there is somewhere to put messages. A delivery that
// only sits in the router still counts against the broker's delivery limit.
func (p *Pipeline) awaitSinks(ctx context.Context) bool {
	for _, d := range p.dispatchers {
		for !d.main.state.snapshot().Connected && ctx.Err() == nil {
			p.source.idle(fmt.Sprintf("waiting for the destination %q", d.to.Name))
			select {
			case <-p.sinkOpened:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err() == nil
}

// serve takes messages until the source breaks or ctx ends, and closes it.
func (p *Pipeline) serve(ctx context.Context, attached *attachment) error {
	taking, stopTaking := context.WithCancelCause(ctx)
	defer stopTaking(nil)
	acking, stopAcking := context.WithCancel(context.Background())
	var acker sync.WaitGroup
	acker.Go(func() { stopTaking(attached.acknowledge(acking)) })

	p.attached.Store(attached)
	err := p.intake.run(taking, attached)
	if errors.Is(err, context.Canceled) {
		err = context.Cause(taking)
	}
	if ctx.Err() != nil {
		p.drain()
	}
	p.attached.Store(nil)
	stopAcking()
	acker.Wait()

	closing, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if closeErr := attached.source.Close(closing); closeErr != nil && ctx.Err() != nil {
		p.logger.Warn("the source may not have the last acknowledgements, and would deliver those messages again", "reason", closeErr)
	}
	return err
}

// forgetDeliveries drops what came from a source that is gone. The next one
// delivers it again, from the oldest on.
func (p *Pipeline) forgetDeliveries() {
	for _, d := range p.dispatchers {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.forget()
	}
	p.memory.empty()
	p.shared.forget()
}
