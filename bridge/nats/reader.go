package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// A consumer's metadata says whose place it keeps, and who last attached to it.
const (
	routeKey        = "wasmrouter.route"
	destinationsKey = "wasmrouter.destinations"
	ownerKey        = "wasmrouter.owner"
	holderKey       = "wasmrouter.holder"
	subscriptionKey = "wasmrouter.subscription"
)

// identity is a reader as metadata. Destinations and owner are digests, since
// anyone who may list consumers can read them.
type identity struct {
	route, owner string
	destinations []string
}

func identityOf(reader bridge.Reader) identity {
	id := identity{route: reader.Route}
	if reader.Owner != "" {
		id.owner = digest(reader.Owner)
	}
	for _, destination := range reader.Destinations {
		id.destinations = append(id.destinations, digest(destination))
	}
	slices.Sort(id.destinations)
	id.destinations = slices.Compact(id.destinations)
	return id
}

func identityIn(metadata map[string]string) identity {
	return identity{route: metadata[routeKey], owner: metadata[ownerKey], destinations: strings.Fields(metadata[destinationsKey])}
}

func (id identity) writeTo(metadata map[string]string) {
	metadata[routeKey], metadata[ownerKey], metadata[destinationsKey] = id.route, id.owner, strings.Join(id.destinations, " ")
}

// kinship is how sure it is that a consumer is a reader's own, from least to most.
type kinship int

const (
	stranger kinship = iota
	// borrowed is for a reader with no destinations, such as a command that prints.
	// A work queue has room for one consumer only, so it takes turns with the route.
	borrowed
	// renamed could as well be another route of the same config. So it counts only
	// on a work queue, where two routes cannot read one subject.
	renamed
	// redirected could as well be the same config run twice with other variables.
	// So it counts only while nobody is reading.
	redirected
	edited
	unchanged
)

func (id identity) kinshipTo(other identity, workQueue bool) kinship {
	sameOwner := id.owner != "" && id.owner == other.owner
	sameDestinations := slices.Equal(id.destinations, other.destinations)
	eitherHasNone := len(id.destinations) == 0 || len(other.destinations) == 0
	switch {
	case id.route != other.route && sameOwner && sameDestinations && workQueue:
		return renamed
	case id.route == other.route && sameDestinations:
		return unchanged
	case eitherHasNone && workQueue:
		return borrowed
	case eitherHasNone, id.route != other.route:
		return stranger
	case slices.ContainsFunc(id.destinations, func(d string) bool { return slices.Contains(other.destinations, d) }):
		return edited
	case sameOwner:
		return redirected
	}
	return stranger
}

// chooseConsumer returns the name of the reader's consumer, and its state unless it
// is yet to be made. It may be in use only by those who have the same holder.
func (q *queue) chooseConsumer(ctx context.Context, reader bridge.Reader, holder string) (string, *jetstream.ConsumerInfo, error) {
	if reader.Name != "" {
		info, err := q.consumerInfo(ctx, reader.Name)
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			return reader.Name, nil, nil
		}
		if err == nil && info.Config.Metadata[holderKey] != holder {
			err = q.checkVacant(ctx, info)
		}
		return reader.Name, info, err
	}

	all, err := q.allConsumers(ctx)
	if err != nil {
		return "", nil, fmt.Errorf("cannot list the consumers of stream %q: %w", q.info.Config.Name, err)
	}
	id, workQueue := identityOf(reader), q.info.Config.Retention == jetstream.WorkQueuePolicy
	kinshipOf := func(info *jetstream.ConsumerInfo) kinship {
		if info.Config.Metadata[holderKey] == "" || info.Config.Metadata[subscriptionKey] != "" || !q.isReadBy(info.Config) {
			return stranger
		}
		return id.kinshipTo(identityIn(info.Config.Metadata), workQueue)
	}
	// Among equals, the one that is furthest behind skips nothing.
	slices.SortFunc(all, func(a, b *jetstream.ConsumerInfo) int {
		return cmp.Or(cmp.Compare(kinshipOf(b), kinshipOf(a)), cmp.Compare(a.AckFloor.Stream, b.AckFloor.Stream))
	})
	for _, info := range all {
		kin := kinshipOf(info)
		if kin == stranger {
			break
		}
		switch err := q.checkVacant(ctx, info); {
		case err == nil:
			return info.Name, info, nil
		case kin >= edited, workQueue, !errors.Is(err, bridge.ErrStandby):
			return "", nil, err
		}
	}
	if at := slices.IndexFunc(all, func(info *jetstream.ConsumerInfo) bool { return q.isReadBy(info.Config) }); workQueue && at >= 0 {
		return "", nil, fmt.Errorf("stream %q is a work queue, which allows subject %q one consumer, and %q is not this route's: "+
			"delete it, which loses no message, or name it as the route's consumer", q.info.Config.Name, q.subject, all[at].Name)
	}
	return id.newName(q.subject, all), nil, nil
}

func (q *queue) allConsumers(ctx context.Context) ([]*jetstream.ConsumerInfo, error) {
	all, err := ask(ctx, q.link, func(ctx context.Context) ([]*jetstream.ConsumerInfo, error) {
		listing := q.stream.ListConsumers(ctx)
		return gather(listing.Info()), listing.Err()
	})
	if err != nil || !q.isClustered() {
		return all, err
	}
	// A cluster leaves out a consumer that has no leader just now. It might be ours.
	names, err := ask(ctx, q.link, func(ctx context.Context) ([]string, error) {
		listing := q.stream.ConsumerNames(ctx)
		return gather(listing.Name()), listing.Err()
	})
	for _, info := range all {
		names = slices.DeleteFunc(names, func(name string) bool { return name == info.Name })
	}
	for _, name := range names {
		switch info, err := q.consumerInfo(ctx, name); {
		case err == nil:
			all = append(all, info)
		case !errors.Is(err, jetstream.ErrConsumerNotFound) && !errors.Is(err, errPushConsumer):
			return nil, err
		}
	}
	return all, err
}

// newName passes over a name whose consumer has since gone to another reader.
func (id identity) newName(subject string, taken []*jetstream.ConsumerInfo) string {
	base := "router-" + readable(id.route) + "-" + digest(append([]string{id.route, subject}, id.destinations...)...)
	name := base
	for n := 2; slices.ContainsFunc(taken, func(info *jetstream.ConsumerInfo) bool { return info.Name == name }); n++ {
		name = fmt.Sprint(base, "-", n)
	}
	return name
}

// isReadBy reports whether a consumer reads just the queue's subject.
func (q *queue) isReadBy(config jetstream.ConsumerConfig) bool {
	filters := config.FilterSubjects
	if config.FilterSubject != "" {
		filters = []string{config.FilterSubject}
	} else if len(filters) == 0 {
		filters = q.info.Config.Subjects
	}
	return slices.Equal(filters, []string{q.subject})
}
