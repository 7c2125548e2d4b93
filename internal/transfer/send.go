// Package transfer fills and drains one queue, for commands and tests that
// produce and consume. Unlike a route it gives up at the first trouble.
package transfer

import (
	"cmp"
	"context"
	"fmt"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

const (
	window    = 2048
	batchSize = 256
)

// Recorder is a [bridge.Reporter] that passes on what it hears through channels.
type Recorder struct {
	Results chan bridge.Result
	// Failure holds the first reason why the sink broke.
	Failure chan error
}

// NewRecorder has room for that many unread results.
func NewRecorder(capacity int) *Recorder {
	return &Recorder{Results: make(chan bridge.Result, capacity), Failure: make(chan error, 1)}
}

func (r *Recorder) Report(result bridge.Result) { r.Results <- result }

func (r *Recorder) Broken(err error) {
	select {
	case r.Failure <- err:
	default:
	}
}

// Next waits for a result. It fails once the sink is broken and has no more.
func (r *Recorder) Next(ctx context.Context) (bridge.Result, error) {
	select {
	case result := <-r.Results:
		return result, nil
	case err := <-r.Failure:
		r.Broken(err)
		if len(r.Results) > 0 {
			return <-r.Results, nil
		}
		return bridge.Result{}, err
	case <-ctx.Done():
		return bridge.Result{}, ctx.Err()
	}
}

// Fill sends nth(0) to nth(count-1) as they are, in order, pipelined. It fails
// unless the broker accepts every one.
func Fill(ctx context.Context, broker bridge.Broker, address message.Address, count int, nth func(int) *message.Message) error {
	producer, err := bridge.OpenProducer(ctx, broker, address)
	if err != nil {
		return err
	}
	producer = producer.WithoutID().WithoutTimestamp()
	accepted := 0
	done := func(err error) {
		if err == nil {
			accepted++
		}
	}
	for n := 0; n < count && err == nil; n++ {
		err = producer.SendAsync(ctx, nth(n), done)
	}
	if err = cmp.Or(producer.Close(ctx), err); err != nil {
		return fmt.Errorf("%d of %d were accepted: %w", accepted, count, err)
	}
	return nil
}
