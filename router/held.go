package router

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// ErrNotFound is wrapped by the error for a destination or held unit that is not there.
var ErrNotFound = errors.New("not found")

// HeldUnit is a unit whose first message cannot go on.
type HeldUnit struct {
	Route string `json:"route"`
	// Destination is where the message could not go, unless it is AtSource.
	Destination string `json:"destination,omitempty"`
	// AtSource says that the message could not be read whole, or given to a partition.
	AtSource bool   `json:"at_source,omitempty"`
	Unit     string `json:"unit"`
	// HoldsRoute says that the message's unit is not known, so everything waits.
	HoldsRoute bool `json:"holds_route,omitempty"`
	// InDoubt says that the message may have arrived. It waits for an operator.
	InDoubt   bool      `json:"in_doubt,omitempty"`
	MessageID string    `json:"message_id,omitempty"`
	Reason    string    `json:"reason"`
	Since     time.Time `json:"since"`
	// Messages is how many wait in the unit, the failed one included.
	Messages int `json:"messages"`
	// Message is the failed one. A listing leaves it out.
	Message *message.Message `json:"message,omitempty"`
}

// Held lists up to limit held units of one destination or, if that is empty, of all.
func (p *Pipeline) Held(destination string, limit int) ([]HeldUnit, error) {
	var units []HeldUnit
	list := func(held HeldUnit) {
		held.Message = nil
		units = append(units, held)
	}
	if destination == "" {
		units = p.unreadable()
		if stopped := p.intake.standstill.Load(); stopped != nil {
			list(stopped.held)
		}
	}
	var chosen []*dispatcher
	err := p.operate(destination, func(d *dispatcher) error {
		chosen = append(chosen, d)
		return nil
	})
	for _, d := range chosen {
		// A page at a time, so that the dispatcher gets its turns.
		for from, more := "", true; more && err == nil && len(units) < limit; {
			err = d.operate(func(d *dispatcher) error {
				if held, isHeld := d.heldBarrier(); isHeld && from == "" {
					list(held)
				}
				page, err := d.queue.ParkedUnits(from, sweepStep)
				more = len(page) == sweepStep
				for _, parked := range page {
					if from = parked.Unit + "\x00"; parked.Hold.IsSet() {
						list(d.describe(parked))
					}
				}
				return err
			})
		}
	}
	return units[:min(len(units), limit)], err
}

// unreadable lists the messages that stay at the source because they cannot be read whole.
func (p *Pipeline) unreadable() []HeldUnit {
	if p.readingShift() == nil {
		return nil
	}
	return p.intake.unreadableMessages()
}

// standstillOf is the standstill, if there is one and the names are its own.
func (p *Pipeline) standstillOf(destination, unit string) *standstill {
	if destination != "" || unit != sourceUnit {
		return nil
	}
	return p.intake.standstill.Load()
}

// HeldMessages describes a held unit, with its message, at each destination that holds it.
func (p *Pipeline) HeldMessages(destination, unit string) ([]HeldUnit, error) {
	if stopped := p.standstillOf(destination, unit); stopped != nil {
		return []HeldUnit{stopped.held}, nil
	}
	return p.withHeld(destination, unit, func(*dispatcher, HeldUnit) error { return nil })
}

// Retry tries a held unit's message again now. One in doubt is sent again.
func (p *Pipeline) Retry(destination, unit string) ([]HeldUnit, error) {
	if stopped := p.standstillOf(destination, unit); stopped != nil {
		stopped.retry.Raise()
		return []HeldUnit{stopped.held}, nil
	}
	units, err := p.withHeld(destination, unit, func(d *dispatcher, held HeldUnit) error {
		if l := d.laneOfHeld(held); l.head != nil {
			key := l.head.entry.Key
			d.main.ledger.overrule(func(other bridge.Key) bool { return other == key })
			d.wakeEarly(l)
		}
		return nil
	})
	if slices.ContainsFunc(units, func(held HeldUnit) bool { return held.AtSource }) {
		p.reattach()
	}
	return units, err
}

// RetryAll tries every held unit again now. Messages in doubt are sent again only if it is told so.
func (p *Pipeline) RetryAll(destination string, resendDoubts bool) error {
	if stopped := p.standstillOf(destination, sourceUnit); stopped != nil {
		stopped.retry.Raise()
	}
	if destination == "" && len(p.unreadable()) > 0 {
		p.reattach()
	}
	return p.operate(destination, func(d *dispatcher) error {
		d.main.ledger.overrule(func(bridge.Key) bool { return resendDoubts })
		d.sweep.from, d.sweep.due, d.sweep.heldDue = "", d.now, d.now
		if d.barrier != nil {
			d.wakeEarly(d.barrier)
		}
		return nil
	})
}

