package streamlog

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/wake"
)

// Open fences out the partition's earlier holders, and loads it. The route must have
// been declared. ctx bounds only the opening.
func Open(ctx context.Context, o Options, hold Hold) (*Log, error) { return open(ctx, o, hold, true) }

// open gives a log that can only be read, unless fences is set.
func open(ctx context.Context, o Options, hold Hold, fences bool) (*Log, error) {
	l := &Log{stream: newStream(o), spec: o.Spec, hold: hold, queues: map[string]*queue{}, state: newState(), others: map[int]*journalRecord{}}
	l.spec.MaxSize = cmp.Or(l.spec.MaxSize, DefaultMaxSize)
	l.writer = writer{work: wake.NewSignal(), token: rand.Uint32() | 1, fence: noFence}
	l.alive, l.kill = context.WithCancelCause(context.Background())
	l.workers.Go(func() {
		select {
		case <-hold.Lost:
			l.fail(ErrLost)
		case <-l.alive.Done():
		}
	})
	stop := context.AfterFunc(ctx, func() { l.fail(context.Cause(ctx)) })
	err := l.load(fences)
	if err == nil && fences {
		err = l.start(o)
	}
	if !stop() || err != nil {
		l.fail(cmp.Or(err, context.Cause(ctx)))
		l.stop()
		return nil, l.fault()
	}
	for _, name := range o.Spec.Destinations {
		l.workers.Go(l.queues[name].readAhead)
	}
	return l, nil
}

func (l *Log) load(fences bool) error {
	s, partition, end := l.stream, l.hold.Partition, uint64(noFence)
	_, err := s.attach(l.alive)
	if err == nil && fences {
		end, err = l.fence()
	}
	if err != nil {
		return err
	}
	s.patient = fences
	l.writer.fence = end
	records, err := s.journalRecords(l.alive, partition, end)
	if err != nil {
		return err
	}
	last := &journalRecord{}
	for _, last = range records {
		for _, at := range last.bodyAt {
			part, err := s.read(l.alive, s.bodies(partition), at)
			if err != nil {
				return err
			}
			last.body = append(last.body, part...)
		}
		if l.state.apply(last.body) != nil {
			return malformed(last.seq)
		}
		if last.isSnapshot {
			l.writer.snapshotSize = len(last.body)
		} else {
			l.writer.grown += int(costOf(last.body))
		}
	}
	if l.head = last.head; partition != 0 {
		zero, err := s.latest(l.alive, 0)
		if err != nil {
			return err
		}
		if l.head = zero.head; l.head.end < last.summary.seen {
			return damaged("the route's head is older than partition %d", partition)
		}
	}
	l.layout.Store(&l.head.Layout)
	for _, name := range l.spec.Destinations {
		l.queues[name] = newQueue(l, name)
	}
	l.writer.last = &journalRecord{seq: end, number: last.number, summary: last.summary, head: last.head}
	return nil
}

// fence has no condition, so that it cannot lose a race with a busy holder. A try
// that arrives after a later one only makes the partition be opened again.
func (l *Log) fence() (seq uint64, err error) {
	s := l.stream
	fence := s.cut(nil, s.journal(l.hold.Partition), (&journalRecord{}).encode())
	write := func(patience time.Duration) (err error) {
		seq, err = s.publish(l.alive, patience, fence, nil)
		return err
	}
	if err = s.untilAnswered(l.alive, write); isFull(err) && s.dropBallast(l.alive) == nil {
		err = s.untilAnswered(l.alive, write)
	}
	return seq, err
}

func (l *Log) start(o Options) (err error) {
	if has := l.stream.config.Replicas; has < o.Replicas {
		l.stream.logger.Warn("the store's stream has fewer replicas than the config asks for; raise them with `nats stream edit`",
			"stream", l.stream.name, "has", has, "wanted", o.Replicas)
	}
	if l.hold.Partition == 0 {
		l.intake.nextSeq = l.head.nextSeq
		// The last holder may have died before it deleted them, and they must go before the head moves on.
		if _, err := l.deleteOrphans(l.stream.blocks(0), l.head.end, l.writer.fence); err != nil {
			return err
		}
		if l.writer.identities, err = l.loadIdentities(); err != nil {
			return err
		}
	}
	if err := l.listen(); err != nil {
		return err
	}
	if err := l.poll(); err != nil {
		return err
	}
	// The first record puts the summary and the head in front of the fence again.
	l.writer.mustCommit = true
	l.writer.work.Raise()
	l.workers.Go(l.write)
	l.workers.Go(func() { l.every(pollEvery, l.poll) })
	l.workers.Go(func() { l.every(sweepEvery, l.sweep) })
	return nil
}
