package streamlog

import (
	"context"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// Routes lists the routes that have a stream in a store, in order.
func Routes(ctx context.Context, js jetstream.JetStream, store string) (routes []string, err error) {
	streams := js.ListStreams(ctx, jetstream.WithStreamListSubject(storePrefix(store)+">"))
	for info := range streams.Info() {
		if metadata := info.Config.Metadata; metadata[storeKey] == store {
			routes = append(routes, metadata[routeKey])
		}
	}
	slices.Sort(routes)
	return routes, streams.Err()
}

// Summary describes a route's log.
type Summary struct {
	Name string
	// Stream is the name of the stream that has it.
	Stream string
	Layout
	// Bytes is what counts against its quota.
	Bytes int64
	// Destinations has each that the log has known, empty or not, in order.
	Destinations []Backlog
}

// Inspect describes the route that the spec names, and disturbs no holder. It fails
// with [ErrGone] if the route has no stream.
func Inspect(ctx context.Context, o Options) (Summary, error) {
	s := newStream(o)
	summary, _, err := s.inspect(ctx)
	return summary, s.explain(err)
}

func (s *stream) inspect(ctx context.Context) (Summary, *head, error) {
	if _, err := s.attach(ctx); err != nil {
		return Summary{}, nil, err
	}
	// The head is read last, or a partition could seem to have finished more than it was dealt.
	var summaries []summary
	zero, err := s.latest(ctx, 0)
	for err == nil && len(summaries) < max(len(zero.head.tallies), zero.head.Partitions) {
		for partition := len(summaries); err == nil && partition < max(len(zero.head.tallies), zero.head.Partitions); partition++ {
			var latest *journalRecord
			if latest, err = s.latest(ctx, partition); err == nil {
				summaries = append(summaries, latest.summary)
			}
		}
		if err == nil {
			zero, err = s.latest(ctx, 0)
		}
	}
	if err != nil {
		return Summary{}, nil, err
	}
	h := zero.head
	total := Summary{Name: s.route, Stream: s.name, Layout: h.Layout, Bytes: h.identityBytes()}
	for partition, summary := range summaries {
		total.Bytes += bytesOf(h, partition, summary)
		total.Destinations = addBacklogs(total.Destinations, h, partition, summary)
	}
	for i := range total.Destinations {
		total.Destinations[i].Route = s.route
	}
	return total, h, nil
}
