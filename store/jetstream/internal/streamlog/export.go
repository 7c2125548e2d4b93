package streamlog

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// A command reads and finishes this much at a time.
const stepEntries, stepBytes = 1024, 4 << 20

// Selection is some destinations of a route, as they were at one moment.
type Selection struct {
	options Options
	summary Summary
	head    *head
}

// Select picks a destination of the route that the spec names, or all with "".
func Select(ctx context.Context, o Options, destination string) (*Selection, error) {
	s := newStream(o)
	summary, head, err := s.inspect(ctx)
	if err != nil {
		return nil, s.explain(err)
	}
	var known []string
	for _, b := range summary.Destinations {
		known = append(known, b.Destination)
	}
	if o.Spec.Destinations = known; destination != "" {
		if !slices.Contains(known, destination) {
			return nil, fmt.Errorf("route %q has no destination %q in the store. It has %q", s.route, destination, known)
		}
		o.Spec.Destinations = []string{destination}
	}
	// A command does not know the route's window, and must forget no identity for its age.
	o.Spec.DedupeWindow, o.Spec.MaxSize = math.MaxInt64, math.MaxInt64
	return &Selection{o, summary, head}, nil
}

// Export gives each unfinished message once, partition by partition and in order. It
// changes nothing and disturbs no holder, but may fail if one is sending.
func (s *Selection) Export(ctx context.Context, write func(*message.Message) error) error {
	return s.each(ctx, func(entry *router.Entry, _ []string) error { return write(entry.Message) })
}

// each visits the selection's entries, with the destinations that have yet to finish them.
func (s *Selection) each(ctx context.Context, visit func(entry *router.Entry, owedTo []string) error) error {
	for partition := range max(len(s.head.tallies), 1) {
		l, err := open(ctx, s.options, Hold{Partition: partition, Lost: ctx.Done()}, false)
		if err != nil {
			return err
		}
		err = s.merge(l, visit)
		if l.stop(); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	return nil
}

func (s *Selection) merge(l *Log, visit func(*router.Entry, []string) error) error {
	var cursors []*cursor
	for _, name := range s.options.Spec.Destinations {
		cursors = append(cursors, logCursor(l.queues[name]), lotCursor(l.queues[name]))
	}
	for {
		var first *router.Entry
		for _, c := range cursors {
			if err := c.fill(); err != nil {
				return err
			} else if len(c.ahead) > 0 && (first == nil || c.ahead[0].Position.Compare(first.Position) < 0) {
				first = c.ahead[0]
			}
		}
		if first == nil || first.Position.Seq >= s.head.nextSeq {
			return nil
		}
		var owedTo []string
		for _, c := range cursors {
			// The parts of a message may differ by destination.
			if len(c.ahead) > 0 && (c.ahead[0] == first || c.ahead[0].Position == first.Position && first.Position.Part == 0) {
				owedTo, c.ahead = append(owedTo, c.destination), c.ahead[1:]
			}
		}
		if err := visit(first, owedTo); err != nil {
			return err
		}
	}
}

// cursor reads a queue's log or lot in the order of positions.
type cursor struct {
	destination string
	ahead       []*router.Entry
	// more returns nothing at the end, and is then nil.
	more func() ([]*router.Entry, error)
}

func (c *cursor) fill() (err error) {
	if len(c.ahead) == 0 && c.more != nil {
		if c.ahead, err = c.more(); len(c.ahead) == 0 {
			c.more = nil
		}
	}
	return err
}

func logCursor(q *queue) *cursor {
	return &cursor{destination: q.name, more: func() ([]*router.Entry, error) {
		return q.readWaiting(make([]*router.Entry, 0, stepEntries), stepBytes)
	}}
}

func lotCursor(q *queue) *cursor {
	type place struct {
		unit      string
		after, at router.Position
	}
	var places []place
	for name, unit := range q.units {
		var after router.Position
		for _, entry := range unit.entries {
			places, after = append(places, place{name, after, entry.position()}), entry.position()
		}
	}
	slices.SortFunc(places, func(a, b place) int { return a.at.Compare(b.at) })
	return &cursor{destination: q.name, more: func() ([]*router.Entry, error) {
		if len(places) == 0 {
			return nil, nil
		}
		count := 1
		for count < min(len(places), stepEntries) && places[count].unit == places[0].unit {
			count++
		}
		entries, err := q.ReadParked(places[0].unit, places[0].after, make([]*router.Entry, 0, count), stepBytes)
		places = places[len(entries):]
		return entries, err
	}}
}

// Remove finishes all that Export gives, and nothing that was appended since Select.
// It fences out every holder. It also forgets the messages' identities, or one that is
// sent in again would be left out as a duplicate; but not an identity that guards a
// destination outside the selection.
func (s *Selection) Remove(ctx context.Context) error { return s.remove(ctx, true) }

func (s *Selection) remove(ctx context.Context, forgets bool) (err error) {
	zero, err := Open(ctx, s.options, Hold{Lost: ctx.Done()})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, zero.Close()) }()
	forget := func(entries []*router.Entry) error {
		var withdrawn []claim
		for _, entry := range entries {
			if forgets && !entry.Identity.IsZero() && !slices.ContainsFunc(entry.To, func(name string) bool { return zero.queues[name] == nil }) {
				withdrawn = append(withdrawn, claim{identity: entry.Identity})
			}
		}
		if len(withdrawn) == 0 {
			return nil
		}
		_, err := zero.claimHere(withdrawn)
		return err
	}
	err = s.empty(zero, forget)
	for partition := 1; err == nil && partition < len(s.head.tallies); partition++ {
		var l *Log
		if l, err = Open(ctx, s.options, Hold{Partition: partition, Lost: ctx.Done()}); err == nil {
			err = cmp.Or(s.empty(l, forget), l.Close())
		}
	}
	return err
}

func (s *Selection) empty(l *Log, forget func([]*router.Entry) error) error {
	isNewer := func(entry *router.Entry) bool { return entry.Position.Seq >= s.head.nextSeq }
	for _, q := range l.queues {
		for _, c := range []*cursor{lotCursor(q), logCursor(q)} {
			for {
				entries, err := c.more()
				if err != nil {
					return err
				} else if entries = slices.DeleteFunc(entries, isNewer); len(entries) == 0 {
					break
				}
				if err := forget(entries); err != nil {
					return err
				}
				if err := q.Apply(&router.Change{Finished: entries}); err != nil {
					return err
				}
			}
		}
		if q.Depth().Entries > 0 {
			continue // the doubts may be about those
		}
		if err := q.Apply(&router.Change{Checkpoint: []byte{}}); err != nil {
			return err
		}
	}
	return nil
}
