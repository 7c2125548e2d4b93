package router

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// shaper turns a message into entries: it selects, runs the filters, picks the
// destinations and names the units. It is safe for concurrent use.
type shaper struct {
	route        *Route
	destinations []string
	// conditional says that some destination does not take every message.
	conditional bool
	// filtering are the destinations with filters or options of their own. They get entries
	// of their own, while the others share theirs.
	filtering []*Destination
	// everyFilter is the route's, and then those of each destination.
	everyFilter []Filter
}

func newShaper(route *Route) *shaper {
	s := &shaper{route: route, everyFilter: slices.Clone(route.Filters)}
	for i, to := range route.To {
		s.destinations = append(s.destinations, to.Name)
		s.conditional = s.conditional || to.When != nil || to.Otherwise
		if len(to.Filters) > 0 || !to.Options.IsZero() {
			s.filtering = append(s.filtering, &route.To[i])
			s.everyFilter = append(s.everyFilter, to.Filters...)
		}
	}
	return s
}

// rawMessage is a message as the source gave it.
type rawMessage struct {
	message *message.Message
	key     bridge.Key
	// keyIsBrokers says that the key is the same if the message is delivered again.
	keyIsBrokers bool
	// defaultUnit is the unit if the message names none.
	defaultUnit string
	takenAt     message.Time
	// replay is set for a dead letter.
	replay *replayed
	// chosen, if not nil, is given the destinations that the message is routed to.
	chosen map[string]bool
}

// failure is why a message could not be shaped, and what is known of its unit.
type failure struct {
	reason      error
	unit        string
	unitUnknown bool
}

// shape appends the entries for raw to out: none if it is dropped, and one with
// a Failure for the destinations at which it fails as many tries.
func (s *shaper) shape(raw rawMessage, tries int, out []*Entry) []*Entry {
	if raw.replay != nil && raw.replay.filtered {
		return append(out, s.resent(raw))
	}
	if s.route.DropUnless != nil && !s.route.DropUnless.Matches(raw.message) {
		return out
	}
	for first := len(out); ; tries-- {
		if raw.replay != nil && raw.replay.to != "" {
			out = append(out[:first], s.attemptFor(raw.replay.to, raw)...)
		} else {
			out = s.attempt(raw, out[:first])
		}
		if tries <= 1 || !slices.ContainsFunc(out[first:], func(entry *Entry) bool { return entry.Failure != "" }) {
			return out
		}
	}
}

func (s *shaper) attempt(raw rawMessage, out []*Entry) []*Entry {
	first := len(out)
	fail := func(failed *failure) []*Entry { return append(out[:first], s.failedEntry(raw, failed, s.destinations)) }
	parts := []*message.Message{raw.message}
	if size, limit := len(raw.message.Body), s.route.MaxMessageSize; size > limit {
		return fail(s.failure(fmt.Errorf("the body has %d bytes, and max_message_size is %d", size, limit), raw, parts, s.everyFilter))
	}
	if len(s.route.Filters) > 0 {
		var failed *failure
		if parts, failed = s.filter(raw, parts, s.everyFilter, len(s.route.Filters)); failed != nil {
			return fail(failed)
		}
	}

	for _, part := range parts {
		to, err := s.destinationsOf(part)
		if err != nil {
			return fail(s.failure(err, raw, parts, s.everyFilter[len(s.route.Filters):]))
		}
		out = append(out, s.entry(raw, part, to))
		if raw.chosen != nil {
			for _, name := range to {
				raw.chosen[name] = true
			}
		}
	}
	var own []*Entry
	for _, to := range s.filtering {
		own = append(own, s.branch(raw, to, out[first:])...)
	}
	if err := s.name(out[first:], raw); err != nil && slices.ContainsFunc(out[first:], hasDestination) {
		return fail(s.failure(err, raw, parts, s.everyFilter[len(s.route.Filters):]))
	}
	if len(s.filtering) > 0 {
		shared := slices.DeleteFunc(out[first:], func(entry *Entry) bool { return !hasDestination(entry) })
		out = append(out[:first+len(shared)], own...)
	}
	return out
}

// attemptFor is attempt for a message that the other destinations have had. If
// the route now sends it only elsewhere it fails, as nothing says that they have.
func (s *shaper) attemptFor(destination string, raw rawMessage) []*Entry {
	raw.chosen = map[string]bool{}
	entries := slices.DeleteFunc(s.attempt(raw, nil), func(entry *Entry) bool { return !slices.Contains(entry.To, destination) })
	if len(entries) == 0 && len(raw.chosen) > 0 && !raw.chosen[destination] {
		reason := fmt.Errorf("the message is owed to this destination, but the route now sends it only to %q", slices.Sorted(maps.Keys(raw.chosen)))
		entries = append(entries, s.failedEntry(raw, s.failure(reason, raw, []*message.Message{raw.message}, s.everyFilter), nil))
	}
	for _, entry := range entries {
		entry.To, entry.Routed = []string{destination}, entry.Failure != ""
	}
	return entries
}

