package streamlog

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

var must = storetest.Must

// site is a store of its own on a server.
type site struct {
	t          testing.TB
	url, store string
}

func newSite(t testing.TB) site { return siteAt(t, testbroker.NATS.Shared(t).URL().Host) }

func siteAt(t testing.TB, url string) site { return site{t, url, rand.Text()} }

// options has a new connection.
func (s site) options(spec router.LogSpec) Options {
	s.t.Helper()
	conn, err := nats.Connect(s.url, nats.UserInfo(testbroker.Username, testbroker.Password),
		nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond), nats.ReconnectJitter(0, 0), nats.NoCallbacksAfterClientClose())
	must(s.t, err)
	s.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(s.t, err)
	return Options{JetStream: js, Store: s.store, Spec: spec}
}

func (s site) open(spec router.LogSpec, hold Hold) waitingLog {
	s.t.Helper()
	return openWith(s.t, s.options(spec), hold)
}

func openWith(t testing.TB, o Options, hold Hold) waitingLog {
	t.Helper()
	_, err := Declare(t.Context(), o)
	must(t, err)
	l, err := Open(t.Context(), o, hold)
	must(t, err)
	t.Cleanup(l.stop)
	return waitingLog{l}
}

// waitingLog has queues whose Read waits for all that the log has heard of.
type waitingLog struct{ *Log }

type waitingQueue struct{ *queue }

func (l waitingLog) Queue(name string) router.Queue { return waitingQueue{l.queues[name]} }

func (q waitingQueue) Read(batch []*router.Entry, maxBytes int) ([]*router.Entry, error) {
	for had := -1; len(batch) > had && len(batch) < cap(batch) && maxBytes > 0; {
		var err error
		had = len(batch)
		if batch, err = q.readWaiting(batch, maxBytes); err != nil {
			return batch, err
		}
		for _, entry := range batch[had:] {
			maxBytes -= entry.Size()
		}
	}
	return batch, nil
}

// abandon is the death of the holder's process.
func (l waitingLog) abandon() {
	l.stream.conn.Close()
	l.stop()
}

// place makes partition zero of each route look like a store.
type place struct {
	site
	logs []waitingLog
}

func (p *place) Open() router.Store { return p }

func (p *place) OpenLog(spec router.LogSpec) (router.StoredLog, error) {
	p.logs = append(p.logs, p.open(spec, Hold{}))
	return p.logs[len(p.logs)-1], nil
}

func (p *place) ID() bridge.Key {
	layout, err := Declare(p.t.Context(), p.options(storetest.Spec()))
	must(p.t, err)
	return layout.ID
}

func (p *place) Close() {
	for _, l := range p.logs {
		must(p.t, l.Close())
	}
	p.Cut()
}

func (p *place) Cut() {
	for _, l := range p.logs {
		l.abandon()
	}
	p.logs = nil
}

func TestSuite(t *testing.T) {
	storetest.RunShared(t, func(t *testing.T) storetest.Place { return &place{site: newSite(t)} })
}
