package streamlog

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// The server's error codes.
const (
	codeAccountFull   jetstream.ErrorCode = 10002
	codeServerFull    jetstream.ErrorCode = 10023
	codeNoMessage     jetstream.ErrorCode = 10037
	codeNoSequence    jetstream.ErrorCode = 10043
	codeMessageTooBig jetstream.ErrorCode = 10054
	codeDeleteFailed  jetstream.ErrorCode = 10057
	codeNoStream      jetstream.ErrorCode = 10059
	codeWrongLast     jetstream.ErrorCode = 10071
	codeStreamFull    jetstream.ErrorCode = 10077
	codeSealed        jetstream.ErrorCode = 10109
	codeWriteUnderWay jetstream.ErrorCode = 10164
	codeBatchesOff    jetstream.ErrorCode = 10174
	codeBatchHasGap   jetstream.ErrorCode = 10176
	codeBatchTooLarge jetstream.ErrorCode = 10199
)

const (
	shortPause         = 50 * time.Millisecond
	firstPatience      = time.Second
	bytesBetweenPauses = 8 << 20
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, is := errors.AsType[*jetstream.APIError](err)
	return is && slices.Contains(codes, refusal.ErrorCode)
}

func isFull(err error) bool {
	return hasCode(err, codeAccountFull, codeServerFull, codeStreamFull) || errors.Is(err, errCutShort)
}

// isFinal reports whether it is no use to try again.
func isFinal(err error) bool {
	return hasCode(err, codeMessageTooBig, codeSealed, codeBatchesOff, codeBatchTooLarge) ||
		slices.ContainsFunc([]error{ErrGone, ErrDamaged, ErrFenced, nats.ErrConnectionClosed, nats.ErrMaxPayload},
			func(final error) bool { return errors.Is(err, final) })
}

// persist repeats an attempt until it succeeds, fails for good, or ctx ends. The first
// attempts get little time, since an answer that was lost with a leader never comes.
func (s *stream) persist(ctx context.Context, attempt func(patience time.Duration) error) error {
	if !s.patient {
		return s.untilAnswered(ctx, attempt)
	}
	for tries, timeouts := 0, 0; ; tries++ {
		err := attempt(min(firstPatience<<min(timeouts/8, 6), s.timeout))
		if err == nil || isFinal(err) {
			return err
		}
		if errors.Is(err, context.DeadlineExceeded) {
			timeouts++
		}
		if tries%64 == 8 {
			s.logger.Warn("the store does not answer or refuses; trying again", "stream", s.name, "error", err)
		}
		if ended := wake.After(ctx, shortPause*time.Duration(min(tries, 6))); ended != nil {
			return fmt.Errorf("%w (the last try: %v)", ended, err) //nolint:errorlint // callers must not act on the last try
		}
	}
}

// untilAnswered repeats an attempt only while it gets no answer, and only for the timeout.
func (s *stream) untilAnswered(ctx context.Context, attempt func(patience time.Duration) error) error {
	deadline := time.Now().Add(s.timeout)
	for tries := 0; ; tries++ {
		err := attempt(min(firstPatience<<(tries/2), time.Until(deadline)))
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil || !time.Now().Before(deadline) {
			return err
		}
	}
}

// forBytes is the patience for a request of that size.
func forBytes(patience time.Duration, size int) time.Duration {
	return patience * time.Duration(1+size>>21)
}

// exchange makes one request, and fills in answer unless the server refuses.
func exchange[Answer any](ctx context.Context, conn *nats.Conn, patience time.Duration, request *nats.Msg, answer *Answer) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := conn.RequestMsgWithContext(ctx, request)
	if err != nil || len(reply.Data) == 0 && answer == nil {
		return err
	}
	var refusal struct {
		Error *jetstream.APIError `json:"error"`
	}
	switch err := json.Unmarshal(reply.Data, &refusal); {
	case err != nil:
		return err
	case refusal.Error == nil && answer == nil:
		return nil
	case refusal.Error == nil:
		return json.Unmarshal(reply.Data, answer)
	case refusal.Error.ErrorCode == codeNoStream:
		return ErrGone
	}
	return refusal.Error
}

