package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A run is timed from its first arrival to its last, so that starting, connecting and
// compiling count for nothing, in rate or in CPU. What had arrived by the first look is
// left out of the count too. Nobody consumes meanwhile, which would take a share of the
// cores: the watcher only asks for a count, often near the two ends and seldom between.
const (
	shortestPause = 2 * time.Millisecond
	longestPause  = 200 * time.Millisecond
	// patience is how long anything may make no progress.
	patience = 30 * time.Second
)

// counter says how many messages have arrived, and when the last of them did.
type counter func(context.Context) (count int, at time.Time, err error)

type sample struct {
	count             int
	at                time.Time
	ownCPU, brokerCPU time.Duration
}

type watcher struct {
	count   counter
	worker  *worker
	brokers []int
	// limit, if set, ends the watch that long after the first arrival.
	limit time.Duration
}

func (w watcher) sample(ctx context.Context) (s sample, err error) {
	if w.worker.hasExited() {
		return s, errors.New("it exited early")
	}
	s.count, s.at, err = w.count(ctx)
	s.ownCPU, s.brokerCPU = cpuTime(w.worker.pid), cpuTime(w.brokers...)
	return s, err
}

// await returns the first sample with any arrival, and the first with them all.
func (w watcher) await(ctx context.Context, all int) (first, last sample, err error) {
	for progressed := time.Now(); ; time.Sleep(pause(first, last, all)) {
		now, err := w.sample(ctx)
		switch {
		case err != nil:
			return first, last, err
		case now.count > last.count:
			last, progressed = now, time.Now()
		case time.Since(progressed) > patience:
			return first, last, fmt.Errorf("only %d of %d messages arrived: the rest are stuck or %w", last.count, all, errLost)
		}
		if first.count == 0 {
			first = last
		}
		if last.count >= all || w.limit > 0 && last.at.Sub(first.at) >= w.limit {
			return first, last, nil
		}
	}
}

// pause is a third of the time that seems to be left.
func pause(first, last sample, all int) time.Duration {
	if last.count == first.count {
		return shortestPause
	}
	left := float64(last.at.Sub(first.at)) * float64(all-last.count) / float64(last.count-first.count)
	return min(max(time.Duration(left/3), shortestPause), longestPause)
}

// measurement has one run's figures. One that could not be had is zero.
type measurement struct {
	perSecond, ownMicros, brokerMicros, peakMiB, p50Micros, p99Micros float64
}

// measureBetween counts messages at the source, including those that are rightly dropped.
func measureBetween(first, last sample, load workload) measurement {
	messages := float64(last.count-first.count) * float64(load.messages) / float64(load.arrivals())
	if messages == 0 || !last.at.After(first.at) {
		return measurement{}
	}
	return measurement{
		perSecond:    messages / last.at.Sub(first.at).Seconds(),
		ownMicros:    float64((last.ownCPU - first.ownCPU).Microseconds()) / messages,
		brokerMicros: float64((last.brokerCPU - first.brokerCPU).Microseconds()) / messages,
	}
}
