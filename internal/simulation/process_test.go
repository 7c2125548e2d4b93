package simulation

import (
	"context"
	"log/slog"
	"strings"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/local"
)

const heldRetry = 5 * time.Second

// process is one run of the router.
type process struct {
	world    *world
	pipeline *router.Pipeline
	store    *local.Store
	stop     context.CancelFunc
	ended    chan error

	// dead cuts the process off from the brokers, while its goroutines unwind.
	dead bool
	// syncGate, if not nil, keeps the store's syncs waiting until it is closed.
	syncGate chan struct{}
}

func (w *world) start() {
	p := &process{world: w, ended: make(chan error, 1)}
	logger := slog.New(slog.DiscardHandler)
	route := router.Route{
		Name: "r", From: router.Origin{Place: router.Place{Broker: sourceBroker{process: p}}, Window: w.window},
		Filters: []router.Filter{filter{scenario: w.scenario, mended: &w.mended}}, Guarantee: w.guarantee, HeldRetry: heldRetry,
	}
	for _, queue := range w.destinations {
		route.To = append(route.To, router.Destination{Name: queue.name, Place: router.Place{Broker: sinkBroker{process: p, queue: queue}}})
	}
	if w.deadLetter {
		route.DeadLetter = &router.Place{Broker: sinkBroker{process: p, queue: w.dead}}
	}
	var err error
	if w.reliability != router.Direct {
		p.store, err = local.Open(local.Options{Dir: "store", FS: errorfs.Wrap(w.disk, errorfs.InjectorFunc(p.awaitSync)), Logger: logger})
		w.must(err)
		route.Keeping = router.Keeping{Store: w.plant(p.store), Reliability: w.reliability, MaxSize: w.quota, DedupeWindow: 1000 * time.Hour}
	}
	p.pipeline, err = router.NewPipeline(route, logger)
	w.must(err)

	ctx, stop := context.WithCancel(context.Background())
	w.process, p.stop = p, stop
	go func() { p.ended <- p.pipeline.Run(ctx) }()
	synctest.Wait()
}

func (p *process) awaitSync(op errorfs.Op) error {
	if (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData) && strings.Contains(op.Path, "journal") {
		p.world.mu.Lock()
		gate := p.syncGate
		p.world.mu.Unlock()
		if gate != nil {
			<-gate
		}
	}
	return nil
}

// letSyncsPass ends the syncs that are waiting, and says whether the next ones wait.
func (p *process) letSyncsPass(thenHold bool) {
	p.world.mu.Lock()
	if p.syncGate != nil {
		close(p.syncGate)
	}
	if p.syncGate = nil; thenHold {
		p.syncGate = make(chan struct{})
	}
	p.world.mu.Unlock()
	synctest.Wait()
}

// shutDown is SIGTERM. The brokers go on answering while the router drains.
func (w *world) shutDown() {
	p := w.process
	p.letSyncsPass(false)
	p.stop()
	for synctest.Wait(); len(p.ended) == 0; {
		w.flow()
		w.sleep(time.Second)
	}
	w.must(<-p.ended)
	if p.store != nil {
		w.must(p.store.Close())
	}
}

// crash ends the process where it stands. Of what was not synced, the disk keeps that many percent.
func (w *world) crash(keptPercent int) {
	w.locked(func() {
		w.process.dead = true
		w.disk = w.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: keptPercent, RNG: w.diskRandom})
		w.source.cut()
		for _, queue := range w.queues() {
			queue.cut()
		}
	})
	w.shutDown() // on the old disk, and with no broker to talk to
	w.start()
}
