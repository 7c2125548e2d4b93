package streamlog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/router"
)

// maxPieces is how many messages one entry may take, out of the 1,000 of a batch.
const maxPieces = 900

// intake is what waits for partition zero's next commit.
type intake struct {
	nextSeq uint64
	appends []*appending
	bytes   int
	// unanswered counts the appends whose done has not been called.
	unanswered int
	// waiting counts the appends that have yet to be let in.
	waiting int
	claims  []claiming
	// age is yet to be added to the clock.
	age                   time.Duration
	isClosing             bool
	duplicates, discarded int64
}

type appending struct {
	entries []*router.Entry
	done    func(error)
	// isMoved marks entries that have passed the check for duplicates elsewhere.
	isMoved bool
}

// Append deals the entries out to the partitions. Whatever their reliability, done is
// called once the stream has confirmed them, and they cannot be read before.
func (l *Log) Append(ctx context.Context, entries []*router.Entry, done func(error)) error {
	if l.hold.Partition == 0 {
		return l.append(ctx, &appending{entries: slices.Clone(entries), done: done})
	}
	if err := l.handOn(ctx, entries); err != nil {
		return l.stream.explain(err)
	}
	done(nil)
	return nil
}

func (l *Log) append(ctx context.Context, a *appending) error {
	if err := l.checkAppend(a.entries); err != nil {
		return l.stream.explain(err)
	}
	l.mu.Lock()
	in := &l.intake
	in.waiting++
	err := l.await(ctx, func() bool {
		if l.lackOfRoom() != "" {
			offered := len(a.entries)
			a.entries = slices.DeleteFunc(a.entries, func(entry *router.Entry) bool { return entry.Reliability == router.BestEffort })
			in.discarded += int64(offered - len(a.entries))
			return len(a.entries) == 0
		}
		return in.bytes < 2*commitBytes && l.newCount() == 0
	})
	if in.waiting--; err == nil {
		err = l.fault()
	}
	isEmpty := len(a.entries) == 0
	if err == nil && !isEmpty {
		for _, entry := range a.entries {
			entry.Position = router.Position{Seq: in.nextSeq}
			in.nextSeq++
			in.bytes += entry.Size()
		}
		in.appends = append(in.appends, a)
		in.unanswered++
		l.writer.work.Raise()
	}
	l.mu.Unlock()
	if err == nil && isEmpty {
		a.done(nil)
	}
	return err
}

func (l *Log) checkAppend(entries []*router.Entry) error {
	for _, entry := range entries {
		for _, name := range entry.To {
			if l.queues[name] == nil {
				return fmt.Errorf("the log has no destination %q", name)
			}
		}
		if limit := maxPieces * l.stream.piece; entry.Size() > limit {
			return fmt.Errorf("a message takes %d bytes, and the store can keep none larger than %d", entry.Size(), limit)
		}
	}
	return nil
}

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
	l.mu.Unlock()
	hasRoom, err := l.findRoom(waiting)
	if err != nil {
		return err
	}

	l.mu.Lock()
	next := *l.head
	s := &sealed{head: &next}
	var appends []appending
	if hasRoom && waiting > 0 {
		appends = in.take(s)
	}
	if count := l.newCount(); count != 0 && in.unanswered == 0 && l.leftToSend() == 0 {
		next.Partitions = count
	}
	claims := in.claims
	isDue := len(appends)+len(claims) > 0 || next.Partitions != l.head.Partitions || l.isAgeDue()
	if isDue {
		next.clock += in.age
		in.claims, in.age = nil, 0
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
	w.identities.forget(&next)
	var entries []*router.Entry
	for _, a := range appends {
		for _, entry := range a.entries {
			next.nextSeq = entry.Position.Seq + 1
			if !entry.Identity.IsZero() && !w.identities.admit(&next, claim{entry.Identity, entry.Position.Seq}, a.isMoved) {
				s.duplicates++
			} else if len(entry.To) > 0 {
				entries = append(entries, entry)
			}
		}
	}
	for _, c := range claims {
		owner := w.identities.settle(&next, c.claims)
		s.answers = append(s.answers, func(err error) { c.answer(owner, err) })
	}
	if content := w.identities.takeRecord(&next); content != nil {
		s.pieces = l.stream.cut(s.pieces, l.stream.identities(), content)
	}
	l.deal(s, entries)
	return nil
}

