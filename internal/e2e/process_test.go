package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/admin"
	"github.com/wasmrouter/wasmrouter/internal/cli"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
)

// patience bounds every wait. It is long because only a failure uses it up.
var patience = flag.Duration("patience", 3*time.Minute, "how long a test waits for anything")

// routerVariable makes the test binary be the router, so that the race detector watches it too.
const routerVariable = "E2E_BE_ROUTER"

func TestMain(m *testing.M) {
	if os.Getenv(routerVariable) != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // ends when the tests do, however that happens
			os.Exit(1)
		}()
		os.Exit(cli.Main())
	}
	os.Exit(m.Run())
}

// routerProcess is `router run`, which a test can stop and start again.
type routerProcess struct {
	t      testing.TB
	config string
	log    lockedBuffer

	command *exec.Cmd
	exited  chan error
	// logStart is where the log of this run begins.
	logStart int
}

// newRouter writes the config into a folder of its own.
func newRouter(t testing.TB, config string) *routerProcess {
	t.Helper()
	r := &routerProcess{t: t, config: filepath.Join(t.TempDir(), "router.hcl")}
	r.configure(config)
	t.Cleanup(func() {
		r.kill()
		log := r.log.String()
		if strings.Contains(log, testbroker.Password) || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
			t.Error("the router's log has a password, a data race or a panic")
		}
		if t.Failed() {
			t.Logf("the router's log:\n%s", log)
		}
	})
	return r
}

func startRouter(t testing.TB, config string) *routerProcess {
	t.Helper()
	r := newRouter(t, config)
	r.start()
	return r
}

func (r *routerProcess) configure(config string) {
	r.t.Helper()
	must(r.t, os.WriteFile(r.config, []byte(config+"\nadmin { listen = \"127.0.0.1:0\" }\n"), 0o600))
}

var adminLine = regexp.MustCompile(`serving the admin API" url=(\S+)`)

// try runs a command against the running router, and returns all that it prints.
func (r *routerProcess) try(args ...string) (string, error) {
	r.t.Helper()
	return runCommand(r.t, append(args, "--admin", r.adminURL())...)
}

func (r *routerProcess) adminURL() string {
	r.t.Helper()
	var address []string
	eventually(r.t, "the admin API is up", func() bool {
		address = adminLine.FindStringSubmatch(r.log.String()[r.logStart:])
		return address != nil
	})
	return address[1]
}

func runCommand(t testing.TB, args ...string) (string, error) {
	t.Helper()
	output, err := routerCommand(t, args...).CombinedOutput()
	return string(output), err
}

// operate is try for a command that must work.
func (r *routerProcess) operate(args ...string) string {
	r.t.Helper()
	output, err := r.try(args...)
	if err != nil {
		r.t.Fatalf("router %q: %v\n%s", args, err, output)
	}
	return output
}

// awaitStatus waits until the first route is in some state.
func (r *routerProcess) awaitStatus(what string, holds func(router.RouteStatus) bool) {
	r.t.Helper()
	r.awaitRoutes(what, func(routes []router.RouteStatus) bool { return holds(routes[0]) })
}

func (r *routerProcess) awaitRoutes(what string, holds func([]router.RouteStatus) bool) {
	r.t.Helper()
	eventually(r.t, what, func() bool {
		var status admin.Status
		must(r.t, json.Unmarshal([]byte(r.operate("status", "--json")), &status))
		return holds(status.Routes)
	})
}

// routes asks for the status without the cost of a process, once the router has any routes.
func (r *routerProcess) routes() []router.RouteStatus {
	r.t.Helper()
	r.awaitLog("msg=running")
	client, err := admin.NewClient(r.adminURL(), "")
	must(r.t, err)
	status, err := admin.Call[admin.Status](r.t.Context(), client, http.MethodGet, "status", nil)
	must(r.t, err)
	return status.Routes
}

func expectText(t testing.TB, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func routerCommand(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	command := exec.Command(self, args...)
	command.Env = append(os.Environ(), routerVariable+"=1", "GORACE=atexit_sleep_ms=0")
	_, err = command.StdinPipe()
	must(t, err)
	return command
}

func (r *routerProcess) start() {
	r.t.Helper()
	command, exited := routerCommand(r.t, "run", r.config), make(chan error, 1)
	command.Stdout, command.Stderr = &r.log, &r.log
	r.logStart = len(r.log.String())
	must(r.t, command.Start())
	r.command, r.exited = command, exited
	go func() { exited <- command.Wait() }()
}

// kill is kill -9.
func (r *routerProcess) kill() {
	if r.command != nil {
		_ = r.command.Process.Kill() // it may have exited
		if err := <-r.exited; err == nil {
			r.t.Log("the router had exited by itself")
		}
		r.command = nil
	}
}

// stop sends SIGTERM and expects a clean exit.
func (r *routerProcess) stop() {
	r.t.Helper()
	must(r.t, r.command.Process.Signal(syscall.SIGTERM))
	select {
	case err := <-r.exited:
		r.command = nil
		must(r.t, err)
	case <-time.After(*patience):
		r.t.Fatal("the router did not stop")
	}
}

func (r *routerProcess) awaitLog(text string) {
	r.t.Helper()
	eventually(r.t, fmt.Sprintf("the log says %q", text), func() bool { return strings.Contains(r.log.String()[r.logStart:], text) })
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(*patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
