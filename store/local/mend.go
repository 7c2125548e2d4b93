package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/moving"
)

// mend changes a stopped store, whose lock the caller has.
func mend(options Options, change func(*Store) error) error {
	s, err := openLocked(options, false)
	if err != nil {
		return err
	}
	return cmp.Or(change(s), s.Close())
}

// remove finishes all that the selected destinations have.
func (s *Store) remove(selection Selection) error {
	routes, err := readRoutes(s.db)
	if err != nil {
		return s.check(err)
	}
	for _, route := range routes {
		spec, picked := router.LogSpec{Route: route.name}, []int{}
		var names []string
		for number, queue := range route.queues {
			if !queue.retired {
				spec.Destinations = append(spec.Destinations, queue.name)
				if selection.picks(route, uint32(number)) {
					picked, names = append(picked, number), append(names, queue.name)
				}
			}
		}
		opened, err := s.OpenLog(spec)
		if err != nil {
			return err
		}
		for _, number := range picked {
			if err := opened.(*log).queues[number].empty(names); err != nil {
				return err
			}
		}
	}
	// The router may never run on this store again, so the space must come back now.
	if err := s.reclaim(true); err != nil {
		return s.check(err)
	}
	s.journal.seal()
	return s.journal.awaitRoom(context.Background(), idleGarbage)
}

// empty finishes every entry. It forgets their identities, or a message that was
// exported and sent in again would be left out as a duplicate. But an identity
// stays while it guards a destination that is not among those emptied.
func (q *queue) empty(emptied []string) error {
	const step, stepBytes = 4096, 8 << 20
	buffer, from := make([]*router.Entry, 0, step), ""
	var after router.Position
	for {
		entries, err := q.Read(buffer, stepBytes)
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			units, err := q.ParkedUnits(from, 1)
			if err != nil || len(units) == 0 {
				return cmp.Or(err, q.Apply(&router.Change{Checkpoint: []byte{}}))
			}
			if units[0].Unit != from {
				from, after = units[0].Unit, router.Position{}
			}
			if entries, err = q.ReadParked(from, after, buffer, stepBytes); err != nil || len(entries) == 0 {
				return q.log.store.check(cmp.Or(err, errMissing))
			}
			after = entries[len(entries)-1].Position
		}
		gone := slices.DeleteFunc(slices.Clone(entries), func(entry *router.Entry) bool {
			return slices.ContainsFunc(entry.To, func(name string) bool { return !slices.Contains(emptied, name) })
		})
		forget := func(e edit) error { q.log.identities.forget(e, gone); return nil }
		if err := cmp.Or(q.log.store.commit(forget, nil), q.Apply(&router.Change{Finished: entries})); err != nil {
			return err
		}
	}
}

// Move renames a route in a stopped store, one of its destinations, or both. An
// empty name in to stays as it is. All that the old name had goes to the new one.
func Move(options Options, from, to Selection) error {
	to.Route, to.Destination = cmp.Or(to.Route, from.Route), cmp.Or(to.Destination, from.Destination)
	switch {
	case from.Route == "":
		return errors.New("name the route to move with --route")
	case from == to:
		return errors.New("give a new name with --new-route or --new-to")
	case from.Destination == "" && to.Destination != "":
		return errors.New("--new-to needs --to, the destination to rename")
	}
	f := folderOf(options)
	lock, _, err := f.claim(false)
	if err != nil {
		return f.explain(err)
	}
	defer lock.Close()
	return mend(options, func(s *Store) error {
		return s.commit(func(e edit) error { return s.move(e, from, to) }, nil)
	})
}

func (s *Store) move(e edit, from, to Selection) error {
	routes, err := readRoutes(s.db)
	if err := cmp.Or(s.check(err), from.check(routes)); err != nil {
		return err
	}
	route, err := readRoute(s.db, from.Route)
	if err != nil {
		return s.check(err)
	}
	backlogs, err := route.backlogs(s.db)
	if err != nil {
		return s.check(err)
	}
	renamesRoute, renamesDestination := to.Route != from.Route, to.Destination != from.Destination
	for _, backlog := range backlogs {
		switch name := backlog.Destination; {
		case backlog.InDoubt && (renamesRoute || name == from.Destination):
			return moving.InDoubt(route.name, name)
		case renamesDestination && name == to.Destination && !backlog.isEmpty():
			return backlog.cannotMerge()
		case renamesDestination && name == to.Destination:
			route.retire(e, route.find(name))
		case !renamesDestination && from.Destination != "" && name != from.Destination && !backlog.isEmpty():
			return fmt.Errorf("a route moves whole, and its destination %q has %s too; leave out --to", name, backlog.summary())
		}
	}
	if renamesDestination {
		if ids, err := readIdentities(s.db, route.log, 0); err != nil {
			return s.check(err)
		} else if ids.current+ids.previous > 0 {
			return moving.Identities(route.name, from.Destination)
		}
		route.queues[route.find(from.Destination)].name = to.Destination
	}
	if renamesRoute {
		if err := s.vacate(e, to.Route, route.log); err != nil {
			return err
		}
		e.delete(routeKey(route.name))
		route.name = to.Route
	}
	route.put(e)
	return nil
}

func (b Backlog) cannotMerge() error { return moving.Merging(b.Route, b.Destination, b.summary()) }

// vacate frees a route's name, if its log is empty, and hands its identities to an heir.
func (s *Store) vacate(e edit, name string, heir logID) error {
	route, err := readRoute(s.db, name)
	if route == nil || err != nil {
		return s.check(err)
	}
	backlogs, err := route.backlogs(s.db)
	if err != nil {
		return s.check(err)
	}
	for _, backlog := range backlogs {
		if !backlog.isEmpty() {
			return backlog.cannotMerge()
		}
	}
	ids, err := readIdentities(s.db, heir, 0)
	if err == nil {
		err = ids.inherit(s, route.log)
	}
	for _, kind := range []byte{kindDepth, kindHead, kindCheckpoint, kindNote, kindClock, kindIdentity} {
		e.deletePrefix(route.log.key(kind))
	}
	return s.check(err)
}
