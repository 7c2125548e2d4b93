package streamlog

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

func (s site) proxied() (site, *testbroker.Proxy) {
	proxy, err := testbroker.NewProxy(s.url)
	must(s.t, err)
	s.t.Cleanup(proxy.Close)
	s.url = proxy.Address()
	return s, proxy
}

func TestWriteInDoubtHappensOnce(t *testing.T) {
	for name, fault := range map[string]func(*testbroker.Proxy){
		"the answer is lost":  func(proxy *testbroker.Proxy) { proxy.DeliverLate(); proxy.Cut() },
		"the write is lost":   func(proxy *testbroker.Proxy) { proxy.Cut() },
		"the write is beaten": nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct, spec := newSite(t), storetest.Spec("a")
			s, proxy := direct.proxied()
			l := s.open(spec, Hold{})
			storetest.Append(t, l, storetest.Entry("1", "a"))
			proxy.HoldFrom(l.stream.blocks(0))
			done := make(chan error, 1)
			must(t, l.Append(t.Context(), []*router.Entry{storetest.Entry("2", "a")}, func(err error) { done <- err }))
			storetest.Eventually(t, "the commit is held", func() bool { return proxy.Holds("Nats-Batch-Commit") })
			if fault != nil {
				fault(proxy)
				must(t, <-done)
			} else {
				must(t, l.stream.conn.ForceReconnect())
				must(t, <-done)
				proxy.DeliverLate()
			}
			storetest.Append(t, l, storetest.Entry("3", "a"))
			storetest.Expect(t, l.Queue("a"), "1", "2", "3")
			if blocks := l.count(t, l.stream.blocks(0)); blocks != 3 {
				t.Errorf("the stream has %d blocks", blocks)
			}
			storetest.Expect(t, direct.open(spec, Hold{}).Queue("a"), "1", "2", "3")
		})
	}
}

// swallow loses the next request that has the text, with the connection that carries it.
func swallow(t *testing.T, proxy *testbroker.Proxy, text string, request func() error) {
	t.Helper()
	proxy.HoldFrom(text)
	result := make(chan error, 1)
	go func() { result <- request() }()
	storetest.Eventually(t, "the request is held", func() bool { return proxy.Holds(text) })
	proxy.Cut()
	select {
	case err := <-result:
		must(t, err)
	case <-time.After(time.Minute):
		t.Fatal("it waits for an answer that was lost")
	}
}

func TestNothingWaitsOutTheTimeoutForALostAnswer(t *testing.T) {
	for _, name := range []string{"attach", "fence", "hand on"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct, spec := newSite(t), partitioned(2, "a")
			appender := direct.open(spec, Hold{})
			s, proxy := direct.proxied()
			o := s.options(spec)
			o.Timeout = time.Hour
			var sender *Log
			open := func() (err error) { sender, err = Open(t.Context(), o, Hold{Partition: 1}); return err }
			handOn := func() error { return appendErr(t.Context(), sender, storetest.Entry("1", "a")) }
			if text, opens := map[string]string{"attach": "STREAM.INFO", "fence": "PUB " + appender.stream.journal(1)}[name]; opens {
				swallow(t, proxy, text, open)
				must(t, handOn())
			} else {
				must(t, open())
				swallow(t, proxy, appender.stream.handedOn(), handOn)
			}
			sender.stop()
			receive(t, appender.Queue("a"), "1")
		})
	}
}

