package router

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// closeTimeout bounds the wait for a broker to take the last acks.
const closeTimeout = 2 * time.Second

// attachment is one open source, and the acks on their way to it. A receipt
// knows only its own attachment, so an ack can never reach a later connection.
type attachment struct {
	source bridge.Source
	acks   *mailbox[bridge.Tag]
	// detach ends the attachment, so that another is made.
	detach func(reason error)
	// received and acked count deliveries.
	received, acked atomic.Int64
	// appending counts the batches that the log has yet to make safe.
	appending sync.WaitGroup
	// measuring is held while the source is asked its depth, and guards closed.
	measuring sync.Mutex
	closed    bool
	// wear is nil unless the broker limits deliveries.
	wear *wear
}

func (a *attachment) took(deliveries []bridge.Delivery) {
	a.wear.delivered(deliveries)
	a.received.Add(int64(len(deliveries)))
}

func newAttachment(source bridge.Source) *attachment {
	a := &attachment{source: source, acks: newMailbox[bridge.Tag](wake.NewSignal())}
	if source.Traits().LimitsDeliveries {
		a.wear = &wear{worn: map[bridge.Tag]bool{}}
	}
	return a
}

// startAcking passes acks to the source until the attachment is closed with the
// function that it returns. If the source breaks, it calls broken.
func (a *attachment) startAcking(broken func(error)) (closeSource func() error) {
	stop := make(chan struct{})
	var acker sync.WaitGroup
	acker.Go(func() {
		var tags []bridge.Tag
		for stopping := false; !stopping; {
			select {
			case <-a.acks.arrived:
			case <-stop:
				stopping = true
			}
			tags = a.acks.take(tags)
			if err := a.ack(tags); err != nil {
				broken(err)
				return
			}
		}
	})
	return func() error {
		a.appending.Wait()
		close(stop)
		acker.Wait()
		a.measuring.Lock()
		defer a.measuring.Unlock()
		a.closed = true
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		return a.source.Close(ctx)
	}
}

var errNotAttached = errors.New("the source is not attached")

func (a *attachment) depth(ctx context.Context) (int64, error) {
	a.measuring.Lock()
	defer a.measuring.Unlock()
	measurer, measures := a.source.(bridge.Measurer)
	if a.closed {
		return bridge.UnknownDepth, errNotAttached
	} else if !measures {
		return bridge.UnknownDepth, nil
	}
	ctx, cancel := context.WithTimeout(ctx, closeTimeout) // since closing waits for it
	defer cancel()
	return measurer.Depth(ctx)
}

func (a *attachment) ack(tags []bridge.Tag) error {
	if len(tags) == 0 {
		return nil
	}
	if err := a.source.Ack(tags); err != nil {
		return err
	}
	a.acked.Add(int64(len(tags)))
	a.wear.acked(tags)
	return nil
}

// receipt acknowledges a delivery once nothing keeps it any longer.
type receipt struct {
	attachment *attachment
	tag        bridge.Tag
	keepers    atomic.Int32
}

// A nil receipt is that of a message which its source no longer keeps.
func (r *receipt) keep() {
	if r != nil {
		r.keepers.Add(1)
	}
}

func (r *receipt) release() {
	if r != nil && r.keepers.Add(-1) == 0 {
		r.attachment.acks.put(r.tag)
	}
}
