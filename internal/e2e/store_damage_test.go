package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/message"
)

// editLargest changes the largest of the store's files that match a pattern.
func editLargest(t *testing.T, store, pattern string, edit func(written []byte) []byte) {
	files, err := filepath.Glob(filepath.Join(store, pattern))
	must(t, err)
	var largest string
	var written []byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(t, err)
		if content = bytes.TrimRight(content, "\x00"); len(content) > len(written) {
			largest, written = file, content
		}
	}
	must(t, os.WriteFile(largest, edit(written), 0o600))
}

func TestACrashedStoreForwardsAllOrNamesItsDamage(t *testing.T) {
	t.Parallel()
	nats := testbroker.NATS.Shared(t)
	from, queue := nats.Queue(t), nats.Queue(t)
	to, proxy := unreachable(t, queue)
	config := withWindow(routeConfig(from, to), 50) + withStore
	backlog := traffic{count: 1000, units: 1}
	backlog.fill(t, from)
	crashed := startRouter(t, config)
	crashed.awaitTaken(backlog.count)
	crashed.kill()

	changeByte := func(written []byte) []byte { written[len(written)/2] ^= 1; return written }
	for name, damage := range map[string]struct {
		files string
		edit  func([]byte) []byte
	}{
		"journal cut short": {"journal/*", func(written []byte) []byte { return written[:len(written)*3/4] }},
		"journal changed":   {"journal/*", changeByte},
		"data changed":      {"data/*", changeByte},
	} {
		t.Run(name, func(t *testing.T) {
			copied := newRouter(t, config)
			must(t, os.CopyFS(copied.storeDir(), os.DirFS(crashed.storeDir())))
			if damage.files == "data/*" { // only now do the messages move there from the journal
				copied.start()
				copied.awaitTaken(backlog.count)
				copied.stop()
			}
			editLargest(t, copied.storeDir(), damage.files, damage.edit)
			copied.start()
			copied.awaitLog("router store export")
			expectText(t, copied.log.String(), "damaged")
			copied.kill()

			saved := filepath.Join(t.TempDir(), "saved.jsonl")
			if output, err := runCommand(t, "store", "export", copied.storeDir(), "--route", "test", "--output", saved); err == nil {
				t.Errorf("the export does not tell of a loss:\n%s", output)
			}
			expectMostOf(t, backlog, saved)
		})
	}

	must(t, proxy.Up())
	crashed.start()
	backlog.watch(t, queue).endOnce()
}

// expectMostOf checks that a file of JSON lines has over half of the traffic, whole and in order.
func expectMostOf(t *testing.T, backlog traffic, file string) {
	content, err := os.ReadFile(file)
	must(t, err)
	count, last := 0, int64(-1)
	for line := range strings.Lines(string(content)) {
		var m message.Message
		must(t, m.UnmarshalJSON([]byte(line)))
		n, _ := m.Properties.Get("n")
		if differences := bridgetest.Differences(backlog.nth(int(n.Int())), &m); len(differences) > 0 || n.Int() <= last {
			t.Fatalf("after %d came %d, with the differences %q", last, n.Int(), differences)
		}
		count, last = count+1, n.Int()
	}
	if count <= backlog.count/2 {
		t.Errorf("only %d messages were saved", count)
	}
}