func TestWhatIsHandedOnAgainIsAppendedOnce(t *testing.T) {
	t.Parallel()
	s, spec := newSite(t), partitioned(2, "a")
	appender, sender := s.open(spec, Hold{}), s.open(spec, Hold{Partition: 1})
	tries, err := sender.stream.conn.SubscribeSync(sender.stream.handedOn())
	must(t, err)
	limitStream(t, appender, 1000)
	done := make(chan error, 1)
	go func() { done <- appendErr(t.Context(), sender, storetest.Bulky("1", 4000, router.Assured, "a")) }()
	var try *nats.Msg
	for range 2 {
		try, err = tries.NextMsg(time.Minute)
		must(t, err)
	}
	limitStream(t, appender, 1<<30)
	must(t, <-done)
	if reply, err := sender.stream.conn.Request(try.Subject, try.Data, time.Minute); err != nil || len(reply.Data) > 0 {
		t.Fatalf("a late try got %v, %v", reply, err)
	}
	storetest.Append(t, sender, storetest.Entry("2", "a"))
	receive(t, appender.Queue("a"), "1", "2")
}

func TestLostNewsIsMadeUpFor(t *testing.T) {
	t.Parallel()
	direct, spec := newSite(t), partitioned(2, "a")
	s, proxy := direct.proxied()
	appender, sender := direct.open(spec, Hold{}), s.open(spec, Hold{Partition: 1})
	proxy.Down()
	storetest.Append(t, appender, inPartition(1, 2, storetest.Entry("1", "a")))
	must(t, proxy.Up())
	receive(t, sender.Queue("a"), "1")
}

func TestNothingWaitsOnceTheLeaseIsLost(t *testing.T) {
	s, proxy := newSite(t).proxied()
	spec, lost := partitioned(2, "a"), make(chan struct{})
	appender, sender := s.open(spec, Hold{Lost: lost}), s.open(spec, Hold{Partition: 1, Lost: lost})
	proxy.Isolate()
	must(t, sender.Queue("a").Apply(&router.Change{Checkpoint: []byte("does not wait")}))
	results := make(chan error)
	claim := func(l waitingLog) error { _, err := l.Claim(t.Context(), identified("x").Identity, 1); return err }
	waits := []func() error{
		func() error { return appendErr(t.Context(), appender, storetest.Entry("1", "a")) },
		func() error { return sender.Queue("a").Apply(&router.Change{Sync: true}) },
		func() error { return claim(appender) },
		func() error { return claim(sender) },
		func() error { _, err := Open(t.Context(), s.optionsOn(sender, spec), Hold{Lost: lost}); return err },
	}
	for _, wait := range waits {
		go func() { results <- wait() }()
	}
	select {
	case err := <-results:
		t.Fatalf("a wait ended early with %v", err)
	case <-time.After(50 * time.Millisecond):
	}
	close(lost)
	for range waits {
		wantErr(t, <-results, ErrLost)
	}
	wantErr(t, appender.Close(), ErrLost)
}

func (s site) optionsOn(l waitingLog, spec router.LogSpec) Options {
	return Options{JetStream: l.stream.js, Store: s.store, Spec: spec}
}

func TestCloseGivesUp(t *testing.T) {
	t.Parallel()
	s, proxy := newSite(t).proxied()
	o := s.options(storetest.Spec("a"))
	o.Timeout = 2 * time.Second
	l := openWith(t, o, Hold{})
	proxy.Isolate()
	var answer error
	must(t, l.Append(t.Context(), []*router.Entry{storetest.Entry("1", "a")}, func(err error) { answer = err }))
	wantText(t, l.Close(), "not written within")
	wantText(t, answer, "not written within")
}

// limitedSite is on a server with these limits for itself and for the account.
func limitedSite(t *testing.T, serverLimit, accountLimit string) site {
	dir := t.TempDir()
	path := filepath.Join(dir, "nats.conf")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `
listen: "127.0.0.1:-1"
jetstream { store_dir: %q, max_file_store: %s }
accounts { A { jetstream { max_file: %s }, users: [{user: %q, password: %q}] } }
`, dir, serverLimit, accountLimit, testbroker.Username, testbroker.Password), 0o600))
	options, err := server.ProcessConfigFile(path)
	must(t, err)
	options.NoSigs = true
	broker, err := server.NewServer(options)
	must(t, err)
	broker.Start()
	t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
	if !broker.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return siteAt(t, broker.Addr().String())
}

