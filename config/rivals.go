package config

import (
	"fmt"

	"github.com/wasmrouter/wasmrouter/message"
)

// checkRivals refuses two routes that would take turns at one queue. Each would
// get some of a unit's messages, and neither all of them. On NATS each route has
// its own place in the stream, unless both name the same consumer.
func (d *decoder) checkRivals() {
	readers := map[string]*Route{}
	for _, route := range d.config.Routes {
		from := route.From
		ownPlace := from.isOn(NATS) || from.Address.Kind == message.Topic
		if !from.isValid() || ownPlace && from.Consumer+from.Subscription == "" {
			continue
		}
		queue := from.Identity()
		if from.Subscription != "" {
			queue = from.Broker.Name + " " + from.Subscription
		} else if ownPlace {
			queue += " " + from.Consumer
		}
		if from.Selector != nil && from.Subscription == "" {
			queue += " " + from.Selector.String() // each takes its own
		}
		if first := readers[queue]; first == nil {
			readers[queue] = route
		} else if from.isOn(HTTP) {
			d.problem(from.Range, fmt.Sprintf("Routes %q and %q both take the posts to %s", first.Name, route.Name, from.Address.Name), "Use one route with two to blocks, or a topic.")
		} else if from.Subscription != "" && (!from.Shared || first.From.Address != from.Address) {
			d.problem(from.Range, fmt.Sprintf("Routes %q and %q have the same subscription", first.Name, route.Name), "Give each a name of its own.")
		} else if first.Order != OrderNone || route.Order != OrderNone {
			d.problem(from.Range, fmt.Sprintf("Routes %q and %q would share out the messages of %s", first.Name, route.Name, from.Address.Name),
				`To send every message to both, use one route with two to blocks. To share them out, set order = "none" on both.`)
		}
	}
}