// call asks the stream's leader. The library is no use here: it would ask any replica
// for a message, and it hides the codes of some refusals. Asking for a message that is
// not there is no error.
func (s *stream) call(ctx context.Context, verb string, question, answer any) error {
	data, err := json.Marshal(question)
	if err != nil {
		return err
	}
	return s.persist(ctx, func(patience time.Duration) error {
		err := exchange(ctx, s.conn, patience, &nats.Msg{Subject: s.api + verb + "." + s.name, Data: data}, &answer)
		if hasCode(err, codeNoMessage, codeNoSequence, codeDeleteFailed) {
			return nil
		}
		return err
	})
}

// trim deletes a subject's messages before a sequence.
func (s *stream) trim(ctx context.Context, subject string, before uint64) error {
	if before <= s.config.FirstSeq {
		return nil // and to the server, zero would mean all
	}
	return s.call(ctx, "STREAM.PURGE", jetstream.StreamPurgeRequest{Subject: subject, Sequence: before}, nil)
}

func (s *stream) delete(ctx context.Context, seq uint64) error {
	return s.call(ctx, "STREAM.MSG.DELETE", struct {
		Seq     uint64 `json:"seq"`
		NoErase bool   `json:"no_erase"`
	}{seq, true}, nil)
}

// piece is a message to be written.
type piece struct {
	subject string
	data    []byte
}

// cut adds a record's pieces.
func (s *stream) cut(pieces []piece, subject string, content []byte) []piece {
	count := (len(content) + s.piece - 1) / s.piece
	for index := range count {
		pieces = append(pieces, piece{subject, frame(index, count, content[index*s.piece:min(len(content), (index+1)*s.piece)])})
	}
	return pieces
}

// publish tries once to write pieces in a row, and returns the sequence of the last.
// With expected, it does so only if that is the last sequence of the last one's subject.
func (s *stream) publish(ctx context.Context, patience time.Duration, pieces []piece, expected *uint64) (uint64, error) {
	seq, err := s.publishBatch(ctx, patience, pieces, expected, bytesBetweenPauses)
	if hasCode(err, codeBatchHasGap) { // the server says why it refuses a piece only if that asks for an answer
		return s.publishBatch(ctx, patience, pieces, expected, 0)
	}
	return seq, err
}

func (s *stream) publishBatch(ctx context.Context, patience time.Duration, pieces []piece, expected *uint64, pauseAfter int) (uint64, error) {
	var ack jetstream.PubAck
	batch, unconfirmed := rand.Text(), 0
	for i, p := range pieces {
		message := &nats.Msg{Subject: p.subject, Data: p.data, Header: nats.Header{}}
		if len(pieces) > 1 {
			message.Header.Set("Nats-Batch-Id", batch)
			message.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		}
		unconfirmed += len(p.data)
		wait := forBytes(patience, unconfirmed)
		var err error
		switch {
		case i == len(pieces)-1:
			if i > 0 {
				message.Header.Set("Nats-Batch-Commit", "1")
			}
			if expected != nil {
				message.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(*expected, 10))
			}
			err = exchange(ctx, s.conn, wait*time.Duration(1+len(pieces)*s.piece>>26), message, &ack)
		case unconfirmed >= pauseAfter: // the server drops what overflows its queue
			err, unconfirmed = exchange[struct{}](ctx, s.conn, wait, message, nil), 0
		default:
			err = s.conn.PublishMsg(message)
		}
		if err != nil {
			return 0, err
		}
	}
	if ack.Stream != s.name {
		return 0, fmt.Errorf("a write was answered by %q and not by the stream", ack.Stream)
	}
	return ack.Sequence, nil
}
