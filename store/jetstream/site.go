package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/jetstream/internal/streamlog"
)

const (
	clusterReplicas = 3
	// errNotClustered is how a single server refuses more than one replica.
	errNotClustered jetstream.ErrorCode = 10074
)

// site is a store's buckets, as they were found on the broker.
type site struct {
	options        Options
	js             jetstream.JetStream
	leases, claims jetstream.KeyValue
	replicas       int
	lease          time.Duration
}

func leasesBucket(store string) string { return store + "_leases" }
func claimsBucket(store string) string { return store + "_routes" }

func (s *site) logOptions(spec router.LogSpec) streamlog.Options {
	return streamlog.Options{
		JetStream: s.js, Store: s.options.Name, Replicas: s.replicas, Spec: spec,
		Timeout: s.options.Timeout, Logger: s.options.Logger.With("route", spec.Route),
	}
}

// establish finds the store's buckets, and makes those that are missing.
func establish(ctx context.Context, core *nats.Conn, options Options) (*site, error) {
	js, err := jetstream.New(core, jetstream.WithDefaultTimeout(options.Timeout))
	if err != nil {
		return nil, err
	}
	s := &site{options: options, js: js, replicas: cmp.Or(options.Replicas, clusterReplicas)}
	leases := jetstream.KeyValueConfig{Bucket: leasesBucket(options.Name), Description: "Which router works on what", TTL: options.Lease}
	if s.leases, s.lease, err = s.declare(ctx, leases); err != nil {
		return nil, err
	}
	claims := jetstream.KeyValueConfig{Bucket: claimsBucket(options.Name), Description: "Which route each name belongs to"}
	if s.claims, _, err = s.declare(ctx, claims); err != nil {
		return nil, err
	}
	if s.lease <= 0 {
		return nil, fmt.Errorf("the bucket %s has no TTL, so its leases would never end: delete it", leases.Bucket)
	}
	return s, nil
}

func (s *site) declare(ctx context.Context, config jetstream.KeyValueConfig) (bucket jetstream.KeyValue, ttl time.Duration, err error) {
	config.Replicas = s.replicas
	bucket, ttl, err = s.findOrSave(ctx, config)
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == errNotClustered && s.options.Replicas == 0 {
		s.replicas, config.Replicas = 1, 1
		bucket, ttl, err = s.findOrSave(ctx, config)
	}
	switch _, isRefusal := errors.AsType[*jetstream.APIError](err); {
	case err == nil:
		return bucket, ttl, nil
	case isRefusal && s.replicas > 1:
		err = fmt.Errorf("%w; if the broker has fewer than %d servers, say how many copies to keep with replicas in the store block", err, s.replicas)
	}
	return nil, 0, fmt.Errorf("cannot set up the bucket %s: %w", config.Bucket, err)
}

// findOrSave gives a bucket that exists more replicas but never fewer, and another TTL only while it has no key.
func (s *site) findOrSave(ctx context.Context, config jetstream.KeyValueConfig) (jetstream.KeyValue, time.Duration, error) {
	bucket, err := s.js.KeyValue(ctx, config.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = s.js.CreateKeyValue(ctx, config)
		return bucket, config.TTL, err
	} else if err != nil {
		return nil, 0, err
	}
	status, err := bucket.Status(ctx)
	if err != nil {
		return nil, 0, err
	}
	next := status.Config()
	if next.TTL != config.TTL {
		if _, err := bucket.Keys(ctx); errors.Is(err, jetstream.ErrNoKeysFound) {
			next.TTL = config.TTL
		}
	}
	if next.TTL != status.TTL() || next.Replicas < config.Replicas {
		next.Replicas = max(next.Replicas, config.Replicas)
		bucket, err = s.js.UpdateKeyValue(ctx, next)
	}
	return bucket, next.TTL, err
}

func isConflict(err error) bool { return errors.Is(err, jetstream.ErrKeyRevisionMismatch) }
