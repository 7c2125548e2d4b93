package config

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	smallestQuota = 64 << 10
	largestQuota  = 1 << 60
)

var storedLevels = []Reliability{Assured, Reliable, Express, BestEffort}

// keeping reads how a route keeps its messages, and what it guarantees.
func (d *decoder) keeping(b *block, route *Route) {
	const addStore = `Add a store to the config: store { dir = "data" }.`
	store := d.config.Store
	route.Guarantee = choice(b, "guarantee", AtLeastOnce, AtMostOnce, ExactlyOnce)
	route.DedupeWindow = b.duration("dedupe_window")
	if route.Guarantee != ExactlyOnce {
		b.refuse("dedupe_window", `Only guarantee = "exactly_once" remembers message IDs.`)
	}

	if store == nil {
		if choice(b, "reliability", append([]Reliability{Direct}, storedLevels...)...) != Direct {
			b.invalid("reliability", "That level keeps messages in a store. "+addStore)
		} else if route.Guarantee == ExactlyOnce && !d.incomplete {
			b.invalid("guarantee", "exactly_once keeps its records in a store. "+addStore)
		}
		route.Reliability = Direct
		b.refuse("non_persistent", "It chooses how a store keeps messages. "+addStore)
		b.refuse("max_size", "It is a route's share of a store. "+addStore)
		return
	}

	route.Reliability = choice(b, "reliability", append(slices.Clone(storedLevels), Direct)...)
	if route.Reliability == Direct {
		b.refuse("non_persistent", "A direct route keeps no message itself. Choose another reliability.")
		b.refuse("max_size", "A direct route stores nothing. Choose another reliability.")
	} else {
		route.NonPersistent = optionalLevel(b, "non_persistent")
		route.MaxSize = cmp.Or(b.largeSize("max_size", smallestQuota, largestQuota), store.MaxSize)
	}
	for name, level := range map[string]Reliability{"reliability": route.Reliability, "non_persistent": route.NonPersistent} {
		if route.Guarantee == ExactlyOnce && level != Assured && level != "" {
			b.invalid(name, `exactly_once needs "assured": a weaker level can forget what has been taken.`)
		}
	}
}

func optionalLevel(b *block, name string) Reliability {
	if !b.has(name) {
		return ""
	}
	return choice(b, name, storedLevels...)
}

func toKeeping(b *block, to *To, route *Route) {
	to.MaxReliability = optionalLevel(b, "max_reliability")
	to.Guarantee = choice(b, "guarantee", route.Guarantee, AtLeastOnce, AtMostOnce, ExactlyOnce)
	if to.Guarantee == ExactlyOnce && to.isOn(HTTP) {
		b.problem(b.header, "exactly_once cannot send over HTTP", `Nothing can tell whether a request that timed out arrived. Set guarantee = "at_least_once" on this to; each copy has the same Idempotency-Key.`)
	} else if to.Guarantee == ExactlyOnce && (to.Template != nil || len(to.Members) > 0) {
		b.problem(b.header, "exactly_once needs one address", `A doubtful send can be settled at one address only. Set guarantee = "at_least_once" on this to, or write a to for each address.`)
	}
	if to.Guarantee != route.Guarantee && (to.Guarantee != AtLeastOnce || route.Guarantee != ExactlyOnce) {
		b.invalid("guarantee", fmt.Sprintf("Set guarantee = %q on the route. A destination can only lower exactly_once to at_least_once.", to.Guarantee))
	}
}
