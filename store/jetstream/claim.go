package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/store/jetstream/internal/streamlog"
)

// Two routers can have a route of one name and mean different things by it. If they
// became replicas, one source would go unread and messages would go astray. So the
// bucket of routes, which forgets nothing, says what each name was last used for.
//
//   - A route that is kin to that one joins it. Most edits leave a route kin to itself.
//   - Any other waits, and says why, while one of those is running.
//   - Then it takes the name, unless stored messages would go to a different place than
//     they were stored for. That needs the same host and config, or [Admin.Adopt].

// Ends says where a route reads and sends. Each end has all the names that it goes by.
type Ends struct {
	From []string `json:"from,omitempty"`
	// To is by the destination's name.
	To map[string][]string `json:"to,omitempty"`
}

// Claim is what a route means by its name. It is the value of a key in the bucket of routes.
type Claim struct {
	Ends Ends `json:"ends"`
	// Owner names the host and config that the route comes from.
	Owner string `json:"owner"`
}

// digested hides the names, since a URL can have a secret in its path.
func (c Claim) digested() Claim {
	all := func(names []string) (digests []string) {
		for _, name := range names {
			digests = append(digests, digest(name))
		}
		return digests
	}
	hidden := Ends{From: all(c.Ends.From), To: map[string][]string{}}
	for name, names := range c.Ends.To {
		hidden.To[name] = all(names)
	}
	return Claim{Ends: hidden, Owner: digest(c.Owner)}
}

func digest(name string) string { return bridge.KeyOf(name).String()[:16] }

func overlap(a, b []string) bool {
	return len(a)+len(b) == 0 || slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

// redirected lists the destinations that have one name in both, and different places.
func (e Ends) redirected(other Ends) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(e.To)) {
		if theirs, both := other.To[name]; both && !overlap(e.To[name], theirs) {
			names = append(names, name)
		}
	}
	return names
}

func (e Ends) sendsToAll(other Ends) bool {
	for name := range other.To {
		if _, has := e.To[name]; !has {
			return false
		}
	}
	return true
}

// difference says why two routes are not kin, and is empty if they are.
func (e Ends) difference(other Ends) string {
	everywhere := func(e Ends) []string { return slices.Concat(slices.Collect(maps.Values(e.To))...) }
	switch redirected := e.redirected(other); {
	case !overlap(e.From, other.From):
		return "reads another source"
	case len(redirected) > 0:
		return fmt.Sprintf("has another place for %q", redirected[0])
	case !overlap(everywhere(e), everywhere(other)):
		return "has other destinations"
	}
	return ""
}

var errRival = errors.New("a different route has this name in the store")

const keepApart = "If the two are unrelated, give each a route name or a store name of its own"

// stake makes the route's name this replica's, or says why it is not. The replica's own
// key is on the board by now, so of two rivals at least one sees the other.
func (r *replica) stake(ctx context.Context, site *site) error {
	for {
		last, revision, err := site.claimOf(ctx, r.spec.Route)
		if err == nil && revision != 0 && r.claim.Ends.difference(last.Ends) != "" {
			err = r.maySucceed(ctx, site, last)
		}
		if err == nil {
			// Even an unchanged claim is written, since a server that lags may have answered the read.
			err = site.saveClaim(ctx, r.spec.Route, r.claim, revision)
		}
		if !isConflict(err) || wake.After(ctx, spread(r.store.timing().retry())) != nil {
			return err
		}
	}
}

func (r *replica) maySucceed(ctx context.Context, site *site, last Claim) error {
	for _, member := range r.look().members {
		if difference := r.claim.Ends.difference(member.Ends); difference != "" && member.Ends.difference(last.Ends) == "" {
			return fmt.Errorf("%w: the one on %s %s. If this is an edit of it, it starts once that has stopped. %s",
				errRival, member.Replica, difference, keepApart)
		}
	}
	redirected := r.claim.Ends.redirected(last.Ends)
	if len(redirected) == 0 || last.Owner == r.claim.Owner {
		return nil
	}
	stored, err := site.summarize(ctx, r.spec.Route)
	if errors.Is(err, streamlog.ErrGone) {
		return nil
	}
	for _, backlog := range stored.Destinations {
		if backlog.Entries > 0 && slices.Contains(redirected, backlog.Destination) {
			return fmt.Errorf("%w: it left %d messages for %q, and had another place for that. "+
				"To send them to the new place, run: router store adopt CONFIG --route %q. %s", errRival, backlog.Entries, backlog.Destination, r.spec.Route, keepApart)
		}
	}
	return err
}

// claimOf returns revision zero for a name that has never been used.
func (s *site) claimOf(ctx context.Context, route string) (last Claim, revision uint64, err error) {
	entry, err := s.claims.Get(ctx, routeKey(route))
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return last, 0, nil
	} else if err == nil {
		revision, err = entry.Revision(), json.Unmarshal(entry.Value(), &last)
	}
	if err != nil {
		err = fmt.Errorf("cannot read the bucket %s: %w", s.claims.Bucket(), err)
	}
	return last, revision, err
}

func (s *site) saveClaim(ctx context.Context, route string, next Claim, revision uint64) error {
	value, err := json.Marshal(next)
	if err == nil && revision == 0 {
		if _, err = s.claims.Create(ctx, routeKey(route), value); errors.Is(err, jetstream.ErrKeyExists) {
			err = jetstream.ErrKeyRevisionMismatch
		}
	} else if err == nil {
		_, err = s.claims.Update(ctx, routeKey(route), value, revision)
	}
	if err != nil {
		return fmt.Errorf("cannot write to the bucket %s: %w", s.claims.Bucket(), err)
	}
	return nil
}