func TestFullJetStreamIsBackPressure(t *testing.T) {
	for name, limits := range map[string][2]string{"account": {"1GB", "6MB"}, "server": {"6MB", "-1"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, spec := limitedSite(t, limits[0], limits[1]), partitioned(2, "a")
			appender := s.open(spec, Hold{})
			const count = 10
			var appends sync.WaitGroup
			appends.Go(func() {
				for i := range count {
					if err := appendErr(t.Context(), appender, inPartition(1, 2, storetest.Bulky(fmt.Sprint(i), 800<<10, router.Assured, "a"))); err != nil {
						t.Error(err)
					}
				}
			})
			storetest.Eventually(t, "JetStream is full", func() bool { return strings.Contains(appender.Usage().Full, "JetStream") })
			queue := s.open(spec, Hold{Partition: 1}).Queue("a")
			for next := 0; next < count; {
				storetest.Eventually(t, "more arrives", func() bool { return queue.Depth().Entries > 0 })
				for _, entry := range storetest.ReadAll(t, queue) {
					if entry.Message.ID != fmt.Sprint(next) {
						t.Fatalf("read %s, want %d", entry.Message.ID, next)
					}
					finish(t, queue, entry)
					next++
				}
			}
			appends.Wait()
		})
	}
}

func TestBacklogDrainsWhenOthersFillTheAccount(t *testing.T) {
	t.Parallel()
	s, spec := limitedSite(t, "1GB", "4MB"), storetest.Spec("a")
	l := s.open(spec, Hold{})
	storetest.Append(t, l, storetest.Bulky("1", 1<<20, router.Assured, "a"))
	must(t, l.Close())
	js := l.stream.js
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "other"})
	must(t, err)
	for size := 1 << 19; size > 0; {
		if _, err := js.Publish(t.Context(), "other", make([]byte, size)); isFull(err) {
			size /= 2
		} else {
			must(t, err)
		}
	}
	l = s.open(spec, Hold{})
	finish(t, l.Queue("a"), storetest.Expect(t, l.Queue("a"), "1")...)
	storetest.Append(t, l, storetest.Entry("2", "a"))
}

// A lone server that runs out of room keeps the beginning of a batch.
func TestBlocksOfAFailedCommitAreNeverRead(t *testing.T) {
	s, spec := newSite(t), storetest.Spec("a")
	dead := s.open(spec, Hold{})
	storetest.Append(t, dead, storetest.Entry("1", "a"))
	dead.stop()
	orphan, partial := storetest.Entry("orphan", "a"), &sealed{head: new(*dead.head)}
	orphan.Position.Seq = 2
	dead.deal(partial, []*router.Entry{orphan})
	_, err := dead.stream.publish(t.Context(), time.Minute, partial.pieces, nil)
	must(t, err)

	storetest.Append(t, s.open(spec, Hold{}), storetest.Entry("2", "a"))
	storetest.Expect(t, s.open(spec, Hold{}).Queue("a"), "1", "2")
}

func TestLeaderIsKilled(t *testing.T) {
	t.Parallel()
	cluster := testbroker.PrivateCluster(t)
	s := site{t, strings.Join(cluster.URLs(), ","), rand.Text()}
	w := newWorkload(t, s, 3, 1)
	w.replicas = 3
	w.start()
	stream := w.logs[0].stream.name
	must(t, cluster.AwaitReplicas(stream))
	leader, killed := cluster.MustLeader(t, stream), make(chan struct{})
	for range 30 {
		w.step()
	}
	go func() { leader.Kill(); close(killed) }()
	for left := 30; left > 0; w.step() {
		select {
		case <-killed:
			left--
		default:
		}
	}
	w.drain()
	if w.repeats > 0 {
		t.Errorf("%d entries were read twice, with no takeover", w.repeats)
	}
}
