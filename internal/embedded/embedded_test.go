package embedded_test

import (
	"bytes"
	"errors"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmrouter/wasmrouter/internal/embedded"
)

var anyPort = &url.URL{Scheme: "nats", Host: "127.0.0.1:0"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T, options embedded.Options) *embedded.Server {
	t.Helper()
	server := must(embedded.Start(options))
	t.Cleanup(func() { server.Close() })
	return server
}

func connect(t *testing.T, server *embedded.Server, options ...nats.Option) jetstream.JetStream {
	t.Helper()
	conn := must(nats.Connect(server.URL().String(), append(options, nats.NoReconnect())...))
	t.Cleanup(conn.Close)
	return must(jetstream.New(conn))
}

func TestMessagesOutliveTheServerWhichSaysNothing(t *testing.T) {
	var log bytes.Buffer
	options := embedded.Options{
		Listen: anyPort, Dir: t.TempDir() + "/new", Username: "app", Password: "hunter2",
		Logger: slog.New(slog.NewTextHandler(&log, nil)),
	}
	first := must(embedded.Start(options))
	js := connect(t, first, nats.UserInfo("app", "hunter2"))
	must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "q"}))
	must(js.Publish(t.Context(), "q", []byte("kept")))
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if log.Len() > 0 {
		t.Errorf("a healthy server logged: %s", &log)
	}

	js = connect(t, start(t, options), nats.UserInfo("app", "hunter2"))
	if got := must(must(js.Stream(t.Context(), "q")).GetMsg(t.Context(), 1)); string(got.Data) != "kept" {
		t.Errorf("after a restart the message is %q", got.Data)
	}
}

func TestCredentialsAreRequired(t *testing.T) {
	for username, login := range map[string]nats.Option{"app": nats.UserInfo("app", "hunter2"), "": nats.Token("hunter2")} {
		server := start(t, embedded.Options{Listen: anyPort, Dir: t.TempDir(), Username: username, Password: "hunter2"})
		if _, err := nats.Connect(server.URL().String()); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("user %q: connecting without a password gave %v", username, err)
		}
		connect(t, server, login)
	}
}

func TestThePayloadLimitFollowsTheMessageSize(t *testing.T) {
	small := connect(t, start(t, embedded.Options{Listen: anyPort, Dir: t.TempDir(), MaxMessageSize: 2 << 20}))
	if got := small.Conn().MaxPayload(); got != 2<<20+64<<10 {
		t.Errorf("the limit for 2 MiB and headers is %d", got)
	}
	// Whatever the server offers to take, it must be able to store.
	large := connect(t, start(t, embedded.Options{Listen: anyPort, Dir: t.TempDir(), MaxMessageSize: 64 << 20}))
	must(large.CreateStream(t.Context(), jetstream.StreamConfig{Name: "q"}))
	limit := large.Conn().MaxPayload()
	if _, err := large.Publish(t.Context(), "q", make([]byte, limit)); err != nil || limit < 31<<20 {
		t.Errorf("publishing at the limit of %d: %v", limit, err)
	}
}

func TestATakenPortIsNamedAndTheFolderIsFreed(t *testing.T) {
	taken := start(t, embedded.Options{Listen: anyPort, Dir: t.TempDir()}).URL()
	dir := t.TempDir()
	if _, err := embedded.Start(embedded.Options{Listen: taken, Dir: dir}); err == nil || !strings.Contains(err.Error(), taken.Host) {
		t.Fatalf("got %v", err)
	}
	start(t, embedded.Options{Listen: anyPort, Dir: dir})
}

func TestAFolderInUseIsRefused(t *testing.T) {
	const variable = "EMBEDDED_TEST_DIR"
	dir, inChild := os.LookupEnv(variable)
	if !inChild {
		dir = t.TempDir()
		start(t, embedded.Options{Listen: anyPort, Dir: dir})
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+dir)
		if output, err := child.CombinedOutput(); err != nil {
			t.Errorf("in another process: %v\n%s", err, output)
		}
	}
	if _, err := embedded.Start(embedded.Options{Listen: anyPort, Dir: dir}); err == nil || !strings.Contains(err.Error(), dir+" is in use") {
		t.Errorf("got %v", err)
	}
}
