package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"time"
)

// worker is a contender at work.
type worker struct {
	// pid is zero for one that works inside the broker.
	pid int
	// stop returns trouble, if there was any, and its own, with the end of the worker's log.
	stop func(trouble error) error
	// exited is nil for one that has no process of its own to lose.
	exited chan struct{}
	// sent, for a router, is its own count of confirms.
	sent counter
}

func (w *worker) hasExited() bool {
	select {
	case <-w.exited:
		return true
	default:
		return false
	}
}

func startProcess(program string, arguments ...string) (*worker, error) {
	command := exec.Command(program, arguments...)
	var log bytes.Buffer
	command.Stdout, command.Stderr = &log, &log
	if err := command.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	var exit error
	go func() {
		defer close(exited)
		exit = command.Wait()
	}()
	return &worker{pid: command.Process.Pid, exited: exited, stop: func(trouble error) error {
		_ = command.Process.Signal(os.Interrupt) // fails only if it has already exited
		defer time.AfterFunc(patience, func() { _ = command.Process.Kill() }).Stop()
		<-exited
		return withLog(errors.Join(trouble, exit), log.Bytes())
	}}, nil
}

// withLog adds the end of a log to an error, if there is one.
func withLog(err error, log []byte) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\n%s", err, log[max(0, len(log)-2048):])
}

// startRole runs this program again, in one of its roles.
func startRole(role string, arguments ...string) (*worker, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return startProcess(self, append([]string{role}, arguments...)...)
}

// cpuTime is the user and system time that processes have used, or zero where there is no /proc.
func cpuTime(pids ...int) (used time.Duration) {
	const tick = 10 * time.Millisecond
	for _, pid := range pids {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		// After the name, which may hold spaces, utime and stime are the 12th and 13th fields.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 12 {
			for _, field := range fields[11:13] {
				ticks, _ := strconv.Atoi(string(field)) // it is digits
				used += time.Duration(ticks) * tick
			}
		}
	}
	return used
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
