package router

import (
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// admits reports whether a delivery may go on. One that may not is left
// unacknowledged, and so stays with the broker.
func (in *intake) admits(delivery bridge.Delivery, entries []*Entry) bool {
	if delivery.Unreadable != nil {
		in.block(delivery)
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

func (in *intake) block(delivery bridge.Delivery) {
	route, headers := in.shaper.route, delivery.Message
	if headers == nil {
		headers = &message.Message{}
	}
	held := HeldUnit{
		Route: route.Name, AtSource: true, Unit: route.unitOf(headers, headers, in.defaultUnit),
		MessageID: headers.ID, Reason: reasonText(delivery.Unreadable), Since: time.Now(), Messages: 1,
	}
	held.HoldsRoute = route.mayRename(headers, headers, in.shaper.everyFilter) || delivery.Message == nil && route.Order == OrderByUnit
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

func (in *intake) unreadableMessages() []HeldUnit {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.unreadable)
}
