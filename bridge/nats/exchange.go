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
	refusal, err := e.publish(envelope, subject, e.replySubject(e.lastTicket), control...)
	return e.conclude(e.lastTicket, refusal, err)
}

// conclude follows the publishing of an exchange. It returns the answer to the last
// message, or a failure of one since the first ticket.
func (e *exchanger) conclude(first uint64, refusal, err error) (answer, error) {
	if refusal != nil || err != nil {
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

// exchangeAll sends an atomic batch.
func (e *exchanger) exchangeAll(all []bridge.Envelope, subjectOf func(bridge.Envelope) string) (answer, error) {
	first := e.lastTicket + 1
	e.lastTicket += uint64(len(all))
	refusal, err := e.publishAtomic(all, func(i int) (subject, reply string) {
		if e.hearsEach || i == len(all)-1 {
			reply = e.replySubject(first + uint64(i))
		}
		return subjectOf(all[i]), reply
	})
	return e.conclude(first, refusal, err)
}

// publishAtomic is publish for a batch of which the stream stores all or none.
// The server abandons one that a refusal leaves unfinished.
func (p *publisher) publishAtomic(all []bridge.Envelope, addressOf func(i int) (subject, reply string)) (refusal, err error) {
	control := []wire.Header{{Name: batchIDHeader, Value: bridge.IDPrefix + rand.Text()}, {Name: batchSequenceHeader}}
	for i := 0; i < len(all) && refusal == nil && err == nil; i++ {
		if control[1].Value = strconv.Itoa(i + 1); i == len(all)-1 {
			control = append(control, wire.Header{Name: batchCommitHeader, Value: "1"})
		}
		subject, reply := addressOf(i)
		refusal, err = p.publish(all[i], subject, reply, control...)
	}
	return refusal, err
}
