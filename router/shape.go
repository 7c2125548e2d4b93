package router

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// shaper turns a message into entries: it runs the filters, names the units and
// picks the destinations. It is safe for concurrent use.
type shaper struct {
	route        *Route
	destinations []string
}

// rawMessage is a message as the source gave it.
type rawMessage struct {
	message *message.Message
	key     bridge.Key
	// keyIsBrokers says that the key is the same if the message is delivered again.
	keyIsBrokers bool
	// defaultUnit is the unit if the message names none.
	defaultUnit string
	// replay is set for a dead letter.
	replay *replayed
}

// failure is why a message could not be shaped, and what is known of its unit.
type failure struct {
	reason      error
	unit        string
	unitUnknown bool
}

// shape appends the entries for raw to out: none if a filter drops it, and one
// with a Failure if it fails as many tries.
func (s *shaper) shape(raw rawMessage, tries int, out []*Entry) []*Entry {
	for {
		entries, failed := s.attempt(raw, out)
		if failed == nil {
			return entries
		}
		if tries--; tries <= 0 {
			entry := s.entry(raw, raw.message, s.destinations)
			entry.Unit, entry.Failure, entry.UnitUnknown = failed.unit, reasonText(failed.reason), failed.unitUnknown
			if s.route.Guarantee == ExactlyOnce {
				entry.Identity = failureIdentity(raw)
			}
			if raw.replay != nil && raw.replay.to != "" {
				entry.To = []string{raw.replay.to}
			}
			return append(out, entry)
		}
	}
}

func (s *shaper) attempt(raw rawMessage, out []*Entry) ([]*Entry, *failure) {
	if size, limit := len(raw.message.Body), s.route.MaxMessageSize; size > limit {
		reason := fmt.Errorf("the body has %d bytes, and max_message_size is %d", size, limit)
		return nil, s.failure(reason, raw, []*message.Message{raw.message}, s.route.Filters)
	}
	parts := []*message.Message{raw.message}
	if len(s.route.Filters) > 0 {
		var failed *failure
		if parts, failed = s.filter(raw); failed != nil {
			return nil, failed
		}
	}

	first := len(out)
	for _, part := range parts {
		to, err := s.destinationsOf(part)
		if err != nil {
			return nil, s.failure(err, raw, parts, nil)
		}
		out = append(out, s.entry(raw, part, to))
	}
	if len(parts) > 1 {
		keyByContent(out[first:])
	}
	if s.route.Guarantee == ExactlyOnce {
		if err := identify(out[first:], raw); err != nil {
			return nil, s.failure(err, raw, parts, nil)
		}
	}
	if raw.replay != nil {
		out = append(out[:first], raw.replay.narrow(out[first:])...)
	}
	return out, nil
}

func (s *shaper) entry(raw rawMessage, part *message.Message, to []string) *Entry {
	entry := &Entry{
		Unit: s.route.unitOf(part, raw.message, raw.defaultUnit), Key: raw.key, To: to, Message: part,
		Reliability: s.route.Keeping.levelOf(raw.message), Replayed: raw.replay != nil,
	}
	if part != raw.message && s.route.DeadLetter != nil {
		entry.Original = raw.message
	}
	return entry
}

// filter runs the filters on the plain body. A body that they leave alone keeps
// the bytes and the encoding that it came with.
func (s *shaper) filter(raw rawMessage) ([]*message.Message, *failure) {
	filters := s.route.Filters
	plain, err := inflate(raw.message, s.route.MaxMessageSize)
	if err != nil {
		return nil, s.failure(err, raw, []*message.Message{raw.message}, filters)
	}

	parts := []*message.Message{plain}
	for i, filter := range filters {
		results, err := s.applyToAll(filter, parts)
		if err != nil {
			return nil, s.failure(err, raw, parts, filters[i:])
		}
		parts = results
	}

	for i, part := range parts {
		switch {
		case part == plain:
			parts[i] = raw.message
		case plain != raw.message && part.ContentEncoding == "" && sameBytes(part.Body, plain.Body):
			parts[i] = withBody(part, raw.message.Body, raw.message.ContentEncoding)
		}
	}
	return parts, nil
}

// applyToAll bounds the sum of the results, since each filter's own limits
// multiply when one that splits follows another.
func (s *shaper) applyToAll(filter Filter, parts []*message.Message) (results []*message.Message, err error) {
	size := 0
	for _, part := range parts {
		had := len(results)
		if results, err = filter.Apply(part, results); err != nil {
			return nil, err
		}
		for _, result := range results[had:] {
			if len(result.Body) > s.route.MaxMessageSize {
				return nil, fmt.Errorf("a filter made a body of %d bytes, and max_message_size is %d", len(result.Body), s.route.MaxMessageSize)
			}
			size += entryOverhead + result.Size()
		}
		if limit := max(2*s.route.MaxMessageSize, windowBytes); size > limit {
			return nil, fmt.Errorf("the filters made more than %d bytes of one message", limit)
		}
	}
	return results, nil
}

var errNoDestination = errors.New("no destination takes the message")

func (s *shaper) destinationsOf(part *message.Message) ([]string, error) {
	chosen := part.Marks.Destinations
	if chosen == nil {
		return s.destinations, nil
	}
	for _, name := range chosen {
		if !slices.Contains(s.destinations, name) {
			return nil, fmt.Errorf("a filter chose the destination %q, but the route has only %q", name, s.destinations)
		}
	}
	if len(chosen) == 0 {
		return nil, errNoDestination
	}
	return slices.Compact(slices.Sorted(slices.Values(chosen))), nil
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
