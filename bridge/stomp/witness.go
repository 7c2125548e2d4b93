package stomp

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/message"
)

// RabbitMQ confirms and drops what STOMP sends to a missing queue. It does that at once,
// whereas a queue takes a moment to answer. So the first message of each batch is
// followed by a witness, an empty message for a queue that does not exist:
//
//	BEGIN, SEND first (receipt n), SEND witness (receipt n+1), COMMIT, SEND second ...
//
//   - If the witness's receipt comes first, a queue had the message. Should that queue be
//     deleted during the rest of the batch, they fare as if they had reached it just before.
//   - Otherwise the queue is missing or was quicker than the witness. Another connection
//     then asks which, before any more receipts are believed.
//   - A classic queue is seldom quicker if it has to write the message, and often if not. Each
//     question puts an error in the broker's log, so after a few, sends wait until the next is due.
//     It is the sends that wait and not the question, or the queue could be back by then.
//   - An answer serves for all that was sent before the question.
//   - The transaction is no more than a way to have RabbitMQ publish both with no gap.

const (
	witnessQueue       = existingQueuePrefix + "wasmrouter.nowhere"
	witnessTransaction = "witness"
	// questionBurst is how many questions may be asked without a pause.
	questionBurst = 32
	// questionPause is the time between further ones.
	questionPause = 100 * time.Millisecond
)

// watchedQueue is the queue that needs witnesses, as it is reached without declaring it, or empty.
func (e *encoder) watchedQueue() string {
	switch {
	case e.dialect != rabbitMQ:
		return ""
	case strings.HasPrefix(e.destination, addressPrefixes[message.Queue]):
		return "/amq" + e.destination
	case strings.HasPrefix(e.destination, existingQueuePrefix):
		return e.destination
	default:
		return ""
	}
}

func (s *sink) sendWithWitness(ctx context.Context, out outbound) error {
	if lacking := 1 - s.questions.Tokens(); lacking > 0 {
		if err := wake.After(ctx, time.Duration(lacking*float64(questionPause))); err != nil {
			return err
		}
	}
	out.frame.Header.Add(frame.Receipt, s.expect([]uint64{out.ref}))
	out.frame.Header.Add(frame.Transaction, witnessTransaction)
	return s.conn.send(ctx,
		frame.New(frame.BEGIN, frame.Transaction, witnessTransaction),
		out.frame,
		frame.New(frame.SEND, frame.Destination, witnessQueue, frame.Transaction, witnessTransaction, frame.Receipt, s.expect(nil)),
		frame.New(frame.COMMIT, frame.Transaction, witnessTransaction))
}

// needsQuestion reports whether a receipt has come before that of its witness, which is
// then of no use, and no answer serves for it. If so, the caller must ask.
func (s *sink) needsQuestion(receipt uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if refs, due := s.pending[receipt+1]; !due || refs != nil {
		return false
	}
	delete(s.pending, receipt+1)
	if receipt <= s.askedAfter {
		return false
	}
	s.askedAfter = s.conn.lastReceipt
	s.questions.Reserve()
	return true
}

// queueExists subscribes with a stream's option, which RabbitMQ refuses for any
// other queue once it has found it, so no message is taken.
func (b *broker) queueExists(ctx context.Context, destination string) (bool, error) {
	err := b.aside(ctx, func(ctx context.Context, c *conn) error {
		return c.call(ctx, frame.New(frame.SUBSCRIBE, frame.Id, "exists", frame.Destination, destination,
			frame.Ack, "client-individual", rabbitPrefetch, "1", "x-stream-offset", "next"))
	})
	switch {
	case err == nil, brokerSaid(err, "x-stream-offset", "resource_locked"):
		return true, nil
	case brokerSaid(err, "no queue"):
		return false, nil
	default:
		return false, err
	}
}

// checkQueue fails unless the queue exists.
func (s *sink) checkQueue(ctx context.Context) error {
	switch exists, err := s.broker.queueExists(ctx, s.encoder.watchedQueue()); {
	case exists:
		return nil
	case err != nil:
		// Only the text is passed on: the broker has not refused a message.
		return fmt.Errorf("RabbitMQ would confirm a message even if %s were missing, and that could not be ruled out: %s", s.address, err.Error())
	}
	// RabbitMQ declares a queue only once on a connection, and the next sink may borrow an old one.
	if c, _, err := s.broker.attach(ctx, s.address, sending, connectOptions{}); err == nil {
		c.leave(ctx)
	}
	return fmt.Errorf("%s %w any more", s.address, bridge.ErrMissing)
}
