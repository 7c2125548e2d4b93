package router

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// attachment is one open source, and the acks on their way to it. A receipt
// knows only its own attachment, so an ack can never reach a later connection.
type attachment struct {
	source bridge.Source
	acks   *mailbox[bridge.Tag]
	// received and acked count deliveries.
	received, acked atomic.Int64
	// firstTag is the oldest delivery, the one that a broker has delivered most often.
	firstTag   bridge.Tag
	firstAcked bool
}

func (a *attachment) took(deliveries []bridge.Delivery) {
	if a.received.Load() == 0 && len(deliveries) > 0 {
		a.firstTag = deliveries[0].Tag
	}
	a.received.Add(int64(len(deliveries)))
}

func newAttachment(source bridge.Source) *attachment {
	return &attachment{source: source, acks: newMailbox[bridge.Tag](newSignal())}
}

// acknowledge passes acks to the source until ctx ends, and then the last ones.
func (a *attachment) acknowledge(ctx context.Context) error {
	var tags []bridge.Tag
	for stopping := false; !stopping; {
		select {
		case <-a.acks.arrived:
		case <-ctx.Done():
			stopping = true
		}
		if tags = a.acks.take(tags); len(tags) > 0 {
			if err := a.source.Ack(tags); err != nil {
				return err
			}
			a.acked.Add(int64(len(tags)))
			a.firstAcked = a.firstAcked || slices.Contains(tags, a.firstTag)
		}
	}
	return nil
}

// receipt acknowledges a delivery once nothing keeps it any longer.
type receipt struct {
	attachment *attachment
	tag        bridge.Tag
	keepers    atomic.Int32
}

func (r *receipt) keep() { r.keepers.Add(1) }

func (r *receipt) release() {
	if r.keepers.Add(-1) == 0 {
		r.attachment.acks.put(r.tag)
	}
}
