package bridgetest

import (
	"context"
	"errors"
	"fmt"
	"time"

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

// SourceSpec is how [Drain] reads an address: with a wide window, and always as
// the same reader, so that it goes on where it stopped.
func SourceSpec(address message.Address) bridge.SourceSpec {
	return bridge.SourceSpec{
		Address: address, Reader: bridge.Reader{Route: "drain", Destinations: []string{"test"}, Owner: "test"},
		Window: window, WindowBytes: 64 << 20, MaxMessageSize: 64 << 20, AllowEmptyBody: true,
	}
}

// Drain acknowledges each message and gives it to take, until take returns
// false. It fails if ctx ends first.
func Drain(ctx context.Context, broker bridge.Broker, address message.Address, take func(*message.Message) (more bool)) (err error) {
	source, err := broker.OpenSource(ctx, SourceSpec(address))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeSource(source)) }()

	batch, tags := make([]bridge.Delivery, 0, batchSize), make([]bridge.Tag, 0, batchSize)
	for more := true; more; {
		if batch, err = source.Receive(ctx, batch[:0]); err != nil {
			return err
		}
		tags = tags[:0]
		for i := 0; more && i < len(batch); i++ {
			if batch[i].Unreadable != nil {
				return batch[i].Unreadable
			}
			tags = append(tags, batch[i].Tag)
			more = take(batch[i].Message)
		}
		if err := source.Ack(tags); err != nil {
			return err
		}
	}
	return nil
}

// Take drains the next count messages, at least one. With an error it returns those it got.
func Take(ctx context.Context, broker bridge.Broker, address message.Address, count int) ([]*message.Message, error) {
	var taken []*message.Message
	err := Drain(ctx, broker, address, func(m *message.Message) bool {
		taken = append(taken, m)
		return len(taken) < count
	})
	return taken, err
}

func closeSource(source bridge.Source) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return source.Close(ctx)
}
