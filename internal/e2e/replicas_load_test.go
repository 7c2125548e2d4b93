//go:build unix

package e2e

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
)

// endless is more traffic than any test has the time to send.
var endless = traffic{count: 5_000_000, units: 30}

// load sends endless traffic until it is stopped, through faults of the broker.
type load struct {
	audits []*audit
	sent   atomic.Int64
	// stop returns how many were sent.
	stop func() int
}

const (
	// A round is one message of each unit.
	roundPause = 50 * time.Millisecond
	// mostRoundsAhead keeps a backlog from growing without end on a slow machine.
	mostRoundsAhead = 8
)

// startLoad sends round after round, for the audits to find.
func startLoad(t testing.TB, broker bridge.Broker, queue *testbroker.Queue, audits ...*audit) *load {
	l := &load{audits: audits}
	var stopping atomic.Bool
	var sender sync.WaitGroup
	sender.Go(func() {
		// A round that has begun is seen through, or there would be no telling what was sent.
		for t.Context().Err() == nil && l.sendRounds(t.Context(), broker, queue, &stopping) != nil {
			time.Sleep(roundPause)
		}
	})
	l.stop = func() int { stopping.Store(true); sender.Wait(); return l.count() }
	t.Cleanup(func() { l.stop() })
	return l
}

func (l *load) isFarAhead() bool {
	return slices.ContainsFunc(l.audits, func(a *audit) bool { return l.count()-a.count() >= mostRoundsAhead*endless.units })
}

func (l *load) count() int { return int(l.sent.Load()) }

func (l *load) sendRounds(ctx context.Context, broker bridge.Broker, queue *testbroker.Queue, stopping *atomic.Bool) error {
	recorder := transfer.NewRecorder(endless.units)
	sink, err := broker.OpenSink(ctx, bridge.SinkSpec{Address: queue.Address()}, recorder)
	if err != nil {
		return err
	}
	defer sink.Close()
	for {
		round := make([]bridge.Envelope, endless.units)
		for i := range round {
			// By its key, a stream drops the copy of a round that is sent again.
			n := l.count() + i
			round[i] = bridge.Envelope{Message: endless.nth(n), Key: bridge.KeyOf(queue.Name).At(uint64(n))}
		}
		if err := sendAll(ctx, sink, recorder, round); err != nil {
			return err
		}
		l.sent.Add(int64(len(round)))
		for waits := true; waits; waits = l.isFarAhead() {
			if stopping.Load() {
				return nil
			}
			time.Sleep(roundPause)
		}
	}
}

func sendAll(ctx context.Context, sink bridge.Sink, recorder *transfer.Recorder, round []bridge.Envelope) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err := sink.Send(ctx, round)
	for left := len(round); left > 0 && err == nil; left-- {
		var result bridge.Result
		if result, err = recorder.Next(ctx); err == nil && result.Outcome != bridge.Accepted {
			err = errors.New(result.Outcome.String())
		}
	}
	return err
}

// awaitFlow waits until all that has been sent has arrived, and a round that is yet to be.
func (l *load) awaitFlow() {
	target := l.count() + 2*endless.units
	for _, a := range l.audits {
		a.t.Helper()
		a.await(target)
	}
}

// end stops the load, and then the audits as [audit.end] does. It returns how many were sent.
func (l *load) end() int {
	sent := l.stop()
	for _, a := range l.audits {
		a.t.Helper()
		a.mu.Lock()
		a.traffic.count = sent
		a.mu.Unlock()
		a.end()
	}
	return sent
}

func (r *routerProcess) freeze() { must(r.t, r.command.Process.Signal(syscall.SIGSTOP)) }
func (r *routerProcess) thaw()   { must(r.t, r.command.Process.Signal(syscall.SIGCONT)) }
