package router

import (
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// Outcome is what a destination would get of a message.
type Outcome struct {
	Destination string `json:"to"`
	// Address is set if the destination makes one for each message.
	Address string `json:"address,omitempty"`
	// Unit is the one in which the message would keep its order.
	Unit string `json:"unit,omitempty"`
	// Failure, if set, says why the message would be dead-lettered or held. Message is then the unfiltered one.
	Failure string           `json:"failure,omitempty"`
	Message *message.Message `json:"message"`
}

// Preview returns a function that does to a message all that the route would,
// from selecting to compressing, with no broker and no store.
func Preview(route Route) func(*message.Message) []Outcome {
	route = route.withDefaults()
	shaper := newShaper(&route)
	return func(m *message.Message) (outcomes []Outcome) {
		if m.Destination.Name == "" {
			m = m.Clone()
			m.Destination = route.From.Address
		}
		for _, entry := range shaper.shape(rawMessage{message: m, key: bridge.KeyOf("preview")}, 1, nil) {
			for i, to := range route.To {
				if !slices.Contains(entry.To, to.Name) {
					continue
				}
				outcome := Outcome{Destination: to.Name, Unit: entry.Unit, Failure: entry.Failure, Message: m}
				if outcome.Failure == "" {
					if err := outcome.finish(&route.To[i], entry.Message, route.MaxMessageSize); err != nil {
						outcome.Failure = reasonText(err)
					}
				}
				outcomes = append(outcomes, outcome)
			}
		}
		return outcomes
	}
}

func (o *Outcome) finish(to *Destination, m *message.Message, limit int) error {
	if to.AddressOf != nil {
		address, err := to.AddressOf(m)
		if err != nil {
			return err
		}
		o.Address = address.Name
	}
	encoded, err := encodeFor(to, m, limit)
	if err == nil {
		o.Message = encoded
	}
	return err
}
