package stomp

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

// A sink asks a receipt for each SEND, except of ActiveMQ, where it uses
// transactions. A message is Accepted only on such a receipt, and Refused only
// if it cannot be sent or if it ended the connection with nothing else in flight.
type sink struct {
	endpoint bridge.Endpoint
	conn     *conn
	encoder  encoder
	lessons  *lessons
	reporter bridge.Reporter

	// sendMu is held during Send, so that a verdict is reported before the break is.
	sendMu sync.Mutex
	// open is the transaction that Send is filling.
	open transaction

	mu sync.Mutex
	// pending has, for each receipt that is due, the sends that it confirms.
	pending     map[uint64][]uint64
	lastReceipt uint64
	progressed  bool
	closed      bool
	drained     chan struct{}

	watcher sync.WaitGroup
}

// outbound is a message that is ready to go.
type outbound struct {
	ref   uint64
	frame *frame.Frame
	size  frameSize
	alone bool
}

func (b *broker) OpenSink(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	c, destination, err := b.attach(ctx, spec.Address, sending, connectOptions{})
	if err != nil {
		return nil, err
	}
	s := &sink{
		endpoint: b.endpoint, conn: c, lessons: b.lessonsFor(spec.Address), reporter: reporter,
		encoder: encoder{dialect: c.dialect, destination: destination, isQueue: spec.Address.Kind == message.Queue},
		pending: map[uint64][]uint64{}, drained: make(chan struct{}, 1),
	}
	c.setReceiver(s.confirm)
	s.watcher.Go(s.reportBreak)
	return s, nil
}

func (s *sink) Traits() bridge.SinkTraits {
	if s.conn.dialect == activeMQ {
		return bridge.SinkTraits{OrderedBatch: orderedBatch}
	}
	return bridge.SinkTraits{}
}

func (s *sink) Send(ctx context.Context, batch []bridge.Envelope) error {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	defer s.conn.flush()
	if err := s.conn.broken(); err != nil {
		return s.explain(err)
	}
	if s.conn.dialect == activeMQ {
		return s.sendInTransactions(ctx, batch)
	}
	for _, envelope := range batch {
		out, sendable := s.prepare(envelope)
		var err error
		switch {
		case !sendable:
		case out.alone:
			_, err = s.sendAlone(ctx, out, func() error { return s.sendWithReceipt(ctx, out) })
		default:
			err = s.sendWithReceipt(ctx, out)
		}
		if err != nil {
			return s.explain(err)
		}
	}
	return nil
}

// prepare encodes a message, or reports it as refused.
func (s *sink) prepare(envelope bridge.Envelope) (out outbound, sendable bool) {
	var refusal error
	out.ref = envelope.Ref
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
	s.lastReceipt++
	s.pending[s.lastReceipt] = refs
	return strconv.FormatUint(s.lastReceipt, 10)
}

// confirm runs on the connection's reader.
func (s *sink) confirm(f *inbound) error {
	receipt, isOurs := f.number(frame.ReceiptId, 64)
	if f.command != frame.RECEIPT || !isOurs {
		return nil
	}
	s.mu.Lock()
	refs := s.pending[receipt]
	delete(s.pending, receipt)
	s.progressed = true
	if len(s.pending) == 0 {
		signal(s.drained)
	}
	s.mu.Unlock()
	for _, ref := range refs {
		s.reporter.Report(bridge.Result{Ref: ref, Outcome: bridge.Accepted})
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

// sendAlone calls transmit with nothing else in flight, and waits for the
// outcome. If the message itself ends the connection, it is reported as refused.
func (s *sink) sendAlone(ctx context.Context, out outbound, transmit func() error) (refused bool, err error) {
	if err := s.drain(ctx); err != nil {
		return false, err
	}
	if err = transmit(); err == nil {
		err = s.drain(ctx)
	}
	reason, forSize := err, blamesSize(err)
	switch {
	case err == nil:
		s.lessons.accepted(out.size)
		return false, nil
	case blamesMessage(err):
	case errors.Is(err, errClosedByBroker) && s.lessons.hungUp(out.size) && s.hangsUpOn(ctx, out):
		forSize = out.size.total > smallFrame
		reason = fmt.Errorf("the broker closes the connection on reading a message of %d bytes, "+
			"which is likely over its limit on frame size (on RabbitMQ, stomp.max_frame_size)", out.size.total)
	default:
		return false, err
	}
	s.lessons.refused(out.size, reason, forSize)
	s.reporter.Report(bridge.Result{Ref: out.ref, Outcome: bridge.Refused, Reason: reason})
	return true, err
}

// hangsUpOn tells a message that the broker will not read from an outage or a
// full queue, which also close the connection without a word. On a new
// connection it sends an empty message and then this one, each in a transaction
// that it aborts, so that no queue has a say.
func (s *sink) hangsUpOn(ctx context.Context, out outbound) bool {
	trial, err := connect(ctx, s.endpoint, connectOptions{})
	if err != nil {
		return false
	}
	defer trial.close()
	if trial.call(ctx, aborted(frame.New(frame.SEND, frame.Destination, s.encoder.destination))...) != nil {
		return false
	}
	err = trial.call(ctx, aborted(out.frame)...)
	return errors.Is(err, errClosedByBroker) || blamesMessage(err)
}

func (s *sink) explain(err error) error {
	if s.conn.dialect == rabbitMQ && errors.Is(err, errClosedByBroker) {
		return fmt.Errorf("%w, as RabbitMQ also does when %s is full", err, s.encoder.destination)
	}
	return err
}

func (s *sink) reportBreak() {
	<-s.conn.done
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	s.mu.Lock()
	progressed, closed := s.progressed, s.closed
	s.mu.Unlock()
	// After a bare hang-up that followed progress, pipelining gets another chance.
	_, saidSo := errors.AsType[*brokerError](s.conn.err)
	if saidSo || !progressed && errors.Is(s.conn.err, errClosedByBroker) {
		s.lessons.suspect(s.inFlight() + len(s.open.refs))
	}
	if !closed {
		s.reporter.Broken(s.explain(s.conn.err))
	}
}

func (s *sink) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.conn.close()
	s.watcher.Wait()
	return nil
}
