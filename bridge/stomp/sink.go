package stomp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/go-stomp/stomp/v3/frame"
	"golang.org/x/time/rate"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// A sink asks a receipt for each SEND, except of ActiveMQ, where it uses
// transactions. A message is Accepted only on such a receipt, and Refused only
// if it cannot be sent or if it ended the connection with nothing else in flight.
//
// Both take waiting, so Send only hands its batch to the sink's own goroutine.
type sink struct {
	broker   *broker
	address  message.Address
	brokerID string
	// borrows says that conn is the pool's, and nil while the sink is idle.
	borrows bool
	conn    *conn
	// outage is the pool's when the sink was opened. A later one breaks the sink.
	outage   *error
	lessons  *lessons
	reporter bridge.Reporter
	// questions paces the asking whether a queue exists.
	questions *rate.Limiter
	// markers, unless nil, get an entry in every transaction.
	markers *markers

	batches chan []bridge.Envelope
	// running ends on Close.
	running context.Context
	cancel  context.CancelFunc
	// stopped is closed when the goroutine has reported all, and err then says why.
	stopped chan struct{}
	err     error

	// The goroutine alone uses these.
	encoder encoder
	open    transaction

	mu sync.Mutex
	// pending has, for each receipt that is due, the sends that it confirms. A witness has none.
	pending    map[uint64][]uint64
	progressed bool
	// askedAfter is the connection's last receipt when the sink last asked for its queue.
	askedAfter uint64
	drained    wake.Signal
}

// maxWaitingBatches is how many batches a sink takes before Send waits.
const maxWaitingBatches = 1024

// outbound is a message that is ready to go.
type outbound struct {
	ref   uint64
	key   bridge.Key
	frame *frame.Frame
	size  frameSize
	alone bool
}

func (s *sink) start(ctx context.Context) {
	s.running, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go s.run(s.running)
}

// transacts leaves out a temporary address, which has no sync to share. That it
// has ended shows for certain only in the answer to a SEND with a receipt.
func (s *sink) transacts() bool {
	return s.encoder.dialect == activeMQ && (!s.address.IsTemporary() || s.markers != nil)
}

func (s *sink) Traits() bridge.SinkTraits {
	traits := bridge.SinkTraits{BrokerID: s.brokerID}
	if s.transacts() {
		traits.OrderedBatch = orderedBatch
	}
	return traits
}

func (s *sink) Send(ctx context.Context, batch []bridge.Envelope) error {
	select {
	case <-s.stopped:
		return s.err
	default:
	}
	select {
	case s.batches <- slices.Clone(batch):
		return nil
	case <-s.stopped:
		return s.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *sink) Close() error {
	s.cancel()
	<-s.stopped
	return nil
}

func (s *sink) run(ctx context.Context) {
	defer close(s.stopped)
	for s.err == nil {
		if s.err = s.step(ctx); s.err == nil {
			s.err = s.takeTurns(ctx)
		}
	}
	if s.conn != nil {
		s.conn.close()
		if s.borrows {
			s.broker.pool.giveBack(nil)
		}
	}
	if s.markers == nil {
		s.broker.pool.leave(s.borrows)
	}
	s.learnFromBreak()
	if s.encoder.dialect == rabbitMQ && errors.Is(s.err, errClosedByBroker) {
		s.err = fmt.Errorf("%w, as RabbitMQ also does when %s is full", s.err, s.address)
	}
	if ctx.Err() == nil {
		s.reporter.Broken(s.err)
	}
}

// step waits for one event and acts on it.
func (s *sink) step(ctx context.Context) error {
	var ended <-chan struct{}
	if s.conn != nil {
		ended = s.conn.done
	}
	select {
	case batch := <-s.batches:
		return s.transmit(ctx, batch)
	case <-s.drained:
		return nil
	case <-ended:
		return s.conn.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *sink) transmit(ctx context.Context, batch []bridge.Envelope) error {
	if err := s.borrow(ctx); err != nil {
		return err
	}
	if s.transacts() {
		return s.sendInTransactions(ctx, batch)
	}
	send := s.sendWithReceipt
	if s.encoder.watchedQueue() != "" {
		send = s.sendWithWitness
	}
	defer s.conn.flush()
	for _, envelope := range batch {
		out, sendable := s.prepare(envelope)
		var err error
		switch {
		case !sendable:
			continue
		case out.alone:
			err = s.sendAlone(ctx, out, nil, func() error { return send(ctx, out) })
		default:
			err = send(ctx, out)
		}
		if err != nil {
			return err
		}
		send = s.sendWithReceipt
	}
	return nil
}

// prepare encodes a message, or reports it as refused.
func (s *sink) prepare(envelope bridge.Envelope) (out outbound, sendable bool) {
	var refusal error
	out.ref, out.key = envelope.Ref, envelope.Key
	if out.frame, out.size, refusal = s.encoder.encode(envelope.Message); refusal == nil {
		out.alone, refusal = s.lessons.advise(out.size)
	}
	if refusal != nil {
		s.reporter.Report(bridge.Result{Ref: out.ref, Outcome: bridge.Refused, Reason: refusal})
	}
	return out, refusal == nil
}

func (s *sink) sendWithReceipt(ctx context.Context, out outbound) error {
	out.frame.Header.Add(frame.Receipt, s.expect([]uint64{out.ref}))
	return s.conn.send(ctx, out.frame)
}

// expect returns the ID of a receipt that will confirm the sends.
func (s *sink) expect(refs []uint64) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn.lastReceipt++
	s.pending[s.conn.lastReceipt] = refs
	return strconv.FormatUint(s.conn.lastReceipt, 10)
}

// confirm runs on the connection's reader.
func (s *sink) confirm(f *inbound) error {
	receipt, isOurs := f.number(frame.ReceiptId, 64)
	if f.command != frame.RECEIPT || !isOurs {
		return nil
	}
	if s.encoder.dialect == activeMQ {
		s.conn.nudge()
	} else if s.needsQuestion(receipt) {
		if err := s.checkQueue(s.running); err != nil {
			return err
		}
	}
	// Reporting comes first: once nothing is pending, the sink may close without waiting for this reader.
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ref := range s.pending[receipt] {
		s.reporter.Report(bridge.Result{Ref: ref, Outcome: bridge.Accepted})
	}
	s.progressed = s.progressed || len(s.pending[receipt]) > 0
	delete(s.pending, receipt)
	if len(s.pending) == 0 {
		s.drained.Raise()
	}
	return nil
}

// inFlight counts the sends that wait for a receipt.
func (s *sink) inFlight() (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, refs := range s.pending {
		count += len(refs)
	}
	return count
}

func (s *sink) drain(ctx context.Context) error {
	s.conn.flush()
	for s.inFlight() > 0 {
		if err := s.conn.await(ctx, s.drained); err != nil {
			return err
		}
	}
	return nil
}
