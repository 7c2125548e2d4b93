package config

import "fmt"

// checkRivals refuses two routes that would take turns at one queue. Each would
// get some of a unit's messages, and neither all of them. On NATS each route has
// its own place in the stream, unless both name the same consumer.
func (d *decoder) checkRivals() {
	readers := map[string]*Route{}
	for _, route := range d.config.Routes {
		from := route.From
		if !from.isValid() || from.isOn(NATS) && from.Consumer == "" {
			continue
		}
		queue := from.Identity()
		if from.isOn(NATS) {
			queue += " " + from.Consumer
		}
		if from.Selector != nil {
			queue += " " + from.Selector.String() // each takes its own
		}
		if first := readers[queue]; first == nil {
			readers[queue] = route
		} else if first.Order != OrderNone || route.Order != OrderNone {
			d.problem(from.Range, fmt.Sprintf("Routes %q and %q would share out the messages of %s", first.Name, route.Name, from.Address.Name),
				`To send every message to both, use one route with two to blocks. To share them out, set order = "none" on both.`)
		}
	}
}
