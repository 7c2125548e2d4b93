package nats

import (
	"context"
	"crypto/rand"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wire"
)

// exchanger sends to a stream and waits for its answer. One goroutine uses it.
type exchanger struct {
	*publisher
	answers    chan *nats.Msg
	lastTicket uint64
	// hearsEach asks for an answer to every message of a batch. That costs time,
	// but the answer to the last does not say what was wrong with another.
	hearsEach bool
}

func newExchanger(p *publisher) (*exchanger, error) {
	e := &exchanger{publisher: p, answers: make(chan *nats.Msg)}
	return e, p.subscribe(p.inbox+"*", func(msg *nats.Msg) {
		select {
		case e.answers <- msg:
		case <-e.life.Done():
		}
	})
}

func (e *exchanger) exchange(envelope bridge.Envelope, subject string, control ...wire.Header) (answer, error) {
	e.lastTicket++
	return e.conclude(e.lastTicket, envelope, subject, control...)
}

// conclude sends the last message of an exchange, and returns the answer to it, or a
// failure of one since the first ticket.
func (e *exchanger) conclude(first uint64, envelope bridge.Envelope, subject string, control ...wire.Header) (answer, error) {
	if refusal, err := e.publish(envelope, subject, e.replySubject(e.lastTicket), control...); refusal != nil || err != nil {
		return answer{outcome: bridge.Refused, reason: refusal}, err
	}
	for {
		select {
		case msg := <-e.answers:
			answer, fromStream := e.readAnswer(msg)
			if fromStream && (answer.ticket == e.lastTicket || answer.ticket >= first && answer.outcome != bridge.Accepted) {
				return answer, nil
			}
		case <-e.life.Done():
			return answer{}, context.Cause(e.life)
		}
	}
}

// exchangeAll sends an atomic batch, of which the stream stores all or none.
func (e *exchanger) exchangeAll(all []bridge.Envelope, subjectOf func(bridge.Envelope) string) (answer, error) {
	id := wire.Header{Name: batchIDHeader, Value: bridge.IDPrefix + rand.Text()}
	place := func(i int) wire.Header { return wire.Header{Name: batchSequenceHeader, Value: strconv.Itoa(i + 1)} }
	last, first := len(all)-1, e.lastTicket+1
	e.lastTicket += uint64(len(all))
	for i, envelope := range all[:last] {
		var reply string
		if e.hearsEach {
			reply = e.replySubject(first + uint64(i))
		}
		// The server abandons a batch that is never finished.
		if refusal, err := e.publish(envelope, subjectOf(envelope), reply, id, place(i)); refusal != nil || err != nil {
			return answer{outcome: bridge.Refused, reason: refusal}, err
		}
	}
	return e.conclude(first, all[last], subjectOf(all[last]), id, place(last), wire.Header{Name: batchCommitHeader, Value: "1"})
}
