package router

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// roundSize is how many messages share one sync of the ledger.
const roundSize = 2048

// ledger is a dispatcher's record of the sends that must not be repeated
// blindly, under exactly-once and, with a store, at-most-once. Its invariants:
//
//   - A send is in the ledger on disk before it is on the wire.
//   - It leaves the ledger in the same change that records its result.
//   - No round is sent until every doubt has had its verdict.
//
// So sending goes in rounds: prepare, record and sync, send, await every result.
// Keys here are the entries' own. A nil ledger has no doubts and takes none.
type ledger struct {
	doubts map[bridge.Key]*sentRound
	// verdicts are those that are yet to be acted on: arrived, or unsettled.
	verdicts map[bridge.Key]bridge.Verdict
	changed  bool

	// preparing says that the link is preparing a round, and prepared that it has, with mark.
	preparing, prepared bool
	mark                []byte
	current             *sentRound
}

// sentRound is what the sends of one round have in common.
type sentRound struct {
	Mark   []byte    `json:"mark,omitempty"`
	SentAt time.Time `json:"sent_at"`
	// Salt made the keys that the broker saw. A change of config may change the outlet's.
	Salt []byte `json:"salt"`
}

// preparation is a link's work before a round, and then its outcome.
type preparation struct {
	doubts   []roundInDoubt
	verdicts map[bridge.Key]bridge.Verdict
	mark     []byte
}

type roundInDoubt struct {
	*sentRound
	keys []bridge.Key
}

// run leaves every doubt unsettled if there is no settler, as under at-most-once.
func (p *preparation) run(ctx context.Context, settler bridge.Settler) error {
	for _, doubt := range p.doubts {
		verdicts := make([]bridge.Verdict, len(doubt.keys))
		if settler != nil {
			question := bridge.Doubt{Mark: doubt.Mark, SentAt: doubt.SentAt}
			for _, key := range doubt.keys {
				question.Keys = append(question.Keys, salted(key, bridge.Key(doubt.Salt)))
			}
			var err error
			if verdicts, err = settler.Settle(ctx, question); err != nil {
				return fmt.Errorf("finding out which sends arrived: %w", err)
			}
		}
		for i, key := range doubt.keys {
			p.verdicts[key] = verdicts[i]
		}
	}
	if settler != nil {
		p.mark = settler.Mark()
	}
	return nil
}

func (l *ledger) newSession() {
	if l != nil {
		l.preparing, l.prepared = false, false
	}
}

// prepare asks the session's link for a round, unless it has been asked.
func (l *ledger) prepare(s *session) {
	if l.preparing || l.prepared {
		return
	}
	l.preparing = true
	s.preparations.put(&preparation{doubts: l.rounds(), verdicts: map[bridge.Key]bridge.Verdict{}})
}

func (l *ledger) learn(outcome *preparation) {
	l.preparing, l.prepared, l.mark = false, true, outcome.mark
	for key, verdict := range outcome.verdicts {
		// A covered send stays in doubt, as of when it was first made, until a copy is accepted.
		if l.doubts[key] == nil || verdict == bridge.Covered {
			continue
		}
		delete(l.doubts, key)
		if l.changed = true; verdict != bridge.Absent {
			l.verdicts[key] = verdict
		}
	}
}

// begin records a round that is about to be sent.
func (l *ledger) begin(jobs []*job, salt bridge.Key, now time.Time) {
	l.current = &sentRound{Mark: l.mark, SentAt: now, Salt: salt[:]}
	for _, j := range jobs {
		if l.doubts[j.entry.Key] == nil {
			l.doubts[j.entry.Key] = l.current
		}
	}
	l.prepared, l.changed = false, true
}

// answered ends the doubt about this round's send, but not about an earlier one.
func (l *ledger) answered(key bridge.Key) {
	if l != nil && l.doubts[key] == l.current {
		delete(l.doubts, key)
		l.changed = true
	}
}

// supersede makes the entry with that identity and Seq count as arrived, because
// an earlier copy takes its place. It reports whether none had done so before.
func (l *ledger) supersede(identity bridge.Key, seq uint64) bool {
	if l == nil {
		return true
	}
	_, was := l.verdicts[copyKey(identity, seq)]
	l.verdicts[copyKey(identity, seq)], l.changed = bridge.Arrived, true
	return !was
}

// copyKey names one stored copy of a message.
func copyKey(identity bridge.Key, seq uint64) bridge.Key {
	return bridge.KeyOf(string(identity[:]), strconv.FormatUint(seq, 10))
}

func (l *ledger) verdict(entry *Entry) (verdict bridge.Verdict, judged bool) {
	if l == nil || len(l.verdicts) == 0 {
		return verdict, false
	}
	if verdict, judged = l.verdicts[entry.Key]; !judged {
		verdict, judged = l.verdicts[copyKey(entry.Identity, entry.Position.Seq)]
	}
	return verdict, judged
}

func (l *ledger) forget(entry *Entry) {
	if l != nil {
		delete(l.doubts, entry.Key)
		if delete(l.verdicts, entry.Key); len(l.verdicts) > 0 {
			delete(l.verdicts, copyKey(entry.Identity, entry.Position.Seq))
		}
		l.changed = true
	}
}

// overrule lets unsettled messages be sent again, on an operator's word.
func (l *ledger) overrule(chosen func(bridge.Key) bool) {
	if l != nil {
		maps.DeleteFunc(l.verdicts, func(key bridge.Key, verdict bridge.Verdict) bool { return verdict == bridge.Unsettled && chosen(key) })
		l.changed = true
	}
}

// rounds groups the doubts, the oldest first.
func (l *ledger) rounds() []roundInDoubt {
	keys := map[*sentRound][]bridge.Key{}
	for key, round := range l.doubts {
		keys[round] = append(keys[round], key)
	}
	var rounds []roundInDoubt
	for round := range keys {
		rounds = append(rounds, roundInDoubt{sentRound: round, keys: keys[round]})
	}
	slices.SortFunc(rounds, func(a, b roundInDoubt) int { return a.SentAt.Compare(b.SentAt) })
	return rounds
}
