package app

import (
	"os"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

var orders = map[config.Order]router.Order{
	config.OrderUnit: router.OrderByUnit, config.OrderTotal: router.OrderTotal, config.OrderNone: router.OrderNone,
}

var replies = map[config.Replies]router.Replies{
	config.TemporaryReplies: router.RelayTemporaryReplies, config.AllReplies: router.RelayAllReplies, config.NoReplies: router.RelayNoReplies,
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
func (a *App) route(loaded *config.Config, block *config.Route) router.Route {
	route := router.Route{
		Name: block.Name,
		From: router.Origin{
			Place: a.source(block.From.Place, block.Guarantee == config.AtMostOnce), Reader: reader(loaded, block), Subscription: block.From.Subscription, Shared: block.From.Shared,
			Window: block.From.Window, AllowEmptyBody: block.From.AllowEmptyBody,
		},
		DropUnless: block.DropUnless, Filters: a.filters.of(block.Filters),
		Order: orders[block.Order], OrderBy: block.OrderBy,
		Replies: replies[block.Replies], ReplyTimeout: block.ReplyTimeout,
		Tries: block.Tries, HeldRetry: block.HeldRetry,
		DrainTimeout: loaded.DrainTimeout, MaxMessageSize: block.MaxMessageSize,
	}
	if a.tracer != nil {
		route.Tracer = a.tracer
	}
	if block.From.Selector != nil {
		route.From.Selector = block.From.Selector.String()
	}
	if route.Guarantee = guarantees[block.Guarantee]; block.Reliability != config.Direct {
		route.Keeping = router.Keeping{
			Reliability: level(block.Reliability), NonPersistent: level(block.NonPersistent),
			MaxSize: block.MaxSize, DedupeWindow: block.DedupeWindow, Partitions: block.Partitions,
		}
		if loaded.Store.IsLocal() {
			route.Keeping.Store = a.store
		} else {
			route.Keeping.Shared = a.shared.store.For(Claim(loaded, block))
		}
	}
	for _, to := range block.To {
		route.To = append(route.To, a.destination(to))
	}
	if block.DeadLetter != nil {
		route.DeadLetter = new(a.sink(*block.DeadLetter))
	}
	return route
}

// Preview does to messages what a route would. The app need not be started.
func (a *App) Preview(route *config.Route) func(*message.Message) []router.Outcome {
	preview := router.Preview(a.route(a.config, route))
	return func(m *message.Message) []router.Outcome {
		if selector := route.From.Selector; selector != nil && !selector.Matches(m) {
			return nil
		}
		return preview(m)
	}
}

func reader(loaded *config.Config, block *config.Route) bridge.Reader {
	reader := bridge.Reader{Name: block.From.Consumer, Route: block.Name, Owner: owner(loaded)}
	if loaded.Site != "" && block.From.Address.Kind == message.Topic && !block.From.Shared {
		reader.Route = loaded.Site + "-" + reader.Route
	}
	for _, to := range block.To {
		for _, place := range to.Each() {
			reader.Destinations = append(reader.Destinations, place.Identity())
		}
	}
	if block.Partitions > 0 {
		// The store is a destination that all replicas have in common, whatever their
		// hosts and however the route is edited. The others stay, so that a route keeps
		// its place when it takes up a shared store or leaves one.
		store := storeLocations(loaded.Store, block.From.Broker)
		reader.Owner, reader.Destinations = slices.Min(store), append(reader.Destinations, store...)
	}
	return reader
}

func owner(loaded *config.Config) string { return hostName() + ":" + loaded.Path }

func hostName() string {
	host, _ := os.Hostname() // without one, the rest of a name has to do
	return host
}
