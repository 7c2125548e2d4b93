package bridge

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// ErrBadAddress is wrapped by the error for a name that a bridge cannot send to.
var ErrBadAddress = errors.New("is not a valid address")

// maxAddresses is how many inner sinks one sink of [ByAddress] keeps open.
const maxAddresses = 1000

// ByAddress is the broker with sinks that send each envelope to its own Address.
// An address that is missing or not valid is [Refused] for that message. Any other
// failure to open breaks the sink.
//
// The spec's Address, if it has a name, is only a sample that gives the traits.
func ByAddress(broker Broker) Broker { return byAddress{broker} }

type byAddress struct{ Broker }

func (b byAddress) OpenSink(ctx context.Context, spec SinkSpec, reporter Reporter) (Sink, error) {
	if !spec.Sender.IsZero() {
		return nil, fmt.Errorf("the address differs from message to message, so %w", ErrCannotSettle)
	}
	s := &addressedSink{broker: b.Broker, reporter: reporter, open: map[message.Address]*list.Element{}, idled: wake.NewSignal()}
	if spec.Address.Name != "" {
		switch sample, err := s.sinkFor(ctx, spec.Address); {
		case err == nil:
			s.traits = sample.sink.Traits()
			s.traits.OrderedBatch, s.traits.TakesRuns = 0, false
		case !blamesAddress(err):
			return nil, err
		}
	}
	return s, nil
}

func blamesAddress(err error) bool {
	return errors.Is(err, ErrMissing) || errors.Is(err, ErrBadAddress)
}

// addressedSink closes an inner sink only when all its sends have results, so an
// address never has messages on two connections. Only the caller of Send and Close
// touches open and byUse.
type addressedSink struct {
	broker   Broker
	reporter Reporter
	traits   SinkTraits
	open     map[message.Address]*list.Element
	// byUse has each *innerSink, the least recently used first.
	byUse list.List
	idled wake.Signal
}

type innerSink struct {
	outer   *addressedSink
	address message.Address
	sink    Sink
	// unanswered counts the sends that have no result yet.
	unanswered atomic.Int64
	failure    atomic.Pointer[error]
	// stale asks for a new sink, once this one is idle.
	stale atomic.Bool
}

func (in *innerSink) Report(result Result) {
	// To a send, a queue that is electing a leader looks like a deleted one. Opening it again tells which.
	if result.Outcome == TryLater && blamesAddress(result.Reason) {
		in.stale.Store(true)
	}
	if in.unanswered.Add(-1) == 0 {
		in.outer.idled.Raise()
	}
	in.outer.reporter.Report(result)
}

// Broken harms no other address if nothing is in flight: a temporary queue may simply have ended.
func (in *innerSink) Broken(err error) {
	in.failure.CompareAndSwap(nil, &err)
	in.stale.Store(true)
	if in.unanswered.Load() > 0 {
		in.outer.reporter.Broken(err)
	}
}

func (s *addressedSink) Traits() SinkTraits { return s.traits }

func (s *addressedSink) Send(ctx context.Context, batch []Envelope) error {
	var addresses []message.Address
	groups := map[message.Address][]Envelope{}
	for _, envelope := range batch {
		group, seen := groups[envelope.Address]
		if !seen {
			addresses = append(addresses, envelope.Address)
		}
		groups[envelope.Address] = append(group, envelope)
	}
	for _, address := range addresses {
		if err := s.sendTo(ctx, address, groups[address]); err != nil {
			return err
		}
	}
	return nil
}

func (s *addressedSink) sendTo(ctx context.Context, address message.Address, group []Envelope) error {
	in, err := s.sinkFor(ctx, address)
	if blamesAddress(err) {
		reportAll(s.reporter, group, Refused, err)
		return nil
	}
	if err != nil {
		return err
	}
	in.unanswered.Add(int64(len(group)))
	if failure := in.failure.Load(); failure != nil {
		return *failure
	}
	return sendInBatches(ctx, in.sink, group)
}

func (s *addressedSink) sinkFor(ctx context.Context, address message.Address) (*innerSink, error) {
	if element, found := s.open[address]; found {
		if in := element.Value.(*innerSink); !in.stale.Load() || in.unanswered.Load() > 0 {
			s.byUse.MoveToBack(element)
			return in, nil
		}
		s.drop(element)
	}
	if address.Name == "" {
		return nil, fmt.Errorf("an empty name %w", ErrBadAddress)
	}
	if err := s.makeRoom(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, DefaultTimeout)
	defer cancel()
	in := &innerSink{outer: s, address: address}
	var err error
	if in.sink, err = s.broker.OpenSink(ctx, SinkSpec{Address: address}, in); err != nil {
		return nil, err
	}
	s.open[address] = s.byUse.PushBack(in)
	return in, nil
}

func (s *addressedSink) makeRoom(ctx context.Context) error {
	for len(s.open) >= maxAddresses {
		for element := s.byUse.Front(); element != nil; element = element.Next() {
			if element.Value.(*innerSink).unanswered.Load() == 0 {
				s.drop(element)
				return nil
			}
		}
		select {
		case <-s.idled:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *addressedSink) drop(element *list.Element) {
	in := s.byUse.Remove(element).(*innerSink)
	delete(s.open, in.address)
	_ = in.sink.Close() // no result depends on how the connection ends
}

func (s *addressedSink) Close() error {
	for s.byUse.Len() > 0 {
		s.drop(s.byUse.Front())
	}
	return nil
}

// largestBatch is the most that one Send gets, where the sink sets no limit itself.
const largestBatch = 256

func batchLimit(sink Sink) int {
	if ordered := sink.Traits().OrderedBatch; ordered > 0 {
		return ordered
	}
	return largestBatch
}

// sendInBatches sends any number of envelopes in batches that the sink can take.
func sendInBatches(ctx context.Context, sink Sink, envelopes []Envelope) error {
	for batch := range slices.Chunk(envelopes, batchLimit(sink)) {
		if err := sink.Send(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func reportAll(reporter Reporter, envelopes []Envelope, outcome Outcome, reason error) {
	for _, envelope := range envelopes {
		reporter.Report(Result{Ref: envelope.Ref, Outcome: outcome, Reason: reason})
	}
}
