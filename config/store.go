package config

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	// DefaultStoreName is the name of a store on a broker, unless it has another.
	DefaultStoreName = "wasmrouter"

	mostPartitions = 256
	shortestLease  = time.Second
	longestLease   = 10 * time.Minute
)

var storeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// IsLocal and IsShared say where the store is. Both are false for a nil store.
func (s *Store) IsLocal() bool  { return s != nil && s.Broker == nil }
func (s *Store) IsShared() bool { return s != nil && s.Broker != nil }

// store reads the block but for its broker, which storeBroker adds once the brokers are known.
func (d *decoder) store(b *block) *Store {
	defer b.close()
	store := &Store{Range: b.header, MaxSize: b.largeSize("max_size", smallestQuota, largestQuota)}
	b.digestState = digestState{} // the quota is the routes' affair
	if b.oneOf("dir", "broker") != "broker" {
		if dir := b.name("dir"); dir != "" {
			store.Dir = d.path(dir)
		}
		store.MinFree = b.largeSize("min_free", 1, largestQuota)
		for _, name := range []string{"name", "replicas", "lease"} {
			b.refuse(name, `It is for a store that replicas share: store { broker = "NAME" }.`)
		}
		return store
	}

	b.refuse("min_free", "It guards a local disk. The broker has limits of its own.")
	store.Name, store.Replicas, store.Lease = cmp.Or(b.name("name"), DefaultStoreName), b.integer("replicas", 1, 5), b.duration("lease")
	if !storeName.MatchString(store.Name) {
		b.invalid("name", "It becomes part of the names of streams. Use up to 64 of A-Z, a-z, 0-9, - and _, starting with a letter or digit.")
	}
	if store.Lease != 0 && (store.Lease < shortestLease || store.Lease > longestLease) {
		b.invalid("lease", "It must be from 1s to 10m.")
	}
	return store
}

func (d *decoder) storeBroker(b *block) {
	store := d.config.Store
	if store.Name == "" {
		return
	}
	switch broker := d.brokerNamed(b.name("broker"), b.at("broker")); {
	case broker == nil || broker.URL == nil:
	case broker.Protocol != NATS:
		b.invalid("broker", fmt.Sprintf("A store is kept in JetStream, and broker %q is not NATS.", broker.Name))
	case broker.Listen:
		b.invalid("broker", `The router's own broker would end with it. For a store on this machine, use dir = "data".`)
	default:
		b.note("broker", broker.Digest[:])
		store.Broker, store.Digest = broker, b.digest()
	}
}

// sharing reads how the replicas of a route divide it, and refuses what they cannot share.
func (d *decoder) sharing(b *block, route *Route) {
	store := d.config.Store
	switch {
	case store == nil || store.Name == "":
		b.refuse("partitions", `Replicas share partitions through a store on a NATS broker: store { broker = "NAME" }.`)
		return
	case route.Reliability == Direct:
		b.refuse("partitions", "Partitions are parts of what a route has stored, and a direct route stores nothing. Choose another reliability.")
		return
	}
	b.note("store", store.Digest[:])
	route.Partitions = max(b.integer("partitions", 1, mostPartitions), 1)
	if route.Partitions > 1 && route.Order == OrderTotal {
		b.invalid("partitions", `With order = "total" the route is one unit, which cannot be divided. Remove one of the two.`)
	}

	if broker := ownBroker(route.From.Place); broker != nil {
		b.problem(route.From.Range, fmt.Sprintf("A store on a broker cannot take from broker %q, which the router serves itself", broker.Name),
			"Each replica would have messages of its own there, and only one replica reads a route's source.\n"+
				`Set reliability = "direct" on this route and send to a JetStream queue, from which a stored route can read. Or use store { dir = "data" }.`)
	}
	var places []Place
	for _, to := range route.To {
		places = append(places, to.Place)
	}
	if route.DeadLetter != nil {
		places = append(places, *route.DeadLetter)
	}
	for _, place := range places {
		if broker := ownBroker(place); broker != nil {
			b.problem(place.Range, fmt.Sprintf("A store on a broker cannot send to broker %q, which the router serves itself", broker.Name),
				"Each message would go to whichever replica had the lease.\n"+`Set reliability = "direct" on this route, or use store { dir = "data" }.`)
		}
	}
}

// ownBroker is a broker of the place that the router serves, or nil.
func ownBroker(place Place) *Broker {
	for _, member := range place.Each() {
		if member.Broker != nil && member.Broker.Listen {
			return member.Broker
		}
	}
	return nil
}

// Servers has the host and port of each of the broker's URLs.
func (b *Broker) Servers() []string {
	servers := []string{b.URL.Host}
	for _, fallback := range b.Fallbacks {
		servers = append(servers, fallback.Host)
	}
	return servers
}

// SharesServer reports whether two broker blocks name a server in common.
func (b *Broker) SharesServer(other *Broker) bool {
	return slices.ContainsFunc(b.Servers(), func(server string) bool { return slices.Contains(other.Servers(), server) })
}

// Locations names a place in each way that another router on the same store might,
// so that two routers mean one place only if they have a location in common. A
// loopback address is another place on every host.
func (s *Store) Locations(place Place, host string) (locations []string) {
	for _, member := range place.Each() {
		broker := member.Broker
		if broker.SharesServer(s.Broker) {
			locations = append(locations, "store "+member.Address.String())
			continue
		}
		for _, server := range append([]*url.URL{broker.URL}, broker.Fallbacks...) {
			where := server.Host + strings.TrimSuffix(server.Path, "/")
			if isLoopback(server.Hostname()) {
				where = host + " " + where
			}
			locations = append(locations, where+" "+member.Address.String())
		}
	}
	return locations
}
