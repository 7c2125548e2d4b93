package nats

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// A message marked as a trace goes the way of any other, as far as the stream's
// checks. No subscriber gets it, and it is not stored. So it can ask the table of
// duplicates about an ID, and learn which server keeps that table.

const codeWrongLastMsgID jetstream.ErrorCode = 10070

// trace makes such a message, whose way is reported to the subject events. It also
// states an expectation that cannot be met. That is checked after the ID, so the
// stream always answers, and would refuse the message if it did not know traces.
func (q *queue) trace(events string) *nats.Msg {
	return &nats.Msg{Subject: q.subject, Header: nats.Header{
		"Nats-Trace-Dest": {events}, "Nats-Trace-Only": {"true"}, jetstream.ExpectedLastMsgIDHeader: {events},
	}}
}

// askTable reports whether the table gave an answer for every missing message.
func (q *queue) askTable(ctx context.Context, search *search) (answered bool, err error) {
	ids, nobody := search.missingIDs(), q.core.NewInbox()
	acks := make([]pubAck, len(ids))
	err = inParallel(ctx, len(ids), func(ctx context.Context, i int) error {
		question := q.trace(nobody)
		question.Header.Set(msgIDHeader, ids[i])
		return q.request(ctx, question, &acks[i])
	})
	answered = err == nil
	for i, ack := range acks {
		switch {
		case ack.Stream != q.info.Config.Name:
			answered = false
		case ack.Duplicate && ack.Sequence > 0:
			search.place(ids[i], ack.Sequence)
		case ack.Error == nil || ack.Error.ErrorCode != codeWrongLastMsgID:
			answered = false
		}
	}
	return answered, err
}

// sight is a stream's position, and what only a search needs to know of it.
type sight struct {
	position
	state jetstream.StreamState
	group *jetstream.ClusterInfo
	// storesAsSent says that no mapping or transform changes the subject.
	storesAsSent bool
}

func (s sight) keepsAllAfter(sequence uint64) bool {
	return s.state.NumDeleted == 0 && s.state.FirstSeq <= sequence+1
}

func (q *queue) look(ctx context.Context) (sight, error) {
	report, err := ask(ctx, q.link, q.traceToStream)
	if err != nil {
		return sight{}, fmt.Errorf("cannot trace a message to stream %q: %w", q.info.Config.Name, err)
	}
	info, err := q.current(ctx)
	if err != nil {
		return sight{}, err
	}
	if isReplicated(info.Cluster) && info.Cluster.Leader != report.Server.Name {
		return sight{}, fmt.Errorf("stream %q %w", info.Config.Name, errNewLeader)
	}
	since, window := termOf(info.Cluster).since, info.Config.Duplicates
	if isReplicated(info.Cluster) && since == 0 {
		window = 0 // before NATS 2.12, nothing shows that another server has led in between
	}
	return sight{
		position: position{
			Created: info.Created.UnixNano(), Last: info.State.LastSeq, Leader: bridge.KeyOf(report.Server.ID), Since: since,
			Time: info.TimeStamp.UnixNano(), Window: window,
		},
		group: info.Cluster,
		state: info.State,
		storesAsSent: info.Config.SubjectTransform == nil && !slices.ContainsFunc(report.Events, func(step traceStep) bool {
			return step.To != "" || step.Subject != "" && step.Subject != q.subject
		}),
	}, nil
}

// awaitCommitted returns a sight of a replicated stream once it has stored all that
// had reached it. A trace does not wait for what is being replicated, and a leader
// that has been replaced would answer one too.
func (q *queue) awaitCommitted(ctx context.Context) (sight, error) {
	ctx, cancel := q.bounded(ctx)
	defer cancel()
	first, err := q.look(ctx)
	// Followers answer in order. Of two answers, the second is to something that was sent after the wait began.
	for quiet, answers := first, 0; err == nil && answers < 2; {
		var now *jetstream.StreamInfo
		if err = wake.After(ctx, 4*pollInterval); err == nil {
			now, err = q.current(ctx)
		}
		switch {
		case err != nil:
		case termOf(now.Cluster) != termOf(first.group):
			err = errNewLeader
		case now.State.LastTime.UnixNano() > first.Time: // it has stored a message that came later
			return first, nil
		case now.State.LastSeq != quiet.Last:
			quiet.Last, quiet.Time, answers = now.State.LastSeq, now.TimeStamp.UnixNano(), 0
		case hasHeardQuorum(now.Cluster, time.Duration(now.TimeStamp.UnixNano()-quiet.Time)):
			quiet.Time, answers = now.TimeStamp.UnixNano(), answers+1
		}
	}
	return first, err
}

// traceReport is what one server did with a trace.
type traceReport struct {
	// A server's ID is new each time that it starts.
	Server struct{ ID, Name string }
	Events []traceStep
}

type traceStep struct {
	// Subject is set where the message came in, To where its subject changed, and Stream at a stream.
	Subject    string `json:"subj"`
	To, Stream string
}

// traceToStream returns the report of the server that leads the stream.
func (q *queue) traceToStream(ctx context.Context) (traceReport, error) {
	reports, err := q.core.SubscribeSync(q.core.NewInbox())
	if err != nil {
		return traceReport{}, err
	}
	defer reports.Unsubscribe() //nolint:errcheck // It fails only once the connection is closed.
	if err := q.core.PublishMsg(q.trace(reports.Subject)); err != nil {
		return traceReport{}, err
	}
	for {
		var report traceReport
		msg, err := reports.NextMsgWithContext(ctx)
		if err == nil {
			err = json.Unmarshal(msg.Data, &report)
		}
		if err != nil || slices.ContainsFunc(report.Events, func(step traceStep) bool { return step.Stream == q.info.Config.Name }) {
			return report, err
		}
	}
}
