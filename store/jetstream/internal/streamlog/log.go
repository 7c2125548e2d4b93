// Package streamlog keeps a route's log in a JetStream stream, for one holder of
// each partition. Its invariants:
//
//   - A partition has a journal. Each write of a holder ends with a journal record
//     that the server takes only if the one before it is that holder's last. Open
//     adds a record regardless, so every later write of an earlier holder fails.
//   - Whatever else is written counts only once a journal record covers it.
//     Partition zero's records carry the head, which covers the blocks.
//   - Nothing is deleted before a committed record says that it is finished. So a
//     holder that has been fenced out, and still deletes, does no harm.
//   - Readers count: entries, identities and journal records are numbered without
//     gaps, so nothing goes missing unnoticed.
//   - What holders tell each other outside the stream is only ever news of a commit,
//     and they poll the stream in case it is lost.
package streamlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/internal/wake"
	"github.com/wasmrouter/wasmrouter/router"
)

// Log is one partition of a route's log.
type Log struct {
	stream *stream
	spec   router.LogSpec
	hold   Hold
	queues map[string]*queue

	// alive ends with the log's fault.
	alive         context.Context
	kill          context.CancelCauseFunc
	workers       sync.WaitGroup
	subscriptions []*nats.Subscription
	handingOn     sync.Mutex
	writer        writer
	sweeper       sweeper
	layout        atomic.Pointer[Layout]

	mu sync.Mutex
	// changed is woken by whatever may end a wait.
	changed wake.Broadcast
	head    *head
	// state is ahead of the stream by unwritten.
	state     *state
	unwritten unwritten
	// asked counts the wishes that all so far be written, and granted those that have come true.
	asked, granted uint64
	written        written
	swept          deadCount
	shortage       shortage
	// The rest is for partition zero.
	intake intake
	// others has the latest that is known of each other partition.
	others map[int]*journalRecord
}

var _ router.StoredLog = (*Log)(nil)

// fail breaks the log for good. What looks like damage or a takeover may have another cause.
func (l *Log) fail(err error) {
	if errors.Is(err, ErrDamaged) || errors.Is(err, ErrFenced) {
		err = cmp.Or(l.diagnose(), err)
	}
	l.kill(l.stream.explain(err))
}

func (l *Log) diagnose() error {
	s := l.stream
	ctx, cancel := context.WithTimeout(l.alive, s.timeout)
	defer cancel()
	if info, err := s.info(ctx); errors.Is(err, ErrGone) || err == nil && info.Config.FirstSeq != s.config.FirstSeq {
		return ErrGone
	}
	if last, _ := s.last(ctx, l.hold.Partition); last != nil && l.writer.isAnothers(last) {
		return ErrFenced
	}
	return nil
}

func (l *Log) fault() error {
	if l.alive.Err() == nil {
		return nil
	}
	return context.Cause(l.alive)
}

// await waits, with mu held before and after, until a condition holds or the log breaks.
func (l *Log) await(ctx context.Context, holds func() bool) error {
	for !holds() {
		changed := l.changed.Next()
		l.mu.Unlock()
		select {
		case <-changed:
		case <-l.alive.Done():
		case <-ctx.Done():
		}
		l.mu.Lock()
		if err := cmp.Or(l.fault(), ctx.Err()); err != nil && !holds() {
			return err
		}
	}
	return nil
}

// flush waits, with mu held, until all that was decided is in the stream.
func (l *Log) flush() error {
	l.asked++
	wish := l.asked
	l.writer.work.Raise()
	return l.await(l.alive, func() bool { return l.granted >= wish })
}

// Layout is the newest that the log has seen. It takes no lock.
func (l *Log) Layout() Layout { return *l.layout.Load() }

// Queue is the view of a destination that the spec names.
func (l *Log) Queue(destination string) router.Queue { return l.queues[destination] }

// Note returns what SetNote last set under that name in this partition, or nil.
func (l *Log) Note(name string) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.Clone(l.state.notes[name]), l.fault()
}

// SetNote keeps a few bytes in this partition. Nil removes them.
func (l *Log) SetNote(name string, content []byte) error {
	var o operations
	o.note(name, content)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.awaitWriter(); err != nil {
		return err
	}
	return l.decide(o, nil)
}

// Close gives what is unwritten [Options.Timeout] to reach the stream. It returns the
// log's fault if it has one, and calls every pending done in any case.
func (l *Log) Close() error {
	timeout := l.stream.timeout
	deadline := time.AfterFunc(timeout, func() { l.fail(fmt.Errorf("its last changes were not written within %v", timeout)) })
	defer deadline.Stop()
	l.mu.Lock()
	l.intake.isClosing = true
	err := cmp.Or(l.fault(), l.await(l.alive, func() bool { return l.intake.unanswered == 0 }), l.flush())
	l.mu.Unlock()
	if err == nil {
		_ = l.sweep() // or else the next holder does
	}
	l.stop()
	if errors.Is(err, errClosed) {
		return nil
	}
	return err
}

func (l *Log) stop() {
	l.fail(errClosed)
	for _, subscription := range l.subscriptions {
		_ = subscription.Unsubscribe() // fails only if it has ended already
	}
	l.workers.Wait()
}
