package router

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// renewWornLetters keeps replays from using up the deliveries of the letters that
// they pass over. Once one is worn, it sends them all to the back of the queue as
// new messages, in order, and returns how many.
func (r *replay) renewWornLetters(ctx context.Context) (int, error) {
	if !slices.ContainsFunc(r.staying, isWorn) {
		return 0, nil
	}
	place := r.pipeline.route.DeadLetter
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	reports := &session{events: newMailbox[linkEvent](newSignal()), giveUp: giveUp}
	sink, err := open(ctx, *place, func(ctx context.Context) (bridge.Sink, error) {
		return place.Broker.OpenSink(ctx, bridge.SinkSpec{Address: place.Address}, reports)
	})
	if err != nil {
		return 0, err
	}
	defer sink.Close()

	for i, letter := range r.staying {
		sending, cancel := context.WithTimeout(ctx, place.timeout())
		err := sendOne(sending, sink, reports, bridge.Envelope{Ref: uint64(i), Message: letter.Message})
		cancel()
		if err != nil {
			return i, fmt.Errorf("renewing dead letters that the broker would soon discard: %w", err)
		}
		r.attached.acks.put(letter.Tag)
	}
	return len(r.staying), nil
}

func sendOne(ctx context.Context, sink bridge.Sink, reports *session, envelope bridge.Envelope) error {
	if err := sink.Send(ctx, []bridge.Envelope{envelope}); err != nil {
		return err
	}
	select {
	case <-reports.events.arrived:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if result := reports.events.take(nil)[0].result; result.Outcome != bridge.Accepted {
		return errors.Join(errors.New(result.Outcome.String()), result.Reason)
	}
	return nil
}
