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
	log    Log
	logger *slog.Logger

	// keys stands in for a broker that gives its messages no identity.
	keys    bridge.Key
	keyless uint64

	received, dropped atomic.Int64
	arrivedExpired    throttle
	unreadableWarning throttle

	mu sync.Mutex
	// unreadable are the messages that stay at the source because they could not
	// be read whole. What follows them in their units stays there too.
	unreadable   []HeldUnit
	blockedUnits map[string]bool
	blockedAll   bool
}

func newIntake(shaper *shaper, log Log, logger *slog.Logger) *intake {
	in := &intake{shaper: shaper, log: log, logger: logger}
	_, _ = rand.Read(in.keys[:]) // never fails
	return in
}

// run takes from the source until it breaks or ctx ends.
func (in *intake) run(ctx context.Context, attached *attachment) error {
	in.mu.Lock()
	in.unreadable, in.blockedUnits, in.blockedAll = nil, map[string]bool{}, false
	in.mu.Unlock()

	defaultUnit := ""
	if attached.source.Traits().HidesGroups {
		defaultUnit = hiddenUnit
	}
	buffer := make([]bridge.Delivery, 0, batchSize)
	shaped := make([][]*Entry, batchSize)
	var entries []*Entry
	for ctx.Err() == nil {
		deliveries, err := attached.source.Receive(ctx, buffer)
		if err != nil {
			return err
		}
		attached.took(deliveries)
		in.received.Add(int64(len(deliveries)))
		in.inspect(deliveries)

		for rest := deliveries; len(rest) > 0 && ctx.Err() == nil; {
			done := spread(len(rest), batchBytes, func(i int) (bytes int) {
				if rest[i].Unreadable != nil {
					return 0
				}
				raw := rawMessage{message: rest[i].Message, key: rest[i].Origin, defaultUnit: defaultUnit}
				shaped[i] = in.shaper.shape(raw, in.shaper.route.Tries, shaped[i])
				for _, entry := range shaped[i] {
					bytes += entry.Size()
				}
				return bytes
			})

			receipts := make([]receipt, done)
			for i, delivery := range rest[:done] {
				if in.admits(delivery, shaped[i], defaultUnit) {
					receipts[i].attachment, receipts[i].tag = attached, delivery.Tag
					receipts[i].keep()
					for _, entry := range shaped[i] {
						entry.receipt = &receipts[i]
					}
					entries = append(entries, shaped[i]...)
				}
				clear(shaped[i])
				shaped[i] = shaped[i][:0]
			}
			if err := in.log.Append(ctx, entries, func(error) {}); err != nil {
				return err
			}
			for i := range receipts {
				if receipts[i].attachment != nil {
					receipts[i].release()
				}
			}
			clear(entries)
			entries, rest = entries[:0], rest[done:]
		}
		clear(deliveries)
	}
	return ctx.Err()
}

// inspect gives each delivery an identity, and warns of a likely clock fault.
func (in *intake) inspect(deliveries []bridge.Delivery) {
	now := message.Now()
	for i := range deliveries {
		delivery := &deliveries[i]
		if delivery.Origin.IsZero() {
			in.keyless++
			delivery.Origin = in.keys.At(in.keyless)
		}
		if m := delivery.Message; m != nil && m.Expired(now) {
			in.arrivedExpired.warn(in.logger, "a message had expired when it arrived; if that is a surprise, compare the producer's clock with this machine's",
				"message_id", m.ID, "expired_for", now.Std().Sub(m.Expiration.Std()))
		}
	}
}

// admits reports whether a delivery may go on. One that may not is left
// unacknowledged, and so stays with the broker.
func (in *intake) admits(delivery bridge.Delivery, entries []*Entry, defaultUnit string) bool {
	if delivery.Unreadable != nil {
		in.block(delivery, defaultUnit)
		return false
	}
	waits := func(entry *Entry) bool { return entry.UnitUnknown || in.blockedUnits[entry.Unit] }
	if in.blockedAll || len(in.blockedUnits) > 0 && slices.ContainsFunc(entries, waits) {
		// Its other parts now wait too, and nothing may pass them.
		for _, entry := range entries {
			in.blockUnit(entry.Unit, entry.UnitUnknown)
		}
		return false
	}
	if len(entries) == 0 {
		in.dropped.Add(1)
	}
	return true
}

func (in *intake) block(delivery bridge.Delivery, defaultUnit string) {
	route, headers := in.shaper.route, delivery.Message
	if headers == nil {
		headers = &message.Message{}
	}
	held := HeldUnit{
		Route: route.Name, AtSource: true, Unit: route.unitOf(headers, headers, defaultUnit),
		MessageID: headers.ID, Reason: reasonText(delivery.Unreadable), Since: time.Now(), Messages: 1,
	}
	held.HoldsRoute = route.mayRename(headers, headers, route.Filters) || delivery.Message == nil && route.Order == OrderByUnit
	in.blockUnit(held.Unit, held.HoldsRoute)
	in.unreadableWarning.warn(in.logger, "a message cannot be read whole; it stays at the source, and its unit waits",
		"message_id", held.MessageID, "unit", held.Unit, "holds_route", held.HoldsRoute, "reason", held.Reason)

	in.mu.Lock()
	defer in.mu.Unlock()
	in.unreadable = append(in.unreadable, held)
}

func (in *intake) blockUnit(unit string, unknown bool) {
	if unknown {
		in.blockedAll = true
	} else if unit != "" {
		in.blockedUnits[unit] = true
	}
}

func (in *intake) heldAtSource() []HeldUnit {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.unreadable)
}
