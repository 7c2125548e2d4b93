package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// Failover joins the ways to reach one logical broker, of which there must be at
// least one. It stays with the one that last worked, and tries the others in turn
// when opening fails. The attachments are those of the brokers themselves.
func Failover(brokers ...Broker) Broker {
	if len(brokers) == 1 {
		return brokers[0]
	}
	return &failover{brokers: slices.Clone(brokers)}
}

type failover struct {
	brokers []Broker
	current atomic.Int64
}

func (f *failover) OpenSource(ctx context.Context, spec SourceSpec) (Source, error) {
	return openFirst(ctx, f, func(ctx context.Context, broker Broker) (Source, error) {
		return broker.OpenSource(ctx, spec)
	})
}

func (f *failover) OpenSink(ctx context.Context, spec SinkSpec, reporter Reporter) (Sink, error) {
	return openFirst(ctx, f, func(ctx context.Context, broker Broker) (Sink, error) {
		attempt := &attemptReporter{Reporter: reporter}
		sink, err := broker.OpenSink(ctx, spec, attempt)
		if err == nil {
			attempt.adopt()
		}
		return sink, err
	})
}

func (f *failover) OpenTransactor(ctx context.Context, source *SourceSpec) (Transactor, error) {
	return openFirst(ctx, f, func(ctx context.Context, broker Broker) (Transactor, error) {
		return openTransactor(ctx, broker, source)
	})
}

func openTransactor(ctx context.Context, broker Broker, source *SourceSpec) (Transactor, error) {
	if transactional, ok := broker.(Transactional); ok {
		return transactional.OpenTransactor(ctx, source)
	}
	return nil, ErrNoTransactions
}

// attemptReporter keeps a connection that broke while it was being opened from
// breaking the sink that the next attempt opens.
type attemptReporter struct {
	Reporter
	adopted atomic.Bool
	failure atomic.Pointer[error]
}

func (r *attemptReporter) Broken(err error) {
	r.failure.CompareAndSwap(nil, &err)
	r.passOn()
}

func (r *attemptReporter) adopt() {
	r.adopted.Store(true)
	r.passOn()
}

func (r *attemptReporter) passOn() {
	if r.adopted.Load() {
		if failure := r.failure.Swap(nil); failure != nil {
			r.Reporter.Broken(*failure)
		}
	}
}

func openFirst[Attachment any](ctx context.Context, f *failover, open func(context.Context, Broker) (Attachment, error)) (none Attachment, _ error) {
	first := int(f.current.Load())
	var failures causes
	for tried := range f.brokers {
		index := (first + tried) % len(f.brokers)
		share := DefaultTimeout
		if deadline, bounded := ctx.Deadline(); bounded {
			share = time.Until(deadline) / time.Duration(len(f.brokers)-tried)
		}
		attempt, cancel := context.WithTimeout(ctx, share)
		attachment, err := open(attempt, f.brokers[index])
		cancel()
		if err == nil || isAnswer(err) {
			f.current.Store(int64(index))
			return attachment, err
		}
		if failures = append(failures, fmt.Errorf("URL %d: %w", index+1, err)); ctx.Err() != nil {
			break
		}
	}
	return none, fmt.Errorf("no URL of the broker works: %w", failures)
}

// isAnswer reports whether the broker would say the same by any of its URLs.
func isAnswer(err error) bool {
	answers := []error{ErrMissing, ErrBadAddress, ErrCannotSettle, ErrNoSelectors, ErrCannotRedeliver, ErrNoTransactions, ErrStandby}
	return slices.ContainsFunc(answers, func(answer error) bool { return errors.Is(err, answer) })
}

// causes is errors.Join on one line, as a log or a status needs it.
type causes []error

func (c causes) Unwrap() []error { return c }

func (c causes) Error() string {
	texts := make([]string, len(c))
	for i, cause := range c {
		texts[i] = cause.Error()
	}
	return strings.Join(texts, "; ")
}

// At is the broker with address in the place of every spec's own, so that
// members of [Failover] or [Distributed] can differ in their addresses.
func At(broker Broker, address message.Address) Broker { return fixedAddress{broker, address} }

type fixedAddress struct {
	broker  Broker
	address message.Address
}

func (f fixedAddress) OpenSource(ctx context.Context, spec SourceSpec) (Source, error) {
	spec.Address = f.address
	return f.broker.OpenSource(ctx, spec)
}

func (f fixedAddress) OpenSink(ctx context.Context, spec SinkSpec, reporter Reporter) (Sink, error) {
	spec.Address = f.address
	return f.broker.OpenSink(ctx, spec, reporter)
}
