package router

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wasmrouter/wasmrouter/message"
)

var errNoDestination = errors.New("no destination takes the message: it matches no when, and no to has otherwise = true")

// destinationsOf names the destinations that take a part: of those that a filter
// chose, or else of all, the ones whose conditions it meets.
func (s *shaper) destinationsOf(part *message.Message) ([]string, error) {
	chosen := part.Marks.Destinations
	if chosen == nil && !s.conditional {
		return s.destinations, nil
	}
	for _, name := range chosen {
		if !slices.Contains(s.destinations, name) {
			return nil, fmt.Errorf("a filter chose the destination %q, but the route has only %q", name, s.destinations)
		}
	}

	var takers []string
	take := func(i int) {
		if takers == nil {
			takers = s.destinations[i : i+1 : i+1] // most messages have one, and so need no slice of their own
		} else {
			takers = append(takers, s.destinations[i])
		}
	}
	isCandidate := func(to *Destination) bool { return chosen == nil || slices.Contains(chosen, to.Name) }
	matched := false
	for i := range s.route.To {
		if to := &s.route.To[i]; isCandidate(to) && !to.Otherwise && (to.When == nil || to.When.Matches(part)) {
			matched = matched || to.When != nil
			take(i)
		}
	}
	for i := range s.route.To {
		if to := &s.route.To[i]; to.Otherwise && !matched && isCandidate(to) {
			take(i)
		}
	}
	if takers == nil {
		return nil, errNoDestination
	}
	return takers, nil
}
