package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
)

// reload changes the config, sends SIGHUP and waits until the router has acted on it.
func (r *routerProcess) reload(config string) {
	r.t.Helper()
	r.configure(config)
	before := len(r.log.String())
	must(r.t, r.command.Process.Signal(syscall.SIGHUP))
	eventually(r.t, "it has reloaded", func() bool {
		since := r.log.String()[before:]
		return strings.Contains(since, "msg=reloaded") || strings.Contains(since, "new config is refused")
	})
}

func (r *routerProcess) openFiles() int {
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", r.command.Process.Pid))
	if err != nil {
		return 0 // only Linux tells
	}
	return len(files)
}

func TestHundredReloadsUnderLoad(t *testing.T) {
	t.Parallel()
	directAndStored(t, func(t *testing.T, store string) {
		t.Parallel()
		// RabbitMQ has no duplicate detection to hide a repeat.
		from, to := testbroker.NATS.Shared(t).Queue(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
		backlog := traffic{count: 8000, units: 10}
		backlog.fill(t, from)
		slow := slowed(t, to)
		config := func(n int) string {
			return withWindow(routeConfig(from, slow, fmt.Sprint("tries = ", 2+n)), 20) + store
		}

		running := startRouter(t, config(0))
		audit := backlog.watch(t, to)
		audit.await(1)
		files := running.openFiles()
		for n := 1; n <= 100; n++ {
			audit.await(min(audit.count()+1, backlog.count))
			running.reload(config(n))
		}
		t.Logf("%d of %d had arrived after the last reload", audit.count(), backlog.count)
		running.reload(routeConfig(from, to) + store)
		audit.await(backlog.count)
		if now := running.openFiles(); now > files+10 {
			t.Errorf("it had %d files open, and has %d", files, now)
		}
		running.stop()
		audit.endOnce()
		expectEmpty(t, to)
	})
}

func TestReloadLeavesAloneWhatIsUnchangedOrBad(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to, otherFrom, otherTo := nats.Queue(t), nats.Queue(t), nats.Queue(t), nats.Queue(t)
	config := routeConfig(from, to)
	running := startRouter(t, config)
	send(t, from, text("1"))
	expectBodies(t, to, "1")

	running.reload(config + "route {")
	expectText(t, running.log.String(), "the old one keeps running")
	running.reload(config + fmt.Sprintf(`broker "web" { listen = "http://%s" }`, from.URL.Host))
	// That the folder is a file shows only once the reload is under way.
	running.reload(config + "broker \"own\" {\nlisten = \"nats://127.0.0.1:0\"\ndir = \"router.hcl\"\n}")
	running.reload(config + hop("added", "from", otherFrom, "to", otherTo))
	send(t, from, text("2"))
	send(t, otherFrom, text("3"))
	expectBodies(t, to, "2")
	expectBodies(t, otherTo, "3")
	running.awaitStatus("the first route has never been restarted", func(route router.RouteStatus) bool { return route.Received == 2 })
}

// TestSwappedSecretIsNoticed changes a file as Kubernetes does, by moving a link to a folder.
func TestSwappedSecretIsNoticed(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, to := nats.Queue(t), nats.Queue(t)
	running := newRouter(t, strings.ReplaceAll(routeConfig(from, to), fmt.Sprintf("%q", testbroker.Password), `file("password")`))
	dir := filepath.Dir(running.config)
	publish := func(version, password string) {
		must(t, os.Mkdir(filepath.Join(dir, version), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, version, "password"), []byte(password+"\n"), 0o600))
		must(t, os.Symlink(version, filepath.Join(dir, "..new")))
		must(t, os.Rename(filepath.Join(dir, "..new"), filepath.Join(dir, "..data")))
	}
	publish("..1", "outdated")
	must(t, os.Symlink("..data/password", filepath.Join(dir, "password")))
	send(t, from, text("through"))

	running.start()
	running.awaitLog("cannot connect")
	publish("..2", testbroker.Password)
	expectBodies(t, to, "through")
}
