package stomp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// Into ActiveMQ whatever is ready goes in transactions, each synced once:
//
//	BEGIN 1, SEND, SEND, BEGIN 2 (receipt) ... COMMIT 1 (receipt), SEND, BEGIN 3 (receipt) ...
//
//   - ActiveMQ commits the rest of a transaction after a SEND that it cannot read. So COMMIT
//     waits for the receipt of the next BEGIN, which follows any such ERROR. A SEND that
//     it reads and then refuses makes the COMMIT fail instead.
//   - That receipt also follows the answer to the previous COMMIT, and an ERROR
//     ends the connection, so what is accepted is always a prefix.
//   - A lone message with nothing in flight has no rest and nothing to pass, so it saves that round trip.
//   - No SEND asks for a receipt. A full queue would set it aside and read on,
//     where without one it blocks the connection and so keeps the order.

const (
	orderedBatch = 1024
	// maxTransactionBytes keeps a transaction within a queue's usual memory limit.
	// It cannot be committed, and so never makes room, if it alone exceeds that.
	maxTransactionBytes = 256 << 10
)

type transaction struct {
	// id is empty until the first transaction has begun.
	id   string
	refs []uint64
	// keys has the keys of those sends, end to end.
	keys []byte
	// bytes is the size of all those sends, largest that of one, and markedAt that of those before the last milestone.
	bytes, largest, markedAt int
	milestones               []<-chan struct{}
}

func (s *sink) sendInTransactions(ctx context.Context, batch []bridge.Envelope) error {
	limit := s.lessons.pace.limit()
	for i, envelope := range batch {
		out, sendable := s.prepare(envelope)
		if !sendable {
			s.skip(batch[i+1:])
			break
		}
		if out.alone || len(s.open.refs) >= limit || s.open.bytes+out.size.total > maxTransactionBytes {
			if err := s.commit(ctx); err != nil {
				return err
			}
			limit = s.lessons.pace.limit()
		}
		if !out.alone {
			s.add(out)
			continue
		}
		err := s.sendAlone(ctx, out, batch[i+1:], func() error {
			s.add(out)
			return s.commit(ctx)
		})
		if err != nil {
			return err
		}
	}
	if len(s.batches) > 0 {
		return nil // The next batch shares the sync.
	}
	return s.commit(ctx)
}

func (s *sink) skip(rest []bridge.Envelope) {
	for _, envelope := range rest {
		s.reporter.Report(bridge.Result{Ref: envelope.Ref, Outcome: bridge.Skipped})
	}
}

// newTransaction makes the frame that begins one. Its ID is random, because ActiveMQ may read
// the rest of an oversized body as frames, and none of them must commit it.
func newTransaction() (id string, begin *frame.Frame) {
	id = rand.Text()[:12]
	return id, frame.New(frame.BEGIN, frame.Transaction, id)
}

func (s *sink) add(out outbound) {
	if s.open.id == "" {
		id, begin := newTransaction()
		s.open.id = id
		s.conn.queue(begin)
	}
	out.frame.Header.Add(frame.Transaction, s.open.id)
	if s.conn.queue(out.frame) >= flushSize {
		s.conn.flush()
	}
	s.open.refs = append(s.open.refs, out.ref)
	if s.markers != nil {
		s.open.keys = append(s.open.keys, out.key[:]...)
	}
	s.open.bytes, s.open.largest = s.open.bytes+out.size.total, max(s.open.largest, out.size.total)
	s.markProgress()
}

// commit waits until the broker has taken every frame of the open transaction,
// then commits it without waiting.
func (s *sink) commit(ctx context.Context) error {
	count := len(s.open.refs)
	if count == 0 {
		return nil
	}
	if s.markers != nil {
		s.markers.add(s.open)
	}
	next, begin := newTransaction()
	if count == 1 && s.markers == nil && s.inFlight() == 0 {
		s.conn.queue(begin)
	} else if err := s.awaitRead(ctx, s.conn.request(begin)); err != nil {
		if errors.Is(err, errStalled) {
			s.lessons.pace.stalled(count, time.Now())
			err = fmt.Errorf("%s: %w", s.encoder.destination, err)
			// No COMMIT was sent, so this much is certain.
			s.reporter.Report(bridge.Result{Ref: s.open.refs[0], Outcome: bridge.TryLater, Reason: err})
		}
		return err
	}
	s.conn.queue(frame.New(frame.COMMIT, frame.Transaction, s.open.id, frame.Receipt, s.expect(s.open.refs)))
	s.conn.flush()
	s.open = transaction{id: next}
	s.lessons.pace.passed(count, time.Now())
	return nil
}