func (p *Pipeline) reattach() {
	if attached := p.attachment(); attached != nil {
		attached.detach(errReattach)
	}
}

var errBeingTried = errors.New("the message is being tried just now")

// Skip discards a held unit's message, so that the rest of the unit goes on. It returns what it discarded.
func (p *Pipeline) Skip(ctx context.Context, destination, unit string) (skipped []HeldUnit, err error) {
	if stopped := p.standstillOf(destination, unit); stopped != nil {
		if err := stopped.trySkip(); err != nil {
			return nil, err
		}
		return []HeldUnit{stopped.held}, nil
	}
	done := map[*dispatcher]bool{}
	for {
		var found []HeldUnit
		found, err = p.withHeld(destination, unit, func(d *dispatcher, held HeldUnit) error {
			if done[d] {
				return nil
			}
			l := d.laneOfHeld(held)
			if l.out > 0 || l.head == nil {
				return errBeingTried
			}
			d.logger.Warn("an operator skipped a held message", "message_id", held.MessageID, "unit", held.Unit, "reason", held.Reason)
			d.counts.Skipped++
			d.finish(l.head)
			d.wakeEarly(l)
			l.queuedAt, d.change.Sync, done[d] = nil, true, true
			skipped = append(skipped, held)
			return nil
		})
		switch {
		case errors.Is(err, errBeingTried) && ctx.Err() == nil:
			_ = wake.After(ctx, 10*time.Millisecond)
		case errors.Is(err, ErrNotFound) && len(skipped) > 0:
			return skipped, nil
		case err == nil && len(skipped) == 0 && len(found) > 0:
			return nil, errors.New("the router never acknowledges a message that it could not read; move or remove it with the broker's own tools, then retry")
		default:
			return skipped, err
		}
	}
}

// withHeld acts on a unit at each destination that holds it, and lists where it is held.
func (p *Pipeline) withHeld(destination, unit string, act func(*dispatcher, HeldUnit) error) ([]HeldUnit, error) {
	units := slices.DeleteFunc(p.unreadable(), func(held HeldUnit) bool { return destination != "" || held.Unit != unit })
	err := p.operate(destination, func(d *dispatcher) error {
		held, isHeld := d.heldBarrier()
		if !isHeld || held.Unit != unit {
			page, err := d.queue.ParkedUnits(unit, 1)
			if err != nil || len(page) == 0 || page[0].Unit != unit || !page[0].Hold.IsSet() {
				return err
			}
			held = d.describe(page[0])
		}
		units = append(units, held)
		return act(d, held)
	})
	if err == nil && len(units) == 0 {
		err = fmt.Errorf("%w: route %q holds no unit %q", ErrNotFound, p.route.Name, unit)
		if others := p.Roster().Others(); len(others) > 0 {
			err = fmt.Errorf("%w on this replica; its other partitions are with %q", err, others)
		}
	}
	return units, err
}

func (d *dispatcher) laneOfHeld(held HeldUnit) *lane {
	if l := d.lanes[held.Unit]; l != nil {
		return l
	}
	return d.revive(ParkedUnit{Unit: held.Unit, Hold: Hold{Reason: held.Reason, Since: held.Since}})
}

func (d *dispatcher) heldBarrier() (held HeldUnit, isHeld bool) {
	l := d.barrier
	if l == nil || !l.hold.IsSet() {
		return held, false
	}
	held = d.heldUnit(ParkedUnit{Unit: l.unit, Hold: l.hold, Entries: 1}, l.head.entry.Message)
	held.HoldsRoute = true
	return held, true
}

func (d *dispatcher) describe(parked ParkedUnit) HeldUnit {
	first, err := d.queue.ReadParked(parked.Unit, Position{}, make([]*Entry, 0, 1), batchBytes)
	if !d.check(err) || len(first) == 0 {
		return HeldUnit{}
	}
	return d.heldUnit(parked, first[0].Message)
}

func (d *dispatcher) heldUnit(parked ParkedUnit, first *message.Message) HeldUnit {
	return HeldUnit{
		Route: d.route.Name, Destination: d.to.Name, Unit: parked.Unit, Messages: parked.Entries,
		Reason: parked.Hold.Reason, Since: parked.Hold.Since, InDoubt: strings.HasPrefix(parked.Hold.Reason, doubtReason),
		MessageID: first.ID, Message: first,
	}
}
