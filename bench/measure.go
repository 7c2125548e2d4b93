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

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

const runTimeout = 20 * time.Minute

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
	var total measurement
	if load.outage {
		// A new process drains it, so that a small backlog comes from disk as a large one does.
		if err := total.run(ctx, contender, dir, from, to, func(ctx context.Context) error { return awaitTaken(ctx, from) }); err != nil {
			return total, err
		}
		if err := to.Declare(); err != nil {
			return total, err
		}
	}
	if load.duplicateWindow > 0 {
		if err := setDuplicateWindow(ctx, to, load.duplicateWindow); err != nil {
			return total, err
		}
	}
	err = total.run(ctx, contender, dir, from, to, func(ctx context.Context) error {
		took, err := awaitArrivals(ctx, to, load.messages)
		total.perSecond = float64(load.messages) / took.Seconds()
		return err
	})
	if err != nil {
		return total, err
	}
	total.cpuMicros /= float64(load.messages)
	return total, load.verify(ctx, to)
}

// run has the contender work until await returns, and adds its CPU time and memory to m.
func (m *measurement) run(ctx context.Context, contender contender, dir string, from, to *testbroker.Queue, await func(context.Context) error) error {
	command, err := contender.command(dir, from, to)
	if err != nil {
		return err
	}
	var log bytes.Buffer
	command.Stdout, command.Stderr = &log, &log
	if err := command.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	exited := make(chan error, 1)
	go func() {
		exited <- command.Wait()
		cancel()
	}()

	err = await(ctx)
	m.peakMiB = max(m.peakMiB, peakMiB(command.Process.Pid))
	if err = errors.Join(err, command.Process.Signal(os.Interrupt), <-exited); err != nil {
		return fmt.Errorf("%w\n%s", err, &log)
	}
	m.cpuMicros += float64((command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Microseconds())
	return nil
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
