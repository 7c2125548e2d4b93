//go:build unix

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// smallDisk is a real file system that a test can fill. It is mounted in a
// namespace of its own, which takes no root and ends with the test.
type smallDisk struct {
	t   testing.TB
	dir string
	// stopFilling returns once the filler has stopped.
	stopFilling func()
}

// newSmallDisk returns nil on a system that allows no such mount, except in CI.
func newSmallDisk(t testing.TB) *smallDisk {
	holder := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c",
		`mount -t tmpfs -o size=256m tmpfs "$0" && cd "$0" && echo mounted && exec cat`, t.TempDir())
	input, err := holder.StdinPipe()
	must(t, err)
	output, err := holder.StdoutPipe()
	must(t, err)
	if err = holder.Start(); err == nil {
		t.Cleanup(func() { input.Close(); _ = holder.Wait() }) // a failed mount is reported below
		_, err = bufio.NewReader(output).ReadString('\n')
	}
	if err == nil {
		return &smallDisk{t: t, dir: fmt.Sprintf("/proc/%d/cwd", holder.Process.Pid)}
	}
	t.Logf("no disk will be filled, since unshare could not mount one: %v", err)
	if os.Getenv("CI") == "true" {
		t.FailNow()
	}
	return nil
}

// fill takes every free byte, and goes on taking those that are freed.
func (d *smallDisk) fill() {
	filler, err := os.Create(filepath.Join(d.dir, "filler"))
	must(d.t, err)
	ctx, cancel := context.WithCancel(d.t.Context())
	stopped := make(chan struct{})
	d.stopFilling = func() { cancel(); <-stopped }
	go func() {
		defer close(stopped)
		defer filler.Close()
		for chunk := make([]byte, 1<<20); ctx.Err() == nil; {
			if _, err := filler.Write(chunk); err != nil {
				time.Sleep(time.Second)
			}
		}
	}()
}

func (d *smallDisk) clear() {
	d.stopFilling()
	must(d.t, os.Remove(filepath.Join(d.dir, "filler")))
}
