// Package embedded runs a NATS server with JetStream inside the router.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats-server/v2/server"

	natsbridge "github.com/wasmrouter/wasmrouter/bridge/nats"
)

const (
	// headerRoom is the most that JetStream allows for one message's headers.
	headerRoom = 64 << 10
	// largestPayload is JetStream's largest record, less a subject and framing.
	largestPayload = 32<<20 - 8<<10
	// listenTimeout runs only once the streams have been recovered.
	listenTimeout = 10 * time.Second
)

// Options say where a server listens and keeps its data.
type Options struct {
	// Listen has the host and port. The port is 4222 if absent, and a free one if 0.
	Listen *url.URL
	// Dir is made if it is missing. One server at a time can use it.
	Dir string
	// Username and Password, if set, are required of every client. A password
	// alone is a NATS token.
	Username string
	Password string
	// MaxMessageSize is the largest body to take. JetStream stores just under
	// 32 MiB at most, which is also what zero means.
	MaxMessageSize int
	// Logger gets the server's warnings and errors. If nil, they are dropped.
	Logger *slog.Logger
}

// Server is a running server. It syncs a message to disk before it confirms it.
type Server struct {
	nats *server.Server
	lock io.Closer
	url  url.URL
}

// Start returns once the server has recovered its streams and takes connections.
func Start(options Options) (*Server, error) {
	settings, err := options.settings()
	if err != nil {
		return nil, fmt.Errorf("embedded NATS server: %w", err)
	}
	lock, err := lockDir(options.Dir)
	if err != nil {
		return nil, fmt.Errorf("embedded NATS server: %w", err)
	}
	running, err := run(settings, cmp.Or(options.Logger, slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("embedded NATS server: %w", err), lock.Close())
	}
	port := running.Addr().(*net.TCPAddr).Port
	address := net.JoinHostPort(reachable(settings.Host), strconv.Itoa(port))
	return &Server{nats: running, lock: lock, url: url.URL{Scheme: "nats", Host: address}}, nil
}

// URL is where a client on this machine connects. It holds no credentials.
func (s *Server) URL() *url.URL { return new(s.url) }

// Close stops the server, waits for it, and frees the folder. Call it once.
func (s *Server) Close() error {
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
	return s.lock.Close()
}

func (o Options) settings() (*server.Options, error) {
	if o.Dir == "" {
		return nil, errors.New("it needs a folder for its data")
	}
	if o.Listen == nil || o.Listen.Hostname() == "" {
		return nil, errors.New("it needs a host to listen on, as in nats://127.0.0.1:4222")
	}
	port, err := strconv.ParseUint(cmp.Or(o.Listen.Port(), "4222"), 10, 16)
	if err != nil {
		return nil, fmt.Errorf("%s is not a port", o.Listen.Port())
	}
	settings := &server.Options{
		ServerName: natsbridge.SyncingServerName,
		Host:       o.Listen.Hostname(),
		Port:       cmp.Or(int(port), server.RANDOM_PORT),
		MaxPayload: int32(min(cmp.Or(o.MaxMessageSize, largestPayload), largestPayload-headerRoom) + headerRoom),
		JetStream:  true,
		StoreDir:   o.Dir,
		SyncAlways: true,
		NoSigs:     true,
	}
	if o.Username == "" {
		settings.Authorization = o.Password
	} else {
		settings.Username, settings.Password = o.Username, o.Password
	}
	return settings, nil
}

// lockDir stands in for a lock that NATS does not take: two servers would share
// the folder and damage it.
func lockDir(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make its folder: %w", err)
	}
	// The lock tells two holders in one process apart by path.
	path, err := filepath.Abs(filepath.Join(dir, "nats.lock"))
	if err != nil {
		return nil, err
	}
	lock, err := vfs.Default.Lock(path)
	if _, cannotOpen := errors.AsType[*os.PathError](err); cannotOpen {
		return nil, fmt.Errorf("cannot use its folder: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("the folder %s is in use by another server: stop that one, or choose another dir (%w)", dir, err)
	}
	return lock, nil
}

func run(settings *server.Options, logger *slog.Logger) (*server.Server, error) {
	running, err := server.NewServer(settings)
	if err != nil {
		return nil, err
	}
	log := &serverLog{logger: logger}
	running.SetLoggerV2(log, false, false, false)
	running.Start()
	err = log.firstFatal()
	if err == nil && !running.ReadyForConnections(listenTimeout) {
		err = fmt.Errorf("it was not listening after %s", listenTimeout)
	}
	if err != nil {
		running.Shutdown()
		running.WaitForShutdown()
		return nil, err
	}
	log.started.Store(true)
	return running, nil
}

// reachable turns "every interface" into one that can be dialled.
func reachable(host string) string {
	if net.ParseIP(host).IsUnspecified() {
		return "127.0.0.1"
	}
	return host
}
