package streamlog

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
)

const (
	formatKey, storeKey, routeKey = "wasmrouter.format", "wasmrouter.store", "wasmrouter.route"
	// atomicAPILevel is that of NATS 2.12.
	atomicAPILevel = 2
	// A record is cut into pieces of at most maxPiece, which leave headerRoom in the server's max_payload.
	maxPiece, headerRoom, minPayload = 256 << 10, 1 << 10, 64 << 10
)

// stream is the way to a route's stream.
type stream struct {
	js                jetstream.JetStream
	conn              *nats.Conn
	name, prefix, api string
	route             string
	timeout           time.Duration
	logger            *slog.Logger
	// patient makes a request go on until it is answered or its context ends.
	patient bool

	// These are known once the stream is attached.
	config jetstream.StreamConfig
	piece  int
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9-]`)

// token makes any name fit for a subject and a file, also where case is ignored.
func token(name string) string {
	safe := unsafeInName.ReplaceAllString(name, "-")
	return safe[:min(len(safe), 40)] + "-" + bridge.KeyOf(name).String()[:12]
}

func storePrefix(store string) string { return "wasmrouter.log." + token(store) + "." }

func newStream(o Options) *stream {
	api := cmp.Or(strings.TrimSuffix(o.JetStream.Options().APIPrefix, "."), "$JS.API")
	if domain := o.JetStream.Options().Domain; domain != "" {
		api = "$JS." + domain + ".API"
	}
	return &stream{
		js: o.JetStream, conn: o.JetStream.Conn(), api: api + ".", route: o.Spec.Route,
		name: "wasmrouter_" + token(o.Store) + "_" + token(o.Spec.Route), prefix: storePrefix(o.Store) + token(o.Spec.Route) + ".",
		timeout: cmp.Or(o.Timeout, defaultTimeout), logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
	}
}

// Subjects that the stream keeps.
func (s *stream) kept(rest string) string      { return s.prefix + "kept." + rest }
func (s *stream) journal(partition int) string { return s.kept("journal." + strconv.Itoa(partition)) }
func (s *stream) bodies(partition int) string  { return s.kept("body." + strconv.Itoa(partition)) }
func (s *stream) lot(partition int) string     { return s.kept("lot." + strconv.Itoa(partition)) }
func (s *stream) blocks(partition int) string  { return s.kept("log." + strconv.Itoa(partition)) }
func (s *stream) identities() string           { return s.kept("log.ids") }
func (s *stream) ballast() string              { return s.kept("ballast") }

// Subjects on which the holders talk.
func (s *stream) news(partition string) string { return s.prefix + "news." + partition }
func (s *stream) claims() string               { return s.prefix + "claim" }
func (s *stream) handedOn() string             { return s.prefix + "append" }

func (s *stream) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("route %q in stream %s: %w", s.route, s.name, err)
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// Declare makes the route's stream if it is missing, and returns what is stored.
// With the stream there, it costs two small requests.
func Declare(ctx context.Context, o Options) (Layout, error) {
	s := newStream(o)
	layout, err := s.declare(ctx, o)
	return layout, s.explain(err)
}

func (s *stream) declare(ctx context.Context, o Options) (Layout, error) {
	if o.Spec.Partitions < 0 || o.Spec.Partitions > MaxPartitions {
		return Layout{}, fmt.Errorf("it asks for %d partitions, and the most is %d", o.Spec.Partitions, MaxPartitions)
	}
	state, err := s.attach(ctx)
	if errors.Is(err, ErrGone) {
		if err = s.create(ctx, o); err == nil {
			state, err = s.attach(ctx)
		}
	}
	if err != nil {
		return Layout{}, err
	}
	if needed, room := mostHeadBytes(o.Spec), int(s.conn.MaxPayload())-headerRoom-s.piece/2; needed > room {
		return Layout{}, fmt.Errorf("its %d destinations with their names and partitions may need %d bytes in each commit, and the server's max_payload leaves %d",
			len(o.Spec.Destinations), needed, room)
	}
	if state.LastSeq < s.config.FirstSeq {
		first := journalRecord{number: 1, head: &head{Layout: Layout{Partitions: max(o.Spec.Partitions, 1)}, nextSeq: 1}}
		_, _ = rand.Read(first.head.ID[:]) // never fails
		pieces := s.cut(nil, s.journal(0), first.encode())
		_, err := s.publish(ctx, s.timeout, pieces, new(uint64))
		for tries := 0; hasCode(err, codeWriteUnderWay) && tries < 40 && wake.After(ctx, shortPause) == nil; tries++ {
			_, err = s.publish(ctx, s.timeout, pieces, new(uint64))
		}
		if err != nil && !hasCode(err, codeWrongLast) { // which means that another replica was first
			return Layout{}, err
		}
	}
	latest, err := s.latest(ctx, 0)
	if err != nil {
		return Layout{}, err
	}
	return latest.head.Layout, nil
}

func (s *stream) create(ctx context.Context, o Options) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	account, err := s.js.AccountInfo(ctx)
	if err != nil {
		return err
	}
	if account.API.Level < atomicAPILevel {
		return fmt.Errorf("a store needs NATS 2.12 or later, for its atomic batches, and this server is %s", s.conn.ConnectedServerVersion())
	}
	_, err = s.js.CreateStream(ctx, streamConfig(s, o, uint64(time.Now().UnixMicro())))
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return nil
	}
	return err
}

// streamConfig takes the time as firstSeq. Then a stream that is made again has none
// of its forerunner's sequences, and is safe from that one's holders.
func streamConfig(s *stream, o Options, firstSeq uint64) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: s.name, Subjects: []string{s.kept(">")}, Replicas: max(o.Replicas, 1), FirstSeq: firstSeq,
		Description: "The stored messages of a router's route. Only the router may change it.",
		Storage:     jetstream.FileStorage, Discard: jetstream.DiscardNew, AllowAtomicPublish: true, AllowDirect: true,
		Metadata: map[string]string{formatKey: strconv.Itoa(Format), storeKey: o.Store, routeKey: o.Spec.Route},
	}
}

func (s *stream) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	var info jetstream.StreamInfo
	return &info, s.call(ctx, "STREAM.INFO", struct{}{}, &info)
}

// attach finds the stream, and refuses one that cannot be trusted with messages.
func (s *stream) attach(ctx context.Context) (jetstream.StreamState, error) {
	info, err := s.info(ctx)
	if err != nil {
		return info.State, err
	}
	c, payload := info.Config, int(s.conn.MaxPayload())
	s.config, s.piece = c, min(payload-headerRoom, maxPiece)
	switch format, _ := strconv.Atoi(c.Metadata[formatKey]); {
	case format > Format:
		err = fmt.Errorf("it has format %d, and this router knows only format %d; run a newer router", format, Format)
	case format < 1 || c.FirstSeq == 0:
		err = errors.New("no router made this stream, or its metadata was removed")
	case c.MaxAge > 0 || c.MaxMsgsPerSubject > 0 || c.Retention != jetstream.LimitsPolicy || c.Discard != jetstream.DiscardNew:
		err = errors.New("the stream was changed so that it may discard messages; it needs limits retention, discard new, no max age and no limit for each subject")
	case !c.AllowAtomicPublish || c.DenyPurge || c.DenyDelete:
		err = errors.New("the stream must allow atomic batches (NATS 2.12 or later), purges and deletes")
	case payload < minPayload:
		err = fmt.Errorf("the server's max_payload is %d, and a store needs %d", payload, minPayload)
	}
	return info.State, err
}
