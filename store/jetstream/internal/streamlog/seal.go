package streamlog

import (
	"time"

	"github.com/wasmrouter/wasmrouter/router"
)

// sealed is the part of a commit that moves the head.
type sealed struct {
	head   *head
	pieces []piece
	// own are partition zero's blocks. Their spans count from the first piece.
	own []ownBlock
	// answers are called once it is committed, or cannot be.
	answers    []func(error)
	appends    int
	duplicates int64

	// The rest is what it took from the intake, and how to take back its identities.
	taken          []*appending
	claims         []claiming
	age            time.Duration
	undoIdentities func()
}

type ownBlock struct {
	*block
	entries []*router.Entry
}

// seal turns the next of the intake into blocks, identities and a head.
func (l *Log) seal() error {
	w, in := &l.writer, &l.intake
	l.mu.Lock()
	waiting := min(in.bytes, commitBytes)
	if waiting > 0 {
		waiting = max(waiting, in.appends[0].entries[0].Size())
	}
	isUrgent := in.hasMended()
	l.mu.Unlock()
	hasRoom, err := l.findRoom(waiting, isUrgent)
	if err != nil {
		return err
	}

	l.mu.Lock()
	next := *l.head
	s := &sealed{head: &next}
	if hasRoom && waiting > 0 {
		in.take(s)
	}
	if count := l.newCount(); count != 0 && in.unanswered == 0 && l.leftToSend() == 0 {
		next.Partitions = count
	}
	isDue := len(s.taken)+len(in.claims) > 0 || next.Partitions != l.head.Partitions || l.isAgeDue()
	if isDue {
		next.clock += in.age
		s.claims, s.age, in.claims, in.age = in.claims, in.age, nil, 0
	}
	if hasRoom && len(in.appends) > 0 {
		w.work.Raise()
	}
	l.changed.Wake()
	l.mu.Unlock()
	if !isDue {
		return nil
	}

	next.end, w.sealed = 0, s
	s.undoIdentities = w.identities.begin()
	w.identities.forget(&next)
	var entries []*router.Entry
	for _, a := range s.taken {
		for _, entry := range a.entries {
			next.nextSeq = entry.Position.Seq + 1
			if !entry.Identity.IsZero() && !w.identities.admit(&next, claim{entry.Identity, entry.Position.Seq}, a.isMoved) {
				s.duplicates++
			} else if len(entry.To) > 0 {
				entries = append(entries, entry)
			}
		}
	}
	for _, c := range s.claims {
		owner := w.identities.settle(&next, c.claims)
		s.answers = append(s.answers, func(err error) { c.answer(owner, err) })
	}
	if content := w.identities.takeRecord(&next); content != nil {
		s.pieces = l.stream.cut(s.pieces, l.stream.identities(), content)
	}
	l.deal(s, entries)
	return nil
}

// unseal puts back what found no room, so that claims and the clock need not wait behind it.
func (l *Log) unseal() {
	s, in := l.writer.sealed, &l.intake
	if s == nil {
		return
	}
	l.writer.sealed = nil
	s.undoIdentities()
	l.mu.Lock()
	defer l.mu.Unlock()
	in.appends, in.claims, in.age = append(s.taken, in.appends...), append(s.claims, in.claims...), in.age+s.age
	for _, a := range s.taken {
		for _, entry := range a.entries {
			in.bytes += entry.Size()
		}
	}
}

// take removes what one commit holds. A large entry gets a commit of its own.
func (in *intake) take(s *sealed) {
	for size := 0; len(in.appends) > 0; {
		a, count := in.appends[0], 0
		for ; count < len(a.entries) && (size == 0 || size+a.entries[count].Size() <= commitBytes); count++ {
			size += a.entries[count].Size()
			in.bytes -= a.entries[count].Size()
		}
		if count < len(a.entries) {
			if count > 0 {
				s.taken, a.entries = append(s.taken, &appending{entries: a.entries[:count], isMoved: a.isMoved}), a.entries[count:]
			}
			return
		}
		if s.taken = append(s.taken, a); a.done != nil {
			s.answers, s.appends = append(s.answers, a.done), s.appends+1
		}
		in.appends[0], in.appends = nil, in.appends[1:]
	}
}
