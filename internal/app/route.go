package app

import (
	"os"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/router"
)

var orders = map[config.Order]router.Order{
	config.OrderUnit: router.OrderByUnit, config.OrderTotal: router.OrderTotal, config.OrderNone: router.OrderNone,
}

// route is a route block as the engine takes it.
func (a *App) route(block *config.Route) router.Route {
	route := router.Route{
		Name: block.Name,
		From: router.Origin{
			Place: a.place(block.From.Place), Reader: a.reader(block),
			Window: block.From.Window, AllowEmptyBody: block.From.AllowEmptyBody,
		},
		Filters: a.filters.of(block.Filters),
		Order:   orders[block.Order], OrderBy: block.OrderBy,
		Tries: block.Tries, HeldRetry: block.HeldRetry,
		DrainTimeout: a.config.DrainTimeout, MaxMessageSize: block.MaxMessageSize,
	}
	for _, to := range block.To {
		destination := router.Destination{Place: a.place(to.Place), Name: to.Name, Decompress: to.Decompress, Tries: to.Tries}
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
