package router

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// A batch is whatever is ready, up to these bounds.
const (
	batchSize  = 512
	batchBytes = 8 << 20
)

// intake turns deliveries into entries of the route's log, in source order.
type intake struct {
	shaper *shaper
	logger *slog.Logger
	log    Log
	// fail ends the shift, for an error of the log.
	fail func(error)
	// standsStill says that a message of unknown unit makes a standstill.
	standsStill func() bool
	standstill  atomic.Pointer[standstill]
	// adapt, if set, changes what is known of each message before it is shaped.
	adapt func(*rawMessage)

	attached    *attachment
	defaultUnit string
	// source is how the loop trail names the broker.
	source site
	now    message.Time
	// shaped and entries are kept only for their memory.
	shaped  [][]*Entry
	entries []*Entry

	// keys stands in for a broker that gives its messages no identity.
	keys     bridge.Key
	keysUsed uint64

	received, dropped, filterTime atomic.Int64
	arrivedExpired                throttle
	unreadableWarning             throttle

	mu sync.Mutex
	// unreadable are the messages that stay at the source because they could not
	// be read whole. What follows them in their units stays there too.
	unreadable   []HeldUnit
	blockedUnits map[string]bool
	blockedAll   bool
}

func (p *Pipeline) newIntake() *intake {
	in := &intake{shaper: p.shaper, logger: p.logger, shaped: make([][]*Entry, batchSize)}
	_, _ = rand.Read(in.keys[:]) // never fails
	return in
}

// begin starts on a new source, which delivers again whatever was left at the last.
func (in *intake) begin(s *shift, attached *attachment) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.log, in.fail = s.log, s.end
	// The log may come to have as many partitions as the route asks for.
	in.standsStill = func() bool { return s.route.DeadLetter == nil && max(s.partitions(), s.route.Keeping.Partitions) > 1 }
	in.unreadable, in.blockedUnits, in.blockedAll = nil, map[string]bool{}, false
	in.attached, in.defaultUnit = attached, ""
	in.source = site{name: in.shaper.route.From.BrokerName, id: attached.source.Traits().BrokerID}
	if s.lease != nil {
		in.source.sharedLog = s.storeID.String()
	}
	if attached.source.Traits().HidesGroups {
		in.defaultUnit = hiddenUnit
	}
}

// take puts at most a batch of deliveries into the log.
func (in *intake) take(ctx context.Context, deliveries []bridge.Delivery) error {
	in.received.Add(int64(len(deliveries)))
	in.now = message.Now()
	in.checkClocks(deliveries)
	defer in.standstill.Store(nil)
	for len(deliveries) > 0 {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		began := time.Now()
		done := spread(len(deliveries), batchBytes, func(i int) int { return in.shape(i, deliveries[i]) })
		if len(in.shaper.everyFilter) > 0 {
			in.filterTime.Add(int64(time.Since(began)))
		}
		in.keysUsed += uint64(done)
		if stop := in.firstOfUnknownUnit(done); stop < done {
			failed := in.shaped[stop][slices.IndexFunc(in.shaped[stop], hasUnknownUnit)]
			if stop == 0 && in.standStill(ctx, failed) {
				// The destinations at which it did not fail still get it.
				in.shaped[0], stop = slices.DeleteFunc(in.shaped[0], hasUnknownUnit), 1
			}
			in.unshape(stop, done)
			if done = stop; done == 0 {
				continue
			}
		}
		in.standstill.Store(nil)
		if err := in.append(ctx, deliveries[:done]); err != nil {
			return err
		}
		deliveries = deliveries[done:]
	}
	return nil
}

func (in *intake) shape(i int, delivery bridge.Delivery) (bytes int) {
	if delivery.Unreadable != nil || in.source.hasPassed(delivery.Message) {
		return 0
	}
	raw := rawMessage{message: delivery.Message, key: delivery.Origin, keyIsBrokers: !delivery.Origin.IsZero(), defaultUnit: in.defaultUnit, takenAt: in.now}
	if !raw.keyIsBrokers {
		raw.key = in.keys.At(in.keysUsed + uint64(i))
	}
	raw.message = in.source.arrived(raw.message)
	if in.adapt != nil {
		in.adapt(&raw)
	}
	in.shaped[i] = in.shaper.shape(raw, in.shaper.route.Tries, in.shaped[i])
	for _, entry := range in.shaped[i] {
		bytes += entry.Size()
	}
	return bytes
}

func (in *intake) unshape(from, to int) {
	for i := from; i < to; i++ {
		clear(in.shaped[i])
		in.shaped[i] = in.shaped[i][:0]
	}
}

// append logs what was shaped, and sees to the acks: before the log has it, once
// the log has made it safe, or when the log lets go of it, as the route requires.
func (in *intake) append(ctx context.Context, deliveries []bridge.Delivery) error {
	route, attached := in.shaper.route, in.attached
	keptBySource := !route.Keeping.hasStore() && route.Guarantee != AtMostOnce
	receipts := make([]receipt, 0, len(deliveries))
	for i, delivery := range deliveries {
		if in.admits(delivery, in.shaped[i]) {
			receipts = append(receipts, receipt{attachment: attached, tag: delivery.Tag})
			held := &receipts[len(receipts)-1]
			held.keep()
			for _, entry := range in.shaped[i] {
				if keptBySource {
					entry.receipt = held
				}
				in.entries = append(in.entries, entry)
			}
		}
	}
	in.unshape(0, len(deliveries))
	defer func() {
		clear(in.entries)
		in.entries = in.entries[:0]
	}()

	if route.Guarantee == AtMostOnce {
		if err := in.ackFirst(ctx, receipts); err != nil {
			return err
		}
		receipts = nil
		// These have no other copy now, so they get as long to find room as the drain has.
		lasting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
		defer giveUp()
		defer context.AfterFunc(ctx, func() {
			_ = wake.After(lasting, route.DrainTimeout)
			giveUp()
		})()
		ctx = lasting
	}
	attached.appending.Add(1)
	fail := in.fail // the next shift has another
	err := in.log.Append(ctx, in.entries, func(err error) {
		defer attached.appending.Done()
		if err != nil {
			fail(err)
			return
		}
		for i := range receipts {
			receipts[i].release()
		}
	})
	if err != nil {
		attached.appending.Done()
		if ctx.Err() == nil {
			fail(err)
		}
	}
	return err
}

// ackFirst makes sure that the broker will not deliver the messages again. It
// sees that through even when the route is stopping, or they would be lost.
func (in *intake) ackFirst(ctx context.Context, receipts []receipt) error {
	tags := make([]bridge.Tag, len(receipts))
	for i := range receipts {
		tags[i] = receipts[i].tag
	}
	if err := in.attached.ack(tags); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), in.shaper.route.From.timeout())
	defer cancel()
	return in.attached.source.Flush(ctx)
}

func (in *intake) checkClocks(deliveries []bridge.Delivery) {
	now := in.now
	for i := range deliveries {
		if m := deliveries[i].Message; m != nil && m.Expired(now) {
			in.arrivedExpired.warn(in.logger, "a message had expired when it arrived; if that is a surprise, compare the producer's clock with this machine's",
				"message_id", m.ID, "expired_for", now.Std().Sub(m.Expiration.Std()))
		}
	}
}
