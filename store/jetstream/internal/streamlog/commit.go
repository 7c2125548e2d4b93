package streamlog

import (
	"errors"
	"slices"
	"time"
)

// deleteOrphans must come before the head moves on. A lone server that runs out of room
// keeps the beginning of a batch, and readers would take that for committed.
func (l *Log) deleteOrphans() error {
	s, w := l.stream, &l.writer
	if !w.mayHaveOrphans {
		return nil
	}
	err := s.each(l.alive, s.kept("log.*"), w.last.head.end, w.last.seq, func(orphan streamMessage) error { return s.delete(l.alive, orphan.Seq) })
	w.mayHaveOrphans = err != nil
	return err
}

// unchanged is a record that says nothing new.
func (w *writer) unchanged() *journalRecord {
	return &journalRecord{summary: w.last.summary, head: w.last.head}
}

// commit writes pieces and then next, as one batch. Unless the error is final, or the
// log's fault, a failure is certain: that commit has not happened and never will.
func (l *Log) commit(patience time.Duration, pieces []piece, next *journalRecord) error {
	err := l.attempt(patience, pieces, l.number(next))
	if err == nil || isFinal(err) {
		return err
	}
	// An empty record races the doubtful one for the same place in the journal.
	w, empty, refusal := &l.writer, l.number(l.writer.unchanged()), err
	unsettled := l.stream.persist(l.alive, func(patience time.Duration) error {
		if isFull(refusal) {
			l.noteRefusal(refusal)
		}
		switch last, err := l.stream.last(l.alive, l.hold.Partition); {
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
		if refusal = l.attempt(patience, nil, empty); isFull(refusal) {
			return errors.Join(refusal, l.stream.dropBallast(l.alive))
		}
		return refusal
	})
	if unsettled != nil || w.last == next {
		return unsettled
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