// take removes what one commit holds. A large entry gets a commit of its own.
func (in *intake) take(s *sealed) (taken []appending) {
	for size := 0; len(in.appends) > 0; {
		a, count := in.appends[0], 0
		for ; count < len(a.entries) && (size == 0 || size+a.entries[count].Size() <= commitBytes); count++ {
			size += a.entries[count].Size()
			in.bytes -= a.entries[count].Size()
		}
		taken = append(taken, appending{entries: a.entries[:count], isMoved: a.isMoved})
		if a.entries = a.entries[count:]; len(a.entries) > 0 {
			break
		}
		s.answers, s.appends = append(s.answers, a.done), s.appends+1
		in.appends[0], in.appends = nil, in.appends[1:]
	}
	return taken
}

// deal adds the entries' blocks, and counts them in the head.
func (l *Log) deal(s *sealed, entries []*router.Entry) {
	h := s.head
	dealt := make([][]*router.Entry, h.Partitions)
	for _, entry := range entries {
		partition := partitionOf(entry, h.Partitions, l.spec.Unordered)
		dealt[partition] = append(dealt[partition], entry)
	}
	var numbers map[string]uint32
	h.names, numbers = h.names.with(entries)
	h.tallies = extended(h.tallies, h.Partitions)
	for partition, entries := range dealt {
		t := &h.tallies[partition]
		if len(entries) > 0 {
			t.entries = extended(t.entries, len(h.names))
		}
		for len(entries) > 0 {
			count := blockLength(entries)
			b := t.newBlock(entries[:count], numbers)
			content, before := b.encode(entries[:count], numbers), len(s.pieces)
			s.pieces = l.stream.cut(s.pieces, l.stream.blocks(partition), content)
			b.at, b.cost = span{uint64(before), uint64(len(s.pieces) - before)}, costOf(content)
			if t.bytes += b.cost; partition == 0 {
				s.own = append(s.own, ownBlock{b, entries[:count]})
			}
			entries = entries[count:]
		}
	}
}

// extended is a copy with at least that length.
func extended[Item any](items []Item, length int) []Item {
	longer := make([]Item, max(length, len(items)))
	copy(longer, items)
	return longer
}

func (t *tally) newBlock(entries []*router.Entry, numbers map[string]uint32) *block {
	b := &block{seqs: make([]uint64, len(entries))}
	for i, entry := range entries {
		b.seqs[i] = entry.Position.Seq
		for _, name := range entry.To {
			destination := numbers[name]
			index := slices.IndexFunc(b.shares, func(s share) bool { return s.destination == destination })
			if index < 0 {
				index, b.shares = len(b.shares), append(b.shares, share{destination: destination, first: t.entries[destination]})
			}
			b.shares[index].mask |= 1 << i
			t.entries[destination] = b.shares[index].ordinals().end()
		}
	}
	return b
}

// deliver acts on a commit. The holder's own queues get their entries as they were appended.
func (l *Log) deliver(s *sealed) {
	l.mu.Lock()
	l.hearHead(s.head)
	for _, own := range s.own {
		own.at.first += s.head.end - uint64(len(s.pieces))
		for _, share := range own.shares {
			if q := l.queues[s.head.names[share.destination]]; q.wants(share) && q.hasRoom() {
				q.accept(own.block, share, own.entries)
			}
		}
	}
	l.written.identitiesFrom = l.writer.identities.from(s.head)
	l.intake.duplicates += s.duplicates
	l.wakeQueues()
	l.mu.Unlock()
	l.answer(s, nil)
}

func (l *Log) answer(s *sealed, err error) {
	for _, answer := range s.answers {
		answer(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.intake.unanswered -= s.appends
	l.changed.Wake()
}

// failIntake answers all who wait, once the log is broken.
func (l *Log) failIntake() {
	s, in := l.writer.sealed, &l.intake
	if s == nil {
		s = &sealed{}
	}
	l.mu.Lock()
	for len(in.appends) > 0 {
		in.take(s)
	}
	for _, c := range in.claims {
		s.answers = append(s.answers, func(err error) { c.answer(0, err) })
	}
	l.mu.Unlock()
	l.answer(s, l.fault())
}
