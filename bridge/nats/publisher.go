package nats

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wire"
)

// SyncingServerName is the name of a server that syncs every write, as the
// embedded one does. Nothing else in the protocol tells a client so.
const SyncingServerName = "wasmrouter-embedded"

func openSink(ctx context.Context, q *queue, reporter bridge.Reporter, round *round, mayRepeat bool) (bridge.Sink, error) {
	if err := q.checkKeeps(ctx); err != nil {
		return nil, err
	}
	p := newPublisher(q.connection, reporter, round)
	p.storeIn(q.info.Config)
	if q.info.Config.AllowAtomicPublish && q.core.ConnectedServerName() == SyncingServerName {
		return newBatchingSink(p)
	}
	sink, err := newPipelinedSink(p, q.info, mayRepeat)
	if err == nil && isReplicated(q.info.Cluster) {
		sink = watchLeader(q, sink)
	}
	return sink, err
}

// ticketPrefix starts a reply subject that is for a confirm, and not for an answer.
const ticketPrefix = nats.InboxPrefix + bridge.IDPrefix

func newPublisher(c *connection, reporter bridge.Reporter, round *round) *publisher {
	return &publisher{connection: c, reporter: reporter, round: round, inbox: ticketPrefix + rand.Text()[:20] + "."}
}

// storeIn says which stream's answers count.
func (p *publisher) storeIn(stream jetstream.StreamConfig) {
	p.streamName, p.confirmation = stream.Name, fmt.Appendf(nil, `{"stream":%q,"seq":`, stream.Name)
	p.encoder.hidesDecoys = apiLevel(stream.Metadata) < decoyProofAPILevel
}

func (p *publisher) Traits() bridge.SinkTraits { return bridge.SinkTraits{BrokerID: p.brokerID} }

// publisher is what all kinds of sink share: it sends a message, reads the
// stream's answer, and reports.
type publisher struct {
	*connection
	streamName string
	// A send's reply subject is inbox and a ticket number, which is never reused.
	inbox string
	// confirmation is how the stream's usual answer starts.
	confirmation []byte
	encoder      encoder
	// round, unless nil, is told where each message was stored.
	round *round

	// reporting is held for each call to reporter, which is nil once the sink is closed.
	reporting sync.Mutex
	reporter  bridge.Reporter
	watchLife sync.Once
}

const ticketBase = 36

func (p *publisher) replySubject(ticket uint64) string {
	return string(strconv.AppendUint(append(make([]byte, 0, 64), p.inbox...), ticket, ticketBase))
}

func (p *publisher) ticketOf(msg *nats.Msg) (uint64, error) {
	return strconv.ParseUint(strings.TrimPrefix(msg.Subject, p.inbox), ticketBase, 64)
}

// publish returns a refusal if the message cannot be sent, and an error if nothing can.
func (p *publisher) publish(envelope bridge.Envelope, subject, reply string, control ...wire.Header) (refusal, err error) {
	msg := nats.Msg{Subject: subject, Reply: reply, Data: envelope.Message.Body}
	if msg.Header, refusal = p.encoder.encode(envelope, control...); refusal != nil {
		return refusal, nil
	}
	switch err := p.core.PublishMsg(&msg); {
	case errors.Is(err, nats.ErrMaxPayload):
		return fmt.Errorf("the message is too large: %d bytes with its headers, and the NATS server's max_payload is %d",
			msg.Size()-len(msg.Subject)-len(msg.Reply), p.core.MaxPayload()), nil
	case err != nil:
		return nil, p.explain(err)
	}
	return nil, nil
}

// answer is the stream's word on the send with that ticket.
type answer struct {
	ticket  uint64
	outcome bridge.Outcome
	reason  error
	// sequence is where an accepted message is in the stream.
	sequence uint64
}

// forPart is the answer to one of an atomic batch's messages. The stream names the
// last of their places, which follow one another.
func (a answer) forPart(index, count int) answer {
	a.sequence -= uint64(count - 1 - index)
	return a
}

type pubAck struct {
	jetstream.PubAck
	Error *jetstream.APIError `json:"error"`
}

var errNoStream = fmt.Errorf("it %w any more, or has no leader", bridge.ErrMissing)

// readAnswer returns false for a reply that is not the stream's: any subscriber
// to the subject sees the reply subject, and may use it.
func (p *publisher) readAnswer(msg *nats.Msg) (answer, bool) {
	ticket, err := p.ticketOf(msg)
	if err != nil {
		return answer{}, false
	}
	if rest, found := bytes.CutPrefix(msg.Data, p.confirmation); found {
		digits, closed := bytes.CutSuffix(rest, []byte("}"))
		if sequence, err := strconv.ParseUint(string(digits), 10, 64); closed && err == nil && sequence > 0 {
			return answer{ticket: ticket, outcome: bridge.Accepted, sequence: sequence}, true
		}
	}
	name := p.streamName
	if code, _ := statusOf(msg); code == statusNoResponders && len(msg.Data) == 0 {
		reason := fmt.Errorf("stream %q does not answer for subject %q: %w", name, p.subject, errNoStream)
		return answer{ticket: ticket, outcome: bridge.TryLater, reason: reason}, true
	}
	var ack pubAck
	switch {
	case json.Unmarshal(msg.Data, &ack) != nil || ack.Stream != name:
		return answer{}, false
	case ack.Error != nil:
		reason := fmt.Errorf("stream %q did not take the message: %s", name, ack.Error.Description)
		return answer{ticket: ticket, outcome: outcomeOf(ack.Error), reason: reason}, true
	default: // a duplicate is in the stream already
		return answer{ticket: ticket, outcome: bridge.Accepted, sequence: ack.Sequence}, ack.Sequence > 0
	}
}

const (
	codeStoreFailed     jetstream.ErrorCode = 10077
	codeHeadersTooLarge jetstream.ErrorCode = 10097
)

// outcomeOf blames the message only for its size. Anything else may pass.
func outcomeOf(failure *jetstream.APIError) bridge.Outcome {
	switch code := failure.ErrorCode; {
	case code == jetstream.JSErrCodeStreamMessageExceedsMaximum, code == codeHeadersTooLarge,
		code == codeStoreFailed && strings.HasSuffix(failure.Description, " large"):
		return bridge.Refused
	case code == codeWrongLastMsgID:
		return bridge.Skipped
	default:
		return bridge.TryLater
	}
}

func (p *publisher) report(sent bridge.Envelope, answer answer) {
	if p.round != nil && answer.outcome == bridge.Accepted {
		p.round.confirm(sent.Key, answer.sequence)
	}
	p.tell(func(reporter bridge.Reporter) {
		reporter.Report(bridge.Result{Ref: sent.Ref, Outcome: answer.outcome, Reason: answer.reason})
	})
	// Only a new sink would create the stream again, or do without it.
	if (p.endpoint.Create || p.isTopic()) && errors.Is(answer.reason, errNoStream) {
		p.fail(answer.reason)
	}
}

// reportBreak arranges for the reporter to hear when the connection ends.
func (p *publisher) reportBreak() {
	p.watchLife.Do(func() {
		context.AfterFunc(p.life, func() {
			p.tell(func(reporter bridge.Reporter) { reporter.Broken(context.Cause(p.life)) })
		})
	})
}

func (p *publisher) tell(say func(bridge.Reporter)) {
	p.reporting.Lock()
	defer p.reporting.Unlock()
	if p.reporter != nil {
		say(p.reporter)
	}
}

func (p *publisher) Close() error {
	p.reporting.Lock()
	p.reporter = nil
	p.reporting.Unlock()
	p.close()
	return nil
}
