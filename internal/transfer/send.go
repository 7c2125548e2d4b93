// Package transfer fills and drains one queue, for commands and tests that
// produce and consume. Unlike a route it gives up at the first trouble.
package transfer

import (
	"context"
	"errors"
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

// Fill sends nth(0) to nth(count-1) in order, pipelined. It fails unless the
// broker accepts every one.
func Fill(ctx context.Context, broker bridge.Broker, address message.Address, count int, nth func(int) *message.Message) error {
	recorder := NewRecorder(window)
	sink, err := broker.OpenSink(ctx, bridge.SinkSpec{Address: address}, recorder)
	if err != nil {
		return err
	}
	defer sink.Close()

	batch := make([]bridge.Envelope, 0, batchLimit(sink))
	for sent, accepted := 0, 0; accepted < count; {
		if sent < count && sent-accepted+cap(batch) <= window {
			for batch = batch[:0]; sent < count && len(batch) < cap(batch); sent++ {
				batch = append(batch, bridge.Envelope{Ref: uint64(sent), Message: nth(sent)})
			}
			if err := sink.Send(ctx, batch); err != nil {
				return err
			}
			continue
		}
		result, err := recorder.Next(ctx)
		if err != nil {
			return fmt.Errorf("after %d of %d were accepted: %w", accepted, count, err)
		}
		if result.Outcome != bridge.Accepted {
			return errors.Join(fmt.Errorf("message %d: %v", result.Ref, result.Outcome), result.Reason)
		}
		accepted++
	}
	return nil
}

func batchLimit(sink bridge.Sink) int {
	if ordered := sink.Traits().OrderedBatch; ordered > 0 {
		return min(ordered, batchSize)
	}
	return batchSize
}
