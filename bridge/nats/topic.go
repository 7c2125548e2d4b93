package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// maybeUnheard is the wait for an answer that nobody may be there to give. The server
// would say so at once, but a subscriber to ">" makes it look as if someone were.
const maybeUnheard = 2 * time.Second

// isBystander tells a reader of a topic that forwards nothing and may lose, such as a
// command that prints. A consumer left behind for it would keep messages for ever.
func isBystander(spec bridge.SourceSpec) bool {
	return spec.Address.Kind == message.Topic && readerOf(spec).Name == "" && (spec.Peek || spec.MayLose && len(spec.Reader.Destinations) == 0)
}

// readerOf names the reader after its subscription, if it has one.
func readerOf(spec bridge.SourceSpec) bridge.Reader {
	spec.Reader.Name = cmp.Or(spec.Reader.Name, nameFor(spec.Subscription))
	return spec.Reader
}

// topicStreams is streamNames for a topic, which can do without JetStream.
func (c *connection) topicStreams(ctx context.Context, pattern string) ([]string, error) {
	if c.coreOnly.Load() {
		return nil, nil
	}
	// A server without JetStream may still reach another's.
	offered, _ := c.core.ConnectedServerJetStream()
	wait := maybeUnheard
	if offered {
		wait = c.endpoint.SilenceLimit()
	}
	asking, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	names, err := c.streamNames(asking, pattern)
	unheard := errors.Is(err, errNoJetStream) || errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
	if !offered && unheard || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		c.coreOnly.Store(!offered)
		return nil, nil
	}
	return names, err
}

// coveringStream returns the stream that stores all of the topic, or nil, and the names of those that store any of it.
func (c *connection) coveringStream(ctx context.Context) (_ jetstream.Stream, overlapping []string, err error) {
	if overlapping, err = c.topicStreams(ctx, c.subject); len(overlapping) != 1 {
		return nil, overlapping, err
	}
	stream, err := c.streamNamed(ctx, overlapping[0])
	if err != nil || !anyCovers(stream.CachedInfo().Config.Subjects, c.subject) {
		return nil, overlapping, err
	}
	return stream, overlapping, nil
}

// streamToSend returns nil for an address that goes over core NATS.
func (c *connection) streamToSend(ctx context.Context) (jetstream.Stream, error) {
	switch c.kind {
	case message.TemporaryQueue, message.TemporaryTopic:
		return nil, nil
	case message.Topic:
		stream, _, err := c.coveringStream(ctx)
		if stream == nil || stream.CachedInfo().Config.NoAck {
			return nil, err
		}
		return stream, nil
	default:
		return c.findStream(ctx, c.subject)
	}
}

// streamToSubscribe returns the stream that can keep a topic reader's place, or errListen.
func (c *connection) streamToSubscribe(ctx context.Context, spec bridge.SourceSpec) (jetstream.Stream, error) {
	stream, overlapping, err := c.coveringStream(ctx)
	if err == nil && spec.Subscription != "" {
		err = c.checkNotMoved(ctx, stream, spec)
	}
	var obstacle string
	switch first, _, _ := strings.Cut(c.subject, "."); {
	case err != nil:
		return nil, err
	case stream != nil && stream.CachedInfo().Config.Retention == jetstream.WorkQueuePolicy:
		obstacle = fmt.Sprintf("stream %q is a work queue, so read it as a queue", overlapping[0])
	case stream != nil:
		return stream, nil
	case len(overlapping) > 0:
		obstacle = fmt.Sprintf("only part of it is stored (in %s), so give each stream a route of its own", strings.Join(overlapping, ", "))
	case isWildcard(first):
		obstacle = "no stream can cover a topic that starts with a wildcard"
	case c.coreOnly.Load():
		obstacle = errNoJetStream.Error()
	case !spec.Peek && (spec.Subscription != "" || c.endpoint.Create && declaredFor(c.endpoint.Streams, c.subject) >= 0):
		return c.createStream(ctx, c.subject, "interest")
	default:
		obstacle = "no JetStream stream covers it: create one, or name a subscription and set create = true on the broker"
	}
	if spec.MayLose && spec.Subscription == "" {
		return nil, errListen
	}
	return nil, fmt.Errorf("topic %q: %w: %s", c.subject, bridge.ErrCannotRedeliver, obstacle)
}

func isWildcard(token string) bool { return token == "*" || token == ">" }

// checkNotMoved refuses to start a route's subscription afresh while another stream keeps its backlog.
func (c *connection) checkNotMoved(ctx context.Context, stream jetstream.Stream, spec bridge.SourceSpec) error {
	name := readerOf(spec).Name
	if stream != nil {
		if _, err := stream.Consumer(ctx, name); !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return nil // whatever is wrong with it shows when it is claimed
		}
	}
	streams, err := c.topicStreams(ctx, allSubjects)
	if err != nil {
		return err
	}
	return inParallel(ctx, len(streams), func(ctx context.Context, i int) error {
		// A stream that we cannot look into must not keep us from our own.
		ctx, cancel := context.WithTimeout(ctx, maybeUnheard)
		defer cancel()
		if other, err := c.js.Consumer(ctx, streams[i], name); err == nil {
			config := other.CachedInfo().Config
			if config.Metadata[subscriptionKey] == spec.Subscription && config.Metadata[routeKey] == spec.Reader.Route {
				return errOtherTopic(streams[i], config)
			}
		}
		return nil
	})
}

func errOtherTopic(stream string, config jetstream.ConsumerConfig) error {
	return fmt.Errorf("subscription %q is to the topic %q, and may have a backlog: read that to its end and delete consumer %q of stream %q, "+
		"or name another subscription", config.Metadata[subscriptionKey], config.FilterSubject, config.Durable, stream)
}
