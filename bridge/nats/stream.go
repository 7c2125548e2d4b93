package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// maxSubject keeps every protocol line within the 4 KiB that a server reads.
const maxSubject = 2048

func checkAddress(address message.Address, reading bool) error {
	wildcards := reading && !address.IsTemporary()
	subject := address.Name
	tokens := strings.Split(subject, ".")
	var problem string
	switch {
	case len(subject) > maxSubject:
		problem = fmt.Sprintf("it is longer than %d bytes", maxSubject)
	case strings.ContainsFunc(subject, func(r rune) bool { return r == ' ' || unicode.IsControl(r) }):
		problem = "it has a space or a control character"
	case slices.Contains(tokens, ""):
		problem = "it has an empty part"
	case slices.Contains(tokens[:len(tokens)-1], ">"):
		problem = `">" may only come last`
	case !wildcards && (slices.Contains(tokens, "*") || slices.Contains(tokens, ">")):
		problem = "a message cannot be sent to a wildcard"
	case subject[0] == '$' && (address.IsTemporary() || address.Kind == message.Topic && !reading):
		// Such a name may come from a message, and would command the server.
		problem = `subjects that start with "$" are the server's own`
	default:
		return nil
	}
	return fmt.Errorf("%.100q %w on NATS: %s", subject, bridge.ErrBadAddress, problem)
}

// covers reports whether pattern matches every subject that subject does.
func covers(pattern, subject string) bool {
	wanted, tokens := strings.Split(pattern, "."), strings.Split(subject, ".")
	for i, token := range tokens[:min(len(tokens), len(wanted))] {
		if wanted[i] == ">" {
			return true
		}
		if wanted[i] != token && (wanted[i] != "*" || token == ">") {
			return false
		}
	}
	return len(wanted) == len(tokens)
}

var errNoJetStream = errors.New("JetStream does not answer: enable it on the NATS server, and for this account")

// streamNames lists the streams that store any subject that the pattern matches.
func (c *connection) streamNames(ctx context.Context, pattern string) ([]string, error) {
	names, err := ask(ctx, c.link, func(ctx context.Context) ([]string, error) {
		listing := c.js.StreamNames(ctx, jetstream.WithStreamListSubject(pattern))
		return gather(listing.Name()), listing.Err()
	})
	switch {
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		return nil, errNoJetStream
	case err != nil:
		return nil, fmt.Errorf("cannot look up the stream of subject %q: %w", pattern, err)
	}
	return names, nil
}

func (c *connection) streamNamed(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := ask(ctx, c.link, func(ctx context.Context) (jetstream.Stream, error) { return c.js.Stream(ctx, name) })
	if err != nil {
		return nil, fmt.Errorf("cannot read stream %q: %w", name, err)
	}
	if group := stream.CachedInfo().Cluster; !isLed(group) {
		return nil, fmt.Errorf("stream %q %w", name, errNotLed)
	}
	return stream, nil
}

// current is the queue's stream as it is now. Any goroutine may call it.
func (q *queue) current(ctx context.Context) (*jetstream.StreamInfo, error) {
	stream, err := q.streamNamed(ctx, q.info.Config.Name)
	if err != nil {
		return nil, err
	}
	return stream.CachedInfo(), nil
}

func gather[T any](listing <-chan T) (all []T) {
	for item := range listing {
		all = append(all, item)
	}
	return all
}

// findStream returns the one stream that stores a queue's subject, creating it if the endpoint says to.
func (c *connection) findStream(ctx context.Context, subject string) (jetstream.Stream, error) {
	switch names, err := c.streamNames(ctx, subject); {
	case err != nil:
		return nil, err
	case len(names) > 1:
		return nil, fmt.Errorf("subject %q spans the streams %s: give each a route of its own", subject, strings.Join(names, ", "))
	case len(names) == 0:
		return c.createStream(ctx, subject, "workqueue")
	default:
		return c.streamNamed(ctx, names[0])
	}
}

var retentions = map[string]jetstream.RetentionPolicy{
	"limits": jetstream.LimitsPolicy, "interest": jetstream.InterestPolicy, "workqueue": jetstream.WorkQueuePolicy,
}

// createStream makes the stream that the endpoint declares for subject, or else one with that retention.
func (c *connection) createStream(ctx context.Context, subject, undeclaredRetention string) (jetstream.Stream, error) {
	if !c.endpoint.Create {
		return nil, fmt.Errorf("a JetStream stream that covers subject %q %w: create one, or set create = true on the broker", subject, bridge.ErrMissing)
	}
	declared := declaredStream(c.endpoint.Streams, subject, undeclaredRetention)
	retention, known := retentions[cmp.Or(declared.Retention, "limits")]
	if !known {
		return nil, fmt.Errorf("stream %q: retention is limits, interest or workqueue, not %q", declared.Name, declared.Retention)
	}
	// With no limits of its own and DiscardNew, it refuses rather than discards.
	config := jetstream.StreamConfig{
		Name: declared.Name, Subjects: declared.Subjects, Replicas: declared.Replicas, Retention: retention,
		Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew, AllowAtomicPublish: true,
	}
	stream, err := ask(ctx, c.link, func(ctx context.Context) (jetstream.Stream, error) { return c.js.CreateStream(ctx, config) })
	if err != nil {
		return nil, fmt.Errorf("cannot create stream %q for subject %q: %w", declared.Name, subject, err)
	}
	return stream, nil
}

func declaredStream(streams []bridge.Stream, subject, retention string) bridge.Stream {
	if at := declaredFor(streams, subject); at >= 0 {
		return streams[at]
	}
	return bridge.Stream{Name: nameFor(subject), Subjects: []string{subject}, Retention: retention}
}

// declaredFor returns the index of the stream that covers subject, or -1.
func declaredFor(streams []bridge.Stream, subject string) int {
	return slices.IndexFunc(streams, func(stream bridge.Stream) bool { return anyCovers(stream.Subjects, subject) })
}

func anyCovers(patterns []string, subject string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return covers(pattern, subject) })
}

// nameFor names a stream or consumer after text. Different texts get different names.
func nameFor(text string) string {
	name := readable(text)
	if name != text {
		name += "-" + digest(text)
	}
	return name
}

// readable makes text fit to name a stream or consumer. The server names a folder
// after it, so it must also do on a file system that ignores case.
func readable(text string) string {
	const longest = 64
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, strings.ToLower(text))
	return name[:min(len(name), longest)]
}

// digest stands for names where they would be too long, or are nobody's business.
func digest(names ...string) string { return bridge.KeyOf(names...).String()[:12] }
