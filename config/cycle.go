package config

import (
	"fmt"
	"slices"
	"strings"
)

// checkCycles refuses routes that would pass a message round and round. A filter
// or a selector may end the round, so it is given the benefit of the doubt.
func (d *decoder) checkCycles() {
	done := map[*Route]bool{}
	var path []*Route
	var visit func(*Route)
	visit = func(route *Route) {
		if done[route] || len(route.Filters) > 0 || route.DropUnless != nil || route.From.Selector != nil {
			return
		}
		path = append(path, route)
		for _, to := range route.To {
			for _, next := range d.config.Routes {
				if to.When != nil || to.Otherwise || len(to.Filters) > 0 || !to.feeds(next.From.Place) {
					continue
				}
				if start := slices.Index(path, next); start >= 0 {
					d.reportCycle(to, path[start:])
				} else {
					visit(next)
				}
			}
		}
		path, done[route] = path[:len(path)-1], true
	}
	for _, route := range d.config.Routes {
		visit(route)
	}
}

func (d *decoder) reportCycle(closing *To, cycle []*Route) {
	var steps []string
	for _, route := range cycle {
		steps = append(steps, fmt.Sprintf("%s -> route %q", route.From.Address.Name, route.Name))
	}
	d.problem(closing.Range, "Messages would go round in a cycle for ever",
		fmt.Sprintf("The cycle is %s -> %s. Send to another queue.", strings.Join(steps, " -> "), closing.Address.Name))
}
