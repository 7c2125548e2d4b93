package streamlog

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"
)

// errCutShort stands for the refusal that a lone server does not send when it runs out of room
// within a batch. It keeps the beginning, the orphans, which readers would take for committed.
var errCutShort = errors.New("it took only a part of a write")

// deleteOrphans deletes the messages of a subject that only this partition writes, and reports whether there were any.
func (l *Log) deleteOrphans(subject string, from, end uint64) (found bool, err error) {
	s := l.stream
	if blocks := s.kept("log."); strings.HasPrefix(subject, blocks) {
		subject = blocks + "*"
	}
	err = s.each(l.alive, subject, from, end, func(orphan streamMessage) error { found = true; return s.delete(l.alive, orphan.Seq) })
	return found, err
}

// makeRoom is for when not even an empty record fits. The orphans of a batch that can
// no longer be committed go first, and the ballast only if there are none.
func (l *Log) makeRoom(failed []piece) error {
	s, from := l.stream, l.writer.last.seq
	if len(failed) > 0 {
		info, err := s.info(l.alive)
		if err != nil {
			return err
		}
		// With the journal unchanged after that, nothing up to there is a later holder's.
		if last, err := s.last(l.alive, l.hold.Partition); err != nil || last == nil || last.seq != from {
			return err
		}
		if found, err := l.deleteOrphans(failed[0].subject, from, info.State.LastSeq+1); found || err != nil {
			return err
		}
	}
	return s.dropBallast(l.alive)
}

// untilSettled repeats a commit until it is done, fails for good, or finds no room.
func (l *Log) untilSettled(commit func(patience time.Duration) error) error {
	var refusal error
	err := l.stream.persist(l.alive, func(patience time.Duration) error {
		if refusal = commit(patience); isFull(refusal) {
			return nil
		}
		return refusal
	})
	return cmp.Or(err, refusal)
}

// unchanged is a record that says nothing new.
func (w *writer) unchanged() *journalRecord {
	return &journalRecord{summary: w.last.summary, head: w.last.head}
}

// commit writes pieces and then next, as one batch. Unless the error is final, or the
// log's fault, a failure is certain: that commit has not happened, never will, and has left nothing.
func (l *Log) commit(patience time.Duration, pieces []piece, next *journalRecord) error {
	s, w := l.stream, &l.writer
	from, reconnects := w.last.seq, s.conn.Stats().Reconnects
	err := l.attempt(patience, pieces, l.number(next))
	if err == nil || isFinal(err) {
		return err
	}
	// An empty record races the doubtful one for the same place in the journal.
	empty, refusal := l.number(w.unchanged()), err
	unsettled := s.persist(l.alive, func(patience time.Duration) error {
		if isFull(refusal) {
			err = refusal
			l.noteRefusal(refusal)
		}
		switch last, err := s.last(l.alive, l.hold.Partition); {
		case err != nil:
			return err
		case last == nil || last.seq < w.last.seq:
			if hasCode(refusal, codeWrongLast) {
				return damaged("the stream has lost message %d, which it had confirmed", w.last.seq)
			}
		case last.seq == w.last.seq:
		case last.nonce == next.nonce:
			w.advance(next, last.seq)
			return nil
		case last.nonce == empty.nonce:
			w.advance(empty, last.seq)
			return nil
		default:
			return ErrFenced
		}
		if refusal = l.attempt(patience, nil, empty); !isFull(refusal) {
			return refusal
		}
		// A lone server has dealt with the batch, once it has answered a later write on the same connection.
		if s.config.Replicas <= 1 && s.conn.Stats().Reconnects == reconnects {
			return errors.Join(refusal, l.makeRoom(pieces))
		}
		return errors.Join(refusal, l.makeRoom(nil))
	})
	if unsettled != nil || w.last == next {
		return unsettled
	}
	if len(pieces) > 0 {
		if found, undeleted := l.deleteOrphans(pieces[0].subject, from, w.last.seq); undeleted != nil {
			return undeleted
		} else if found && !isFull(err) {
			err = errCutShort
			l.noteRefusal(err)
		}
	}
	return err
}

func (l *Log) number(next *journalRecord) *journalRecord {
	w := &l.writer
	w.serial++
	next.number, next.nonce = w.last.number+1, uint64(w.token)<<32|uint64(w.serial)
	return next
}

func (l *Log) attempt(patience time.Duration, pieces []piece, next *journalRecord) error {
	s, w := l.stream, &l.writer
	content := next.encode()
	seq, err := s.publish(l.alive, patience, append(slices.Clip(pieces), piece{s.journal(l.hold.Partition), frame(0, 1, content)}), &w.last.seq)
	if err == nil {
		w.grown += int(costOf(content))
		w.advance(next, seq)
	}
	return err
}

func (w *writer) advance(next *journalRecord, seq uint64) { next.seq, w.last = seq, next }
