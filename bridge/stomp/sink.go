package stomp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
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
	conn     *conn
	lessons  *lessons
	reporter bridge.Reporter
	// markers, unless nil, get an entry in every transaction.
	markers *markers

	batches chan []bridge.Envelope
	cancel  context.CancelFunc
	// stopped is closed when the goroutine has reported all, and err then says why.
	stopped chan struct{}
	err     error

	// The goroutine alone uses these.
	encoder    encoder
	open       transaction
	declaredAt time.Time

	mu sync.Mutex
	// pending has, for each receipt that is due, the sends that it confirms.
	pending     map[uint64][]uint64
	lastReceipt uint64
	progressed  bool
	drained     chan struct{}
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

func (b *broker) OpenSink(ctx context.Context, spec bridge.SinkSpec, reporter bridge.Reporter) (bridge.Sink, error) {
	if !spec.Sender.IsZero() {
		return b.openSettler(ctx, spec, reporter)
	}
	c, destination, err := b.attach(ctx, spec.Address, sending, connectOptions{})
	if err != nil {
		return nil, err
	}
	s := b.newSink(c, destination, spec, reporter)
	c.setReceiver(s.confirm)
	s.start(ctx)
	return s, nil
}

func (b *broker) newSink(c *conn, destination string, spec bridge.SinkSpec, reporter bridge.Reporter) *sink {
	return &sink{
		broker: b, address: spec.Address, conn: c, lessons: b.lessonsFor(spec.Address), reporter: reporter,
		batches: make(chan []bridge.Envelope, maxWaitingBatches), stopped: make(chan struct{}),
		encoder:    encoder{dialect: c.dialect, destination: destination, isQueue: spec.Address.Kind == message.Queue},
		declaredAt: time.Now(), pending: map[uint64][]uint64{}, drained: make(chan struct{}, 1),
	}
}

func (s *sink) start(ctx context.Context) {
	ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go s.run(ctx)
}

func (s *sink) Traits() bridge.SinkTraits {
	if s.conn.dialect == activeMQ {
		return bridge.SinkTraits{OrderedBatch: orderedBatch}
	}
	return bridge.SinkTraits{}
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
		select {
		case batch := <-s.batches:
			s.err = s.transmit(ctx, batch)
		case <-s.conn.done:
			s.err = s.conn.err
		case <-ctx.Done():
			s.err = ctx.Err()
		}
	}
	s.conn.close()
	s.learnFromBreak()
	if s.conn.dialect == rabbitMQ && errors.Is(s.err, errClosedByBroker) {
		s.err = fmt.Errorf("%w, as RabbitMQ also does when %s is full", s.err, s.address)
	}
	if ctx.Err() == nil {
		s.reporter.Broken(s.err)
	}
}

func (s *sink) transmit(ctx context.Context, batch []bridge.Envelope) error {
	if s.conn.dialect == activeMQ {
		return s.sendInTransactions(ctx, batch)
	}
	if err := s.redeclare(ctx); err != nil {
		return err
	}
	defer s.conn.flush()
	for _, envelope := range batch {
		out, sendable := s.prepare(envelope)
		var err error
		switch {
		case !sendable:
		case out.alone:
			err = s.sendAlone(ctx, out, nil, func() error { return s.sendWithReceipt(ctx, out) })
		default:
			err = s.sendWithReceipt(ctx, out)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// redeclare brings back a RabbitMQ queue that has been deleted. RabbitMQ confirms
// and drops what STOMP sends to a missing queue, gives no sign of it, and
// declares a queue only once on a connection. So it takes another connection.
func (s *sink) redeclare(ctx context.Context) error {
	if s.conn.dialect != rabbitMQ || time.Since(s.declaredAt) < s.broker.endpoint.SilenceLimit()/6 {
		return nil
	}
	if destination, _ := rabbitMQ.destination(s.address); !strings.HasPrefix(destination, addressPrefixes[message.Queue]) {
		return nil
	}
	other, _, err := s.broker.attach(ctx, s.address, sending, connectOptions{})
	if err != nil {
		return err
	}
	s.declaredAt = time.Now()
	return other.disconnect(ctx)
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
	if s.conn.dialect == activeMQ {
		s.conn.nudge()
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
