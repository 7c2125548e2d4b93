package nats

import (
	"context"
	"fmt"
	"sync"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// A settler finds a doubtful send by its Nats-Msg-Id. The message arrived if its
// confirm is remembered, if the stream's table of duplicates has the ID, or if the
// stream has the message. It is absent only if no earlier connection is left that
// could still deliver it, and one of two proofs holds:
//
//   - The table is whole: the duplicate window has not run out since the mark, and
//     one server process has led the stream all that time. One that has restarted
//     has rebuilt the table from the messages that remain, and so forgotten those
//     that were consumed. A replica that has caught up from a snapshot lacks them
//     too, and no client can see whether it has. So a new leader's table shows
//     that a message has arrived, but never that it has not.
//   - Each sequence that the stream has given out since the mark belongs to a
//     message that is known to be another.
type settler struct {
	bridge.Sink
	*queue
	fence     *fence
	round     *round
	refresher sync.WaitGroup
}

// traceAPILevel is the JetStream API level from which a server traces messages.
const traceAPILevel = 1

func openSettler(ctx context.Context, q *queue, sender bridge.Key, round *round, reporter bridge.Reporter) (_ bridge.Sink, err error) {
	if apiLevel(q.info.Config.Metadata) < traceAPILevel {
		return nil, fmt.Errorf("%w: the server of stream %q is older than NATS 2.11", bridge.ErrCannotSettle, q.info.Config.Name)
	}
	s := &settler{queue: q, round: round}
	if s.fence, err = joinFence(ctx, q.connection, sender); err != nil {
		return nil, err
	}
	now, err := q.look(ctx)
	if err != nil {
		return nil, err
	}
	round.startAt(now.position)
	if s.Sink, err = openSink(ctx, q, reporter, round, false); err != nil {
		return nil, err
	}
	s.refresher.Go(func() { s.fail(s.refresh(now.Created)) })
	return s, nil
}

// refresh keeps the next mark recent while only others publish, and through a change of leader.
func (s *settler) refresh(created int64) error {
	interval := s.endpoint.SilenceLimit() / 6
	if isReplicated(s.info.Cluster) {
		interval = min(interval, leaderCheck)
	}
	for {
		if err := wake.After(s.life, interval); err != nil {
			return err
		}
		switch now, err := s.look(s.life); {
		case err != nil: // An old position is still true, and only proves less.
		case now.Created != created:
			return fmt.Errorf("stream %q was recreated", s.info.Config.Name)
		default:
			s.round.advanceTo(now.position)
		}
	}
}

func (s *settler) Close() error {
	defer s.refresher.Wait()
	return s.Sink.Close()
}

func (s *settler) Mark() []byte { return s.round.begin() }

func (s *settler) Settle(ctx context.Context, doubt bridge.Doubt) ([]bridge.Verdict, error) {
	search := newSearch(doubt.Keys, s.round.confirmedSince(doubt.Mark))
	proven, err := s.find(ctx, search, parsePosition(doubt.Mark))
	if err != nil {
		return nil, fmt.Errorf("cannot tell yet what stream %q has stored: %w", s.info.Config.Name, s.explain(err))
	}
	verdicts := make([]bridge.Verdict, len(doubt.Keys))
	for i, key := range doubt.Keys {
		if !search.missing[key.ID()] {
			verdicts[i] = bridge.Arrived
		} else if proven {
			verdicts[i] = bridge.Absent
		}
	}
	return verdicts, nil
}

// find reports whether the messages that it leaves missing are proven absent.
func (s *settler) find(ctx context.Context, search *search, mark position) (proven bool, err error) {
	// The fence comes first: what is missing before it may still arrive.
	alone, err := s.fence.awaitAlone(ctx)
	if err != nil {
		return false, err
	}
	// The questions queue up behind all that the stream has yet to store.
	answered, err := s.askTable(ctx, search)
	if err != nil || search.isDone() {
		return false, err
	}
	if !alone {
		return false, errNotAlone
	}
	var asked sight
	if isReplicated(s.info.Cluster) {
		if asked, err = s.awaitCommitted(ctx); err == nil {
			answered, err = s.askTable(ctx, search)
		}
		if err != nil || search.isDone() {
			return false, err
		}
	}
	now, err := s.look(ctx)
	switch {
	case err != nil:
		return false, err
	case asked.group != nil && !now.isInTermOf(asked.position):
		return false, errNewLeader
	case now.Created != mark.Created || now.Last < mark.Last:
		// The stream was recreated or has lost its end. What it had before is unknown.
		_, err = s.scan(ctx, search, 0, now.Last, allSubjects)
		return false, err
	case answered && now.remembersSince(mark):
		return true, nil
	}
	// Where nothing has been removed, there is no need to count other subjects' messages.
	if now.storesAsSent && now.keepsAllAfter(mark.Last) {
		if _, err := s.scan(ctx, search, mark.Last, now.Last, s.subject); err != nil || search.isDone() {
			return false, err
		}
		if later, err := s.look(ctx); err != nil || later.Created == mark.Created && later.keepsAllAfter(mark.Last) {
			return err == nil, err
		}
	}
	seen, err := s.scan(ctx, search, mark.Last, now.Last, allSubjects)
	return seen+search.knownIn(mark.Last, now.Last) == now.Last-mark.Last, err
}
