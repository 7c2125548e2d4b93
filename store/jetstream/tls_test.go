package jetstream_test

import (
	"crypto/tls"
	"net/url"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/wasmrouter/wasmrouter/bridge"
	natsbridge "github.com/wasmrouter/wasmrouter/bridge/nats"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/router"
	"github.com/wasmrouter/wasmrouter/store/jetstream"
	"github.com/wasmrouter/wasmrouter/store/storetest"
)

func TestAStoreWorksOverMutualTLSAndTrustsNoStranger(t *testing.T) {
	t.Parallel()
	certificates := testbroker.SharedCertificates()
	pair, err := tls.X509KeyPair([]byte(certificates.ServerCert), []byte(certificates.ServerKey))
	storetest.Must(t, err)
	trusting, err := certificates.Trusting()
	storetest.Must(t, err)
	broker, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), TLSTimeout: 30,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: trusting.RootCAs, ClientAuth: tls.RequireAndVerifyClientCert},
	})
	storetest.Must(t, err)
	broker.Start()
	t.Cleanup(func() { broker.Shutdown(); broker.WaitForShutdown() })
	if !broker.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	f := newFleet(t, longLease, broker.Addr().String())
	proxy := f.proxy()
	join := func(with testbroker.Certificates) *worker {
		options := f.options()
		options.Connect = natsbridge.Connector(bridge.Endpoint{URL: &url.URL{Scheme: "tls", Host: proxy.Address()}, TLS: with.Mutual})
		return f.work(f.open(options).For(jetstream.Claim{}).Join(spec(1), router.Pauses{}), nil)
	}
	f.awaitTrouble(join(testbroker.NewCertificates()), "certificate")

	w := join(certificates)
	f.awaitShares(1, w)
	log, err := w.lease(0).OpenLog(t.Context())
	storetest.Must(t, err)
	storetest.Append(t, log, storetest.Bulky("before", 2<<20, router.Assured, "out"))
	proxy.Cut()
	storetest.Append(t, log, storetest.Entry("after", "out"))
	storetest.Eventually(t, "both are stored", func() bool { return log.Queue("out").Depth().Entries == 2 })
	storetest.Must(t, log.Close())
}
