package main

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// awaitArrivals returns the time from the first arrival to the last, by the
// broker's clock. Nobody consumes meanwhile, which would take a share of the CPU.
func awaitArrivals(ctx context.Context, queue *testbroker.Queue, count int) (time.Duration, error) {
	var state jetstream.StreamState
	err := poll(ctx, queue, func(stream jetstream.Stream) bool {
		state = stream.CachedInfo().State
		return state.Msgs >= uint64(count)
	})
	return state.LastTime.Sub(state.FirstTime), err
}

// awaitTaken waits until the queue's one consumer has acknowledged everything.
func awaitTaken(ctx context.Context, queue *testbroker.Queue) error {
	return poll(ctx, queue, func(stream jetstream.Stream) (taken bool) {
		for consumer := range stream.ListConsumers(ctx).Info() {
			taken = consumer.AckFloor.Stream == stream.CachedInfo().State.LastSeq
		}
		return taken
	})
}

func poll(ctx context.Context, queue *testbroker.Queue, holds func(jetstream.Stream) bool) error {
	client, err := connect(queue.URL.String())
	if err != nil {
		return err
	}
	defer client.Conn().Close()
	for ; ; time.Sleep(100 * time.Millisecond) {
		if stream, err := client.Stream(ctx, queue.Name); err != nil || holds(stream) {
			return err
		}
	}
}

func setDuplicateWindow(ctx context.Context, queue *testbroker.Queue, window time.Duration) error {
	client, err := connect(queue.URL.String())
	if err != nil {
		return err
	}
	defer client.Conn().Close()
	stream, err := client.Stream(ctx, queue.Name)
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	config.Duplicates = window
	_, err = client.UpdateStream(ctx, config)
	return err
}
