package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wasmrouter/wasmrouter/message"
)

// checkCycles refuses routes that would pass a message round and round. A filter
// or a selector may end the round, so it is given the benefit of the doubt.
func (d *decoder) checkCycles() {
	done, readers := map[*Route]bool{}, indexReaders(d.config.Routes)
	var path []*Route
	var visit func(*Route)
	visit = func(route *Route) {
		if done[route] || d.gaveUp || len(route.Filters) > 0 || route.DropUnless != nil || route.From.Selector != nil {
			return
		}
		path = append(path, route)
		for _, to := range route.To {
			if to.When != nil || to.Otherwise || len(to.Filters) > 0 {
				continue
			}
			for _, next := range readers.near(to.Place, route.From.Address.Name) {
				if done[next] || !to.feeds(next.From.Place, true) {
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

// feeds reports whether every message that is sent to p is read from source again.
// trailCounts says that the loop trail would stop it between topics.
func (p Place) feeds(source Place, trailCounts bool) bool {
	return slices.ContainsFunc(p.Each(), func(to Place) bool {
		return slices.ContainsFunc(source.Each(), func(from Place) bool { return to.reaches(from, trailCounts) })
	})
}

func (p Place) reaches(source Place, trailCounts bool) bool {
	toTopic, fromTopic := p.Address.Kind == message.Topic, source.Address.Kind == message.Topic
	switch {
	case !p.isValid() || !source.isValid() || p.Broker.Protocol != source.Broker.Protocol:
		return false
	case p.isOn(HTTP): // what is sent to a listener waits to be pulled, and is not posted
		return false
	case toTopic && fromTopic && trailCounts:
		return false
	case toTopic != fromTopic && !p.isOn(NATS): // only there are a queue and a topic one subject
		return false
	case p.isOn(NATS) && p.Broker.Username != source.Broker.Username: // it may be another account
		return false
	case p.Address.Name != source.Address.Name && (!source.hasSegments() || !wildcardMatches(source.Address.Name, p.Address.Name)):
		return false
	}
	source.Address = p.Address
	return p.Identity() == source.Identity()
}

var placeholder = regexp.MustCompile(`\$\{[^}]*\}`)

// wildcardMatches reports whether pattern has a wildcard, and covers whatever the address may be.
func wildcardMatches(pattern, address string) bool {
	if !hasWildcard(pattern) {
		return false
	}
	segments := strings.Split(placeholder.ReplaceAllString(strings.ReplaceAll(address, "${source.address}", pattern), "?"), ".")
	for i, wanted := range strings.Split(pattern, ".") {
		switch {
		case i == len(segments):
			return false
		case wanted == ">":
			return true
		case wanted != "*" && wanted != segments[i]:
			return false
		}
	}
	return len(segments) == strings.Count(pattern, ".")+1
}
