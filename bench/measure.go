package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

const runTimeout = 10 * time.Minute

type measurement struct {
	perSecond float64
	// cpuMicros is the contender's own, for each message. It leaves out the broker's.
	cpuMicros float64
	peakMiB   float64
}

// measure makes one run on fresh queues, and checks its output.
func measure(ctx context.Context, broker *testbroker.Broker, contender contender, load workload) (_ measurement, err error) {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	var queues [2]*testbroker.Queue
	for i := range queues {
		if queues[i], err = broker.NewQueue(testbroker.QueueOptions{}); err != nil {
			return measurement{}, err
		}
		defer func() { err = errors.Join(err, queues[i].Delete()) }()
	}
	from, to := queues[0], queues[1]
	if err := load.fill(ctx, from); err != nil {
		return measurement{}, err
	}

	if load.outage {
		if err := to.Delete(); err != nil {
			return measurement{}, err
		}
	}

	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return measurement{}, err
	}
	defer os.RemoveAll(dir)
	command, err := contender.command(dir, from, to)
	if err != nil {
		return measurement{}, err
	}
	var log bytes.Buffer
	command.Stdout, command.Stderr = &log, &log
	if err := command.Start(); err != nil {
		return measurement{}, err
	}
	exited := make(chan error, 1)
	go func() {
		exited <- command.Wait()
		cancel()
	}()

	var took time.Duration
	if load.outage {
		err = errors.Join(awaitTaken(ctx, from), to.Declare())
	}
	if err == nil {
		took, err = awaitArrivals(ctx, to, load.messages)
	}
	peak := peakMiB(command.Process.Pid)
	if err = errors.Join(err, command.Process.Signal(os.Interrupt), <-exited); err != nil {
		return measurement{}, fmt.Errorf("%w\n%s", err, &log)
	}
	cpu := command.ProcessState.UserTime() + command.ProcessState.SystemTime()

	checking, cancelCheck := context.WithTimeout(context.WithoutCancel(ctx), runTimeout)
	defer cancelCheck()
	return measurement{
		perSecond: float64(load.messages) / took.Seconds(),
		cpuMicros: float64(cpu.Microseconds()) / float64(load.messages),
		peakMiB:   peak,
	}, load.verify(checking, to)
}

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

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMiB is the most memory that a process has had resident, or zero where
// there is no /proc. The figure from wait4 would include its parent's.
func peakMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := peakLine.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kiB, _ := strconv.Atoi(string(match[1])) // it is digits
	return float64(kiB) / 1024
}
