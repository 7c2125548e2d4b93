package streamlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/internal/moving"
)

// Move gives all that a selection has to another route, another destination, or both. An
// empty name stays as it is. It fences out the holders of both.
//
// A stream cannot be renamed, so it copies and then removes. If it is cut short nothing
// is lost, but messages may be under both names. Held messages are tried anew.
func (s *Selection) Move(ctx context.Context, route, destination string) error {
	to, names := s.options, s.options.Spec.Destinations
	to.Spec.Route, to.Spec.Partitions = cmp.Or(route, s.summary.Name), s.summary.Partitions
	renamesRoute := to.Spec.Route != s.summary.Name
	if destination != "" {
		if len(names) != 1 {
			return errors.New("--new-to needs --to, the destination to rename")
		}
		to.Spec.Destinations = []string{destination}
	}
	if !renamesRoute && slices.Equal(to.Spec.Destinations, names) {
		return errors.New("give a new name with --new-route or --new-to")
	}
	for _, b := range s.summary.Destinations {
		switch isPicked := slices.Contains(names, b.Destination); {
		case isPicked && b.InDoubt:
			return moving.InDoubt(b.Route, b.Destination)
		case !isPicked && renamesRoute && !b.IsEmpty():
			return fmt.Errorf("a route moves whole, and its destination %q has %d messages too; move that first, or leave out --to", b.Destination, b.Entries)
		}
	}
	if !slices.Equal(to.Spec.Destinations, names) && s.head.identityBytes() > 0 {
		return moving.Identities(s.summary.Name, names[0])
	}
	if _, err := Declare(ctx, to); err != nil {
		return err
	}
	target, err := Inspect(ctx, to)
	if err != nil {
		return err
	}
	for _, b := range target.Destinations {
		if !b.IsEmpty() && (renamesRoute || b.Destination == destination) {
			return moving.Merging(b.Route, b.Destination, fmt.Sprint(b.Entries, " messages"))
		}
	}

	heir, err := Open(ctx, to, Hold{Lost: ctx.Done()})
	if err != nil {
		return err
	}
	if renamesRoute {
		err = s.handOverIdentities(ctx, heir)
	}
	if err == nil {
		err = s.copy(ctx, heir, destination)
	}
	if err := cmp.Or(err, heir.Close()); err != nil {
		return err
	}
	return s.remove(ctx, false)
}

// copy leaves it to Close to wait for the last entries, and to report a fault.
func (s *Selection) copy(ctx context.Context, heir *Log, newName string) error {
	return s.each(ctx, func(entry *router.Entry, owedTo []string) error {
		moved := *entry
		if moved.To, moved.Parked = owedTo, false; newName != "" {
			moved.To = []string{newName}
		}
		moved.Reliability = min(moved.Reliability, router.Express) // or it might be discarded
		return heir.append(ctx, &appending{entries: []*router.Entry{&moved}, done: func(error) {}, isMoved: true})
	})
}

func (s *Selection) handOverIdentities(ctx context.Context, heir *Log) error {
	old, err := open(ctx, s.options, Hold{Lost: ctx.Done()}, false)
	if err != nil {
		return err
	}
	defer old.stop()
	ids, err := old.loadIdentities()
	if err != nil {
		return err
	}
	var claims []claim
	for _, g := range ids.generations {
		for identity := range g.owners {
			if ids.owner(identity) != 0 {
				// As if for the oldest entry, so that none that is sent later takes it for its own.
				claims = append(claims, claim{identity, 1})
			}
		}
	}
	for some := range slices.Chunk(claims, 1<<16) {
		if _, err := heir.claimHere(some); err != nil {
			return err
		}
	}
	return nil
}
