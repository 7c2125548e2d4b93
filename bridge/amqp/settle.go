package amqp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

// AMQP has no way to ask what a broker has taken. Some brokers accept and drop a
// message whose ID they have seen lately, and only the user knows for how long.

// keyPlace is where a broker looks for that ID.
type keyPlace uint8

const (
	keyNowhere keyPlace = iota
	keyInArtemisProperty
	keyInMessageID
)

func (b *broker) keyPlace(d dialect) (keyPlace, error) {
	var place keyPlace
	switch {
	case d.rabbit:
		return place, fmt.Errorf("%w: RabbitMQ's queues detect no duplicates", bridge.ErrCannotSettle)
	case d.product == artemisProduct:
		place = keyInArtemisProperty
	// Service Bus is known by its host or, behind a proxy, only by naming no other product.
	case d.product == "", strings.Contains(b.endpoint.URL.Hostname(), ".servicebus."):
		place = keyInMessageID
	default:
		return place, fmt.Errorf("%w: the router knows of no duplicate detection in %.60q", bridge.ErrCannotSettle, d.product)
	}
	if b.endpoint.DuplicateWindow <= 0 {
		return keyNowhere, fmt.Errorf("%w: if it is Artemis or Azure Service Bus and detects duplicates, "+
			"set duplicate_window on the broker to how long it remembers a message", bridge.ErrCannotSettle)
	}
	return place, nil
}

type settler struct {
	*sink
	window time.Duration
}

// Mark says where the round's keys go, since a copy is dropped only if both had theirs in one place.
func (s settler) Mark() []byte { return []byte{byte(s.encoder.keyPlace)} }

func (s settler) Settle(_ context.Context, doubt bridge.Doubt) ([]bridge.Verdict, error) {
	verdict := bridge.Unsettled
	// The other half of the window is for sending again.
	if age := time.Since(doubt.SentAt); 0 <= age && age < s.window/2 && slices.Equal(doubt.Mark, s.Mark()) {
		verdict = bridge.Covered
	}
	return slices.Repeat([]bridge.Verdict{verdict}, len(doubt.Keys)), nil
}

func (e *encoder) encodeKey(m *message.Message, key bridge.Key) {
	switch {
	case key.IsZero():
	case e.keyPlace == keyInArtemisProperty:
		e.addProperty(bridge.ArtemisIDProperty, message.StringValue(key.ID()))
	case e.keyPlace == keyInMessageID:
		e.properties.MessageID = key.ID()
		if m.ID != "" {
			e.aside().ID = m.ID
		}
	}
}

// restore is [wire.Restore], after taking out the key that the last router put in.
// As the message ID, the key stays if the message has no other.
func restore(m *message.Message) (vouched bool) {
	if id, _ := m.Properties.Get(bridge.ArtemisIDProperty); id.IsText() && strings.HasPrefix(id.Raw(), bridge.IDPrefix) {
		m.Properties.Delete(bridge.ArtemisIDProperty)
	}
	visibleID := m.ID
	if strings.HasPrefix(m.ID, bridge.IDPrefix) {
		m.ID = ""
	}
	vouched = wire.Restore(m)
	m.ID = cmp.Or(m.ID, visibleID)
	return vouched
}
