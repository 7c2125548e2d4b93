package cli_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// runningRouter has the route "r", and a log that nobody reads once it has started.
type runningRouter struct {
	*testing.T
	process *exec.Cmd
	admin   string
}

// settings are lines to add to a config, by where they go.
type settings struct{ top, route, from, to string }

// writeConfig has the route "r", from a queue to a new one. It returns the file's path.
func writeConfig(t *testing.T, from *testbroker.Queue, more settings) string {
	to, path := testbroker.NATS.Shared(t).Queue(t), filepath.Join(t.TempDir(), "router.hcl")
	broker := func(name string, queue *testbroker.Queue) string {
		return fmt.Sprintf("broker %q {\nurl = %q\nusername = %q\npassword = %q\n}\n", name, queue.URL, testbroker.Username, testbroker.Password)
	}
	text := broker("from", from) + broker("to", to) + fmt.Sprintf(`admin { listen = "127.0.0.1:0" }
route "r" {
  from "from" {
    queue = %q
    %s
  }
  to "to" {
    queue = %q
    %s
  }
  %s
}
%s`, from.Name, more.from, to.Name, more.to, more.route, more.top)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func startRouter(t *testing.T, from *testbroker.Queue, inRoute string, flags ...string) *runningRouter {
	path := writeConfig(t, from, settings{route: inRoute})
	r := &runningRouter{T: t, process: exec.CommandContext(t.Context(), "router", append([]string{"run", path}, flags...)...)}
	log, err := r.process.StderrPipe()
	if err != nil || r.process.Start() != nil {
		t.Fatal("cannot start the router")
	}
	t.Cleanup(func() { _ = r.process.Wait() })
	defer log.Close()
	var said strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(log, &said)); lines.Scan(); {
		if _, address, found := strings.Cut(lines.Text(), `admin API" url=`); found {
			r.admin = address
			return r
		}
	}
	t.Fatalf("the router did not start:\n%s", &said)
	return nil
}

func (r *runningRouter) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(r.Context(), "router", append(args, "--admin", r.admin)...)
	command.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return command
}

// await repeats a command until it prints the text.
func (r *runningRouter) await(text string, args ...string) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if output := expectExit(r.T, r.command(args...), "", 0); strings.Contains(output, text) {
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("want %q in:\n%s", text, output)
		}
	}
}

func TestRunOutlivesTheReaderOfItsLog(t *testing.T) {
	running := startRouter(t, testbroker.NATS.Shared(t).Queue(t), "")
	running.await("from: connected", "status")
	expectExit(t, running.command("pause", ""), "", 1, "route is empty")
	if err := running.process.Process.Signal(syscall.SIGTERM); err != nil {
		t.Skip("there is no SIGTERM here")
	}
	if err := running.process.Wait(); err != nil {
		t.Errorf("it did not drain: %v", err)
	}
}

// STOMP does not tell its depth, so there a paused source is as quiet as an empty one.
func TestUntilEmptyWaitsForAPausedRoute(t *testing.T) {
	t.Parallel()
	from := testbroker.ActiveMQ.Shared(t).Queue(t)
	running := startRouter(t, from, "", "--until-empty")
	running.await("from: connected", "status")
	running.await("paused", "pause")
	for quietUntil := time.Now().Add(4 * time.Second); time.Now().Before(quietUntil); time.Sleep(time.Second) {
		running.await("paused", "status")
	}
	running.await("route r", "resume")
	if err := running.process.Wait(); err != nil {
		t.Error(err)
	}
}

func TestUntilEmptyFailsIfBestEffortHasDiscarded(t *testing.T) {
	t.Parallel()
	const sent = 20
	from := testbroker.NATS.Shared(t).Queue(t)
	expectExit(t, onQueue(t, "send", from), strings.Repeat(fmt.Sprintf(`{"body":%q}`+"\n", strings.Repeat("x", 32<<10)), sent), 0)
	// The quota holds two messages, and the source gives them far faster than they may leave.
	path := writeConfig(t, from, settings{
		top: `store { dir = "store" }`, route: "reliability = \"best_effort\"\nmax_size = \"64KiB\"", from: "window = 1", to: "rate = 1",
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	expectExit(t, exec.CommandContext(ctx, "router", "run", path, "--until-empty"), "", 1, "route r: best_effort discarded")
}
