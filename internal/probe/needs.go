package probe

import (
	"fmt"
	"path"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/wasmrouter/wasmrouter/config"
)

func isOn(place config.Place, broker *config.Broker) bool {
	return slices.ContainsFunc(place.Each(), func(member config.Place) bool { return member.Broker == broker })
}

// WhySkip is the reason not to probe a broker of the config, or empty.
func WhySkip(loaded *config.Config, broker *config.Broker) string {
	switch {
	case broker.Listen:
		return "the router serves it itself"
	case broker.Protocol == config.HTTP:
		return "a webhook has no scratch destinations"
	}
	for _, route := range loaded.Routes {
		if name := path.Base(route.From.Address.Name); isOn(route.From.Place, broker) && (name == "*" || name == ">") {
			return fmt.Sprintf("route %q reads %q, and could take the probe's messages for its own", route.Name, name)
		}
	}
	return ""
}

// LargestBody is the largest max_message_size that is set for a route that sends to the broker, or zero.
func LargestBody(loaded *config.Config, broker *config.Broker) (size int) {
	for _, route := range loaded.Routes {
		if slices.ContainsFunc(route.To, func(to *config.To) bool { return isOn(to.Place, broker) }) {
			size = max(size, route.MaxMessageSize)
		}
	}
	return size
}

// Lacks says where routes ask a broker for what it was seen not to have. Of the
// instances of one route block, it names the first.
func Lacks(loaded *config.Config, broker *config.Broker, report *Report) (lacks []string) {
	type need struct {
		block hcl.Range
		text  string
	}
	said := map[need]bool{}
	for _, route := range loaded.Routes {
		for _, text := range lacksOf(route, broker, report) {
			if !said[need{route.Range, text}] {
				said[need{route.Range, text}] = true
				lacks = append(lacks, fmt.Sprintf("route %q %s", route.Name, text))
			}
		}
	}
	return lacks
}

func lacksOf(route *config.Route, broker *config.Broker, report *Report) (lacks []string) {
	needs := func(asks bool, feature Feature, purpose string) {
		if asks && report.Finding(feature).Answer == No {
			lacks = append(lacks, fmt.Sprintf("needs %s %s", feature, purpose))
		}
	}
	if isOn(route.From.Place, broker) {
		needs(route.From.Selector != nil, Selectors, "for the selector in its from")
		needs(route.Order != config.OrderNone && route.Guarantee != config.AtMostOnce, Redelivery, "to keep its order")
	}
	needs(route.DeadLetter != nil && isOn(*route.DeadLetter, broker), Confirms, "for its dead letters")
	for _, to := range route.To {
		if !isOn(to.Place, broker) {
			continue
		}
		needs(route.Guarantee != config.AtMostOnce, Confirms, "to lose nothing")
		needs(to.Guarantee == config.ExactlyOnce, Settling, "for exactly_once")
		needs(to.Options.Delay > 0 && route.Reliability == config.Direct, Delay, "for its delay, since it has no store")
		needs(to.Options.TTL > 0, Expiry, "for its ttl")
		// The default size asks for nothing: few brokers take it.
		if refused := report.RefusedSize; refused > 0 && refused <= route.MaxMessageSize && to.Compress == nil {
			lacks = append(lacks, fmt.Sprintf("sets max_message_size to %d bytes, which is over the size limit", route.MaxMessageSize))
		}
	}
	return lacks
}
