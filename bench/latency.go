package main

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
)

// measureLatency feeds the source at a steady rate. A message's latency is from when the source
// stream stored it to when the destination did, both by the one broker's clock. So nothing
// watches meanwhile, and the time of a producer or a consumer does not dilute the ratio.
func measureLatency(ctx context.Context, watch watcher, from, to *stream, load workload) (m measurement, err error) {
	// The first message shows that the contender has started.
	send := func(n int) error { return from.client.Conn().PublishMsg(natsMessage(from.at.name, load.nth(n))) }
	if err := send(0); err != nil {
		return m, err
	}
	first, _, err := watch.await(ctx, 1)
	began := time.Now()
	for n := 1; n < load.messages && err == nil && ctx.Err() == nil; n++ {
		time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / pacedRate)))
		err = send(n)
	}
	if err != nil {
		return m, err
	}
	_, last, err := watch.await(ctx, load.messages)
	if err != nil {
		return m, err
	}

	left, err := storedTimes(ctx, from, load)
	if err != nil {
		return m, err
	}
	came, err := storedTimes(ctx, to, load)
	if err != nil {
		return m, err
	}
	var micros []float64
	for n := load.messages / 10; n < load.messages; n++ { // the first tenth warms up
		micros = append(micros, float64(came[n].Sub(left[n]))/float64(time.Microsecond))
	}
	slices.Sort(micros)
	m = measureBetween(first, last, load)
	m.p50Micros, m.p99Micros = median(micros), micros[len(micros)*99/100]
	return m, nil
}

// storedTimes is when the stream stored each message, by the message's number.
func storedTimes(ctx context.Context, s *stream, load workload) ([]time.Time, error) {
	times, c := make([]time.Time, load.messages), newChecker(load, false)
	return times, s.scan(ctx, load.messages, func(stored *nats.Msg) error {
		n, err := c.identify(fromNATS(stored))
		if err != nil {
			return err
		}
		metadata, err := stored.Metadata()
		if err == nil {
			times[n] = metadata.Timestamp
		}
		return err
	})
}
