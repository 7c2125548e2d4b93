package app

import (
	"os"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

var orders = map[config.Order]router.Order{
	config.OrderUnit: router.OrderByUnit, config.OrderTotal: router.OrderTotal, config.OrderNone: router.OrderNone,
}

var guarantees = map[config.Guarantee]router.Guarantee{
	config.AtLeastOnce: router.AtLeastOnce, config.AtMostOnce: router.AtMostOnce, config.ExactlyOnce: router.ExactlyOnce,
}

// level is zero for a level that the config leaves out.
func level(name config.Reliability) router.Reliability {
	parsed, _ := router.ParseReliability(string(name))
	return parsed
}

// route is a route block as the engine takes it.
func (a *App) route(block *config.Route) router.Route {
	route := router.Route{
		Name: block.Name,
		From: router.Origin{
			Place: a.place(block.From.Place), Reader: a.reader(block),
			Window: block.From.Window, AllowEmptyBody: block.From.AllowEmptyBody,
		},
		DropUnless: block.DropUnless, Filters: a.filters.of(block.Filters),
		Order: orders[block.Order], OrderBy: block.OrderBy,
		Tries: block.Tries, HeldRetry: block.HeldRetry,
		DrainTimeout: a.config.DrainTimeout, MaxMessageSize: block.MaxMessageSize,
	}
	if block.From.Selector != nil {
		route.From.Selector = block.From.Selector.String()
	}
	if route.Guarantee = guarantees[block.Guarantee]; block.Reliability != config.Direct {
		route.Keeping = router.Keeping{
			Store: a.store, Reliability: level(block.Reliability), NonPersistent: level(block.NonPersistent),
			MaxSize: block.MaxSize, DedupeWindow: block.DedupeWindow,
		}
	}
	for _, to := range block.To {
		destination := router.Destination{
			Place: a.place(to.Place), Name: to.Name, Decompress: to.Decompress, Tries: to.Tries,
			When: to.When, Otherwise: to.Otherwise, Filters: a.filters.of(to.Filters),
			AtLeastOnce: to.Guarantee == config.AtLeastOnce, MaxReliability: level(to.MaxReliability),
		}
		if to.Compress != nil {
			destination.Compress = router.Compression(*to.Compress)
		}
		route.To = append(route.To, destination)
	}
	if block.DeadLetter != nil {
		route.DeadLetter = new(a.place(*block.DeadLetter))
	}
	return route
}

// Preview does to messages what a route would. The app need not be started.
func (a *App) Preview(route *config.Route) func(*message.Message) []router.Outcome {
	preview := router.Preview(a.route(route))
	return func(m *message.Message) []router.Outcome {
		if selector := route.From.Selector; selector != nil && !selector.Matches(m) {
			return nil
		}
		return preview(m)
	}
}

func (a *App) place(place config.Place) router.Place {
	return router.Place{Broker: a.Broker(place.Broker.Name), Address: place.Address, Timeout: place.Broker.Timeout}
}

func (a *App) reader(block *config.Route) bridge.Reader {
	host, _ := os.Hostname() // without one, the path alone tells owners apart
	reader := bridge.Reader{Name: block.From.Consumer, Route: block.Name, Owner: host + ":" + a.config.Path}
	for _, to := range block.To {
		reader.Destinations = append(reader.Destinations, to.Identity())
	}
	return reader
}