// resent is the entry for a dead letter that has been through the filters already.
func (s *shaper) resent(raw rawMessage) *Entry {
	entry := s.entry(raw, raw.message, []string{raw.replay.to})
	entry.Unit = raw.replay.unit
	if entry.Filtered = true; s.route.Guarantee == ExactlyOnce {
		entry.Identity = entry.Key
	}
	return entry
}

func hasDestination(entry *Entry) bool { return len(entry.To) > 0 }

// branch takes a destination off the shared entries, and returns its own in their place.
func (s *shaper) branch(raw rawMessage, to *Destination, shared []*Entry) (own []*Entry) {
	var taken []*message.Message
	for _, entry := range shared {
		if i := slices.Index(entry.To, to.Name); i >= 0 {
			taken = append(taken, entry.Message)
			entry.To = slices.Delete(slices.Clone(entry.To), i, i+1)
		}
	}
	only := []string{to.Name}
	parts, failed := taken, (*failure)(nil)
	if len(to.Filters) > 0 {
		parts, failed = s.filter(raw, taken, to.Filters, len(to.Filters))
	}
	for _, part := range parts {
		if chosen := part.Marks.Destinations; chosen != nil && !slices.Contains(chosen, to.Name) {
			failed = s.failure(fmt.Errorf("a filter of this destination chose %q; only the route's filters can choose others", chosen), raw, taken, to.Filters)
		}
		// A new life must not bring back a message that has expired.
		if now := time.Now(); !to.Options.IsZero() && !part.Expired(message.TimeOf(now)) {
			part = to.Options.Apply(part, now)
		}
		own = append(own, s.entry(raw, part, only))
	}
	if failed == nil {
		if err := s.name(own, raw); err != nil {
			failed = s.failure(err, raw, parts, nil)
		}
	}
	if failed != nil {
		own = []*Entry{s.failedEntry(raw, failed, only)}
		own[0].Routed = true
	}
	for _, entry := range own {
		// Or the store would take it for a repeat of another destination's entry.
		if !entry.Identity.IsZero() {
			entry.Identity = salted(entry.Identity, branchSalt(to.Name))
		}
	}
	return own
}

func (s *shaper) entry(raw rawMessage, part *message.Message, to []string) *Entry {
	if part != raw.message {
		part = withJourneyOf(raw.message, part)
	}
	entry := &Entry{
		Unit: s.route.unitOf(part, raw.message, raw.defaultUnit), Key: raw.key, To: to, Message: part,
		Reliability: s.route.Keeping.levelOf(raw.message), Replayed: raw.replay != nil, TakenAt: raw.takenAt,
	}
	if entry.Filtered = part != raw.message; entry.Filtered && s.route.DeadLetter != nil {
		entry.Original = raw.message
	}
	return entry
}

// name gives the entries of one message their keys and identities.
func (s *shaper) name(entries []*Entry, raw rawMessage) error {
	if len(entries) > 1 {
		keyByContent(entries)
	}
	if s.route.Guarantee != ExactlyOnce {
		return nil
	}
	return identify(entries, raw)
}

func (s *shaper) failedEntry(raw rawMessage, failed *failure, to []string) *Entry {
	entry := s.entry(raw, raw.message, to)
	entry.Unit, entry.Failure, entry.UnitUnknown = failed.unit, reasonText(failed.reason), failed.unitUnknown
	if s.route.Guarantee == ExactlyOnce {
		entry.Identity = failureIdentity(raw)
	}
	return entry
}

// failure describes a message that got as far as parts, with filters remaining.
func (s *shaper) failure(reason error, raw rawMessage, parts []*message.Message, remaining []Filter) *failure {
	failed := &failure{reason: reason, unit: s.route.unitOf(parts[0], raw.message, raw.defaultUnit)}
	failed.unitUnknown = slices.ContainsFunc(parts, func(part *message.Message) bool {
		return s.route.mayRename(part, raw.message, remaining) || s.route.unitOf(part, raw.message, raw.defaultUnit) != failed.unit
	})
	if failed.unitUnknown {
		failed.unit = raw.defaultUnit // kept for the next attempt
	}
	return failed
}

// reasonText is an error as it is kept with a message: never empty, and short
// enough for a header.
func reasonText(reason error) string {
	if reason == nil || reason.Error() == "" {
		return "no reason given"
	}
	return fmt.Sprintf("%.1000s", reason)
}
