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
	// done is nil for what has been cut off the front of an append.
	done func(error)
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
		if router.AreMended(a.entries) {
			return !in.hasMended() // which bounds them
		}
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
	if err == nil && in.isClosing {
		err = errClosed // or the end of Close could leave it in doubt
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

func (in *intake) hasMended() bool {
	return slices.ContainsFunc(in.appends, func(a *appending) bool { return router.AreMended(a.entries) })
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
	if warnAt := l.spec.MaxSize / 4 * 3; l.head.identityBytes() < warnAt && s.head.identityBytes() >= warnAt {
		l.stream.logger.Warn("identities have taken three quarters of their quota, and the route will wait when it is full; shorten dedupe_window or raise max_size",
			"identities", s.head.recorded-s.head.forgotten)
	}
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
