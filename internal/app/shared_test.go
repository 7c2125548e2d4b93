package app

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/config"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

// deployment is a config that is edited, with a route whose destination does not exist.
type deployment struct {
	*testing.T
	path, text, sharedStore string
	source                  *testbroker.Queue

	mu  sync.Mutex
	log bytes.Buffer
}

const localStore = `store { dir = "data" }`

func newDeployment(t *testing.T) *deployment {
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, t.TempDir())
	}
	d := &deployment{T: t, path: filepath.Join(t.TempDir(), "router.hcl"), source: testbroker.NATS.Shared(t).Queue(t)}
	d.sharedStore = fmt.Sprintf("store {\nbroker = \"nats\"\nname = %q\n}", rand.Text())
	d.text = fmt.Sprintf(`
drain_timeout = "100ms"
broker "nats" { url = "nats://%s:%s@%s" }
%s
route "orders" {
  from "nats" { queue = %q }
  to "nats" { queue = "missing" }
}`, testbroker.Username, testbroker.Password, d.source.URL.Host, d.sharedStore, d.source.Name)
	return d
}

func (d *deployment) Write(line []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.log.Write(line)
}

func (d *deployment) awaitLog(text string) {
	d.Helper()
	storetest.Eventually(d, "the log says "+text, func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return strings.Contains(d.log.String(), text)
	})
}

// write writes the config, with old and new texts in turn.
func (d *deployment) write(edits ...string) {
	storetest.Must(d, os.WriteFile(d.path, []byte(strings.NewReplacer(edits...).Replace(d.text)), 0o600))
}

type running struct {
	*App
	reloads chan os.Signal
	stop    func()
}

func (d *deployment) start(edits ...string) (*running, error) {
	d.write(edits...)
	app, err := Load(d.Context(), d.path, slog.New(slog.NewTextHandler(d, nil)))
	storetest.Must(d, err)
	if err := app.Start(); err != nil {
		storetest.Must(d, app.Close())
		return nil, err
	}
	ctx, cancel := context.WithCancel(d.Context())
	r, ended := &running{App: app, reloads: make(chan os.Signal)}, make(chan error)
	go func() { ended <- app.Run(ctx, r.reloads) }()
	r.stop = sync.OnceFunc(func() { cancel(); storetest.Must(d, <-ended); storetest.Must(d, app.Close()) })
	d.Cleanup(r.stop)
	return r, nil
}

func (d *deployment) startWithBacklog(edits ...string) *running {
	r, err := d.start(edits...)
	storetest.Must(d, err)
	core, err := nats.Connect(d.source.URL.Host, nats.UserInfo(testbroker.Username, testbroker.Password))
	storetest.Must(d, err)
	defer core.Close()
	_, err = core.RequestWithContext(d.Context(), d.source.Name, []byte("order"))
	storetest.Must(d, err)
	r.awaitBacklog(d)
	return r
}

func (r *running) awaitBacklog(d *deployment) {
	storetest.Eventually(d, "the message is stored", func() bool {
		status := r.Status()[0]
		return len(status.Destinations) > 0 && status.Destinations[0].Pending == 1
	})
}

func (d *deployment) reload(r *running, edits ...string) error {
	d.write(edits...)
	r.reloads <- syscall.SIGHUP
	r.reloads <- syscall.SIGHUP // the first is over
	return r.ReloadError()
}

func (d *deployment) expect(err error, text string) {
	d.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		d.Errorf("want an error with %q, got %v", text, err)
	}
}

func TestAReloadStrandsNothingOnABroker(t *testing.T) {
	d := newDeployment(t)
	r := d.startWithBacklog()
	for _, edit := range [][3]string{
		{d.sharedStore, localStore, "keep the store"},
		{d.sharedStore, "", "keep the store"},
		{`name = "`, `name = "other`, "keep the store"},
		{`"orders"`, `"sales"`, "--new-route"},
		{`"missing"`, `"other"`, "--new-to"},
		{"  from", "reliability = \"direct\"\nfrom", "pass them by"},
	} {
		d.expect(d.reload(r, edit[0], edit[1]), edit[2])
	}
	storetest.Must(t, d.reload(r, `name = "`, "replicas = 1\nname = \""))
	r.awaitBacklog(d)
}

func TestARestartRefusesOrReportsWhatItStrandsOnABroker(t *testing.T) {
	d := newDeployment(t)
	d.startWithBacklog().stop()
	_, err := d.start(d.sharedStore, localStore)
	d.expect(err, "no longer uses that store")

	for _, edit := range [][2]string{{`"missing"`, `"other"`}, {`"orders"`, `"sales"`}} {
		d.log.Reset()
		r, err := d.start(edit[0], edit[1])
		storetest.Must(t, err)
		d.awaitLog("route=orders to=nats/missing messages=1")
		r.stop()
	}
}

func TestAStoreOnABrokerStrandsNoLocalOne(t *testing.T) {
	d := newDeployment(t)
	r := d.startWithBacklog(d.sharedStore, localStore)
	d.expect(d.reload(r), "keep the store")
	r.stop()
	_, err := d.start()
	d.expect(err, "no longer uses that store")
}

func TestReplicasAreOneReaderWhereverTheirConfigs(t *testing.T) {
	d := newDeployment(t)
	load := func(edits ...string) *config.Config {
		d.path = filepath.Join(t.TempDir(), "router.hcl")
		d.write(edits...)
		loaded, err := config.Load(d.path)
		storetest.Must(t, err)
		return loaded
	}
	first, second, local := load(), load(), load(d.sharedStore, localStore)
	shared := reader(first, first.Routes[0])
	if other := reader(second, second.Routes[0]); !reflect.DeepEqual(shared, other) {
		t.Errorf("one reads as %+v, and the other as %+v", shared, other)
	}
	if before := reader(local, local.Routes[0]); !slices.Contains(shared.Destinations, before.Destinations[0]) {
		t.Errorf("%+v would lose the place of %+v", shared, before)
	}
}
