package nats_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// onServer has no ordinary client, and creates its stream through the bridge.
func onServer(t *testing.T, scheme string, options *server.Options) *fixture {
	options.Host, options.Port, options.StoreDir, options.NoSigs = "127.0.0.1", server.RANDOM_PORT, t.TempDir(), true
	running := must(server.NewServer(options))
	running.Start()
	t.Cleanup(func() { running.Shutdown(); running.WaitForShutdown() })
	if !running.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	endpoint := bridge.Endpoint{URL: &url.URL{Scheme: scheme, Host: running.Addr().String()}, Create: true}
	return &fixture{TB: t, ctx: ctx, endpoint: endpoint, subject: "q"}
}

func TestTLSVerifiesTheServer(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // for its certificate for 127.0.0.1
	issuer.Close()
	f := onServer(t, "tls", &server.Options{
		JetStream: true, Authorization: "token", TLSTimeout: 30, TLSConfig: &tls.Config{Certificates: issuer.TLS.Certificates},
	})
	f.endpoint.Password = "token"
	_, err := f.tryWrite()
	f.wantError(err, "certificate")

	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	f.endpoint.TLS = func() (*tls.Config, error) { return &tls.Config{RootCAs: roots}, nil }
	f.write().send(numbers(1, 3), bridge.Accepted)
	f.read().expect(1, 3)
}

func TestTLSIsNeverDropped(t *testing.T) {
	f := onServer(t, "tls", &server.Options{JetStream: true})
	_, err := f.tryWrite()
	f.wantError(err, "secure connection not available")
}

func TestAServerWithoutJetStreamIsNamed(t *testing.T) {
	f := onServer(t, "nats", &server.Options{})
	_, err := f.tryRead()
	f.wantError(err, "JetStream does not answer")
}

func TestTheDocumentedPermissionsAreEnough(t *testing.T) {
	f := onServer(t, "nats", &server.Options{JetStream: true, Users: []*server.User{{
		Username: "app", Password: "secret", Permissions: &server.Permissions{
			Publish:   &server.SubjectPermission{Allow: []string{"$JS.API.>", "$JS.ACK.>", "q"}},
			Subscribe: &server.SubjectPermission{Allow: []string{"_INBOX.>"}},
		},
	}}})
	f.endpoint.Username, f.endpoint.Password = "app", "secret"
	f.write().send(numbers(1, 3), bridge.Accepted)
	source := f.read()
	source.consume(1, 2)
	f.check(source.close())
	f.read().expect(3, 3)

	f.subject = "forbidden"
	sink := f.write()
	f.check(sink.Send(f.ctx, numbers(1, 1)))
	_, err := sink.recorder.Next(f.ctx)
	f.wantError(err, "Permissions Violation")
}

func TestOpeningEndsWithItsContext(t *testing.T) {
	mute := must(net.Listen("tcp", "127.0.0.1:0"))
	defer mute.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	f := &fixture{TB: t, ctx: ctx, subject: "q", endpoint: bridge.Endpoint{URL: &url.URL{Scheme: "nats", Host: mute.Addr().String()}}}
	if _, err := f.tryWrite(); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestMalformedHeadersSpoilOnlyTheirMessage(t *testing.T) {
	f := withStream(t, jetstream.StreamConfig{})
	// No client library would send this.
	raw := must(net.Dial("tcp", f.endpoint.URL.Host))
	defer raw.Close()
	const header = "NATS/1.0\r\nno colon\r\n\r\n"
	must(fmt.Fprintf(raw, "CONNECT {\"headers\":true,\"user\":%q,\"pass\":%q}\r\nHPUB %s %d %d\r\n%s1\r\n",
		testbroker.Username, testbroker.Password, f.subject, len(header), len(header)+1, header))
	f.await("it is stored", func() bool { return must(f.stream.Info(f.ctx)).State.Msgs == 1 })
	f.publish(2, 2)

	source := f.read()
	f.wantError(source.next().Unreadable, "malformed")
	source.expect(2, 2)
}
