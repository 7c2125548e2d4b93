package router

import (
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// Outcome is what a destination would get of a message.
type Outcome struct {
	Destination string `json:"to"`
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
		for _, entry := range shaper.shape(rawMessage{message: m, key: bridge.KeyOf("preview")}, 1, nil) {
			for i, to := range route.To {
				if !slices.Contains(entry.To, to.Name) {
					continue
				}
				outcome := Outcome{Destination: to.Name, Unit: entry.Unit, Failure: entry.Failure, Message: m}
				if outcome.Failure == "" {
					if encoded, err := encodeFor(&route.To[i], entry.Message, route.MaxMessageSize); err != nil {
						outcome.Failure = reasonText(err)
					} else {
						outcome.Message = encoded
					}
				}
				outcomes = append(outcomes, outcome)
			}
		}
		return outcomes
	}
}
