package http

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// post is a request that waits for its messages to be acknowledged.
type post struct {
	// awaited counts the acks to come, over all the sources.
	awaited int
	// done is closed when they have come, or failure says why they will not.
	done    chan struct{}
	failure string
}

func (p *post) fail(reason string) {
	if p.awaited > 0 && p.failure == "" {
		p.failure = reason
		close(p.done)
	}
}

func (l *Listener) post(w http.ResponseWriter, r *http.Request, address message.Address) *refusal {
	query, refused := parameters(r, "batch")
	if refused != nil {
		return refused
	}
	read := l.readOne
	if value := query.Get("batch"); value != "" && value != "true" && value != "1" {
		return refuse(http.StatusBadRequest, "write ?batch for a batch, and nothing for one message")
	} else if query.Has("batch") {
		read = l.readBatch
	}
	if address.Kind == message.Topic && slices.ContainsFunc(strings.Split(address.Name, "."), isNoSegment) {
		return refuse(http.StatusBadRequest, "the topic %q has a wildcard or an empty segment", address.Name)
	}
	memory := &meter{budget: &l.memory}
	defer memory.refund()
	deliveries, refused := read(w, r, memory)
	if refused != nil {
		return refused
	}
	// Nothing is delivered twice, so each post is new, as it would be to any other broker.
	var series bridge.Key
	_, _ = rand.Read(series[:]) // never fails
	for i := range deliveries {
		delivery := &deliveries[i]
		delivery.Message.Destination, delivery.Origin = address, cmp.Or(delivery.Origin, series.At(uint64(i)))
	}
	if refused = l.deliver(r.Context(), address, deliveries); refused == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return refused
}

func isNoSegment(segment string) bool { return segment == "" || segment == "*" || segment == ">" }

// deliver gives the messages to every route of the address or to none, and waits for the acks.
func (l *Listener) deliver(ctx context.Context, address message.Address, deliveries []bridge.Delivery) *refusal {
	l.mu.Lock()
	defer l.mu.Unlock()
	sources, refused := l.takers(address)
	for until := time.Now().Add(min(moment, l.options.Timeout)); refused != nil; sources, refused = l.takers(address) {
		if refused.status == http.StatusNotFound && l.expected != nil || !l.await(ctx, &l.room, until) {
			return refused
		}
	}
	for _, s := range sources {
		limit := l.options.MaxMessageSize
		if s.spec.MaxMessageSize > 0 {
			limit = min(limit, s.spec.MaxMessageSize)
		}
		for i, delivery := range deliveries {
			if size := len(delivery.Message.Body); size > limit {
				return refuse(http.StatusRequestEntityTooLarge, "message %d has %d bytes, and max_message_size is %d; nothing was taken", i+1, size, limit)
			}
		}
	}
	if len(deliveries) == 0 {
		return nil
	}
	p := &post{awaited: len(sources) * len(deliveries), done: make(chan struct{})}
	for _, s := range sources {
		s.enqueue(p, deliveries)
	}

	l.mu.Unlock()
	l.wait(ctx, p.done, l.options.Timeout)
	l.mu.Lock()
	if p.awaited == 0 && p.failure == "" {
		return nil
	}
	p.fail(fmt.Sprintf("the route has not confirmed it within %v", l.options.Timeout))
	for _, s := range sources {
		s.withdraw(p)
	}
	return refuse(http.StatusServiceUnavailable, "%s, and it may or may not arrive; send it again", p.failure)
}

// takers returns the sources of an address, if they can all take a post now.
func (l *Listener) takers(address message.Address) (sources []*source, _ *refusal) {
	for _, reader := range l.readersOf(address) {
		switch s := l.readers[reader]; {
		case s == nil:
			return nil, refuse(http.StatusServiceUnavailable, "the route %q is not taking messages now; `router status` says why", reader.Route)
		case s.isFull():
			return nil, refuse(http.StatusTooManyRequests, "the route %q is full; `router status` says why", reader.Route)
		default:
			sources = append(sources, s)
		}
	}
	if len(sources) > 0 {
		return sources, nil
	}
	var others []message.Address
	for reader := range l.readers {
		others = append(others, reader.From)
	}
	return nil, notFound("reads", address, others)
}

// readersOf spares each post a look at every route.
func (l *Listener) readersOf(address message.Address) []Reader {
	const mostRemembered, longestRemembered = 4096, 256
	readers, known := l.covering[address]
	if known {
		return readers
	}
	for reader := range l.readers {
		if covers(reader.From, address) {
			readers = append(readers, reader)
		}
	}
	if l.covering == nil || len(l.covering) >= mostRemembered {
		l.covering = map[message.Address][]Reader{}
	}
	if len(address.Name) <= longestRemembered {
		address.Name = strings.Clone(address.Name) // or it would keep its request's whole line
		l.covering[address] = readers
	}
	return readers
}

func covers(pattern, address message.Address) bool {
	if pattern.Kind != message.Topic || address.Kind != message.Topic {
		return pattern == address
	}
	rest, more := address.Name, true
	for wanted := range strings.SplitSeq(pattern.Name, ".") {
		if !more || wanted == ">" {
			return more
		}
		var segment string
		if segment, rest, more = strings.Cut(rest, "."); wanted != "*" && wanted != segment {
			return false
		}
	}
	return !more
}
