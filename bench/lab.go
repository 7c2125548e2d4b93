package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/wasmrouter/wasmrouter/internal/testbroker"
)

// product is a broker, with a sort of queue.
type product struct {
	name, title string
	// kind is unset for the router's embedded broker.
	kind testbroker.Kind
	// atomic makes a stream allow atomic batches, and branching gives it subjects below its own.
	atomic, branching bool
}

var (
	jetStream       = product{name: "js", title: "JetStream", kind: testbroker.NATSLimits}
	atomicJetStream = product{name: "atomic", title: "JetStream with allow_atomic", kind: testbroker.NATSLimits, atomic: true}
	branchingStream = product{name: "branching", title: "JetStream", kind: testbroker.NATSLimits, branching: true}
	embedded        = product{name: "embedded", title: "the embedded broker", atomic: true}
	rabbitMQ        = product{name: "rabbit", title: "RabbitMQ", kind: testbroker.RabbitAMQP}
	activeMQ        = product{name: "activemq", title: "ActiveMQ", kind: testbroker.ActiveMQ}
)

// lab has the brokers, each started on first use and kept to the end. One serves as
// both source and destination.
type lab struct {
	options
	progress io.Writer
	dir      string
	servers  map[string]*server
	closers  []func()
}

// server is a running broker.
type server struct {
	url *url.URL
	pid int
	// broker is nil for the embedded one.
	broker *testbroker.Broker
}

func newLab(o options, progress io.Writer) (*lab, error) {
	dir, err := os.MkdirTemp("", "bench")
	return &lab{options: o, progress: progress, dir: dir, servers: map[string]*server{}}, err
}

func (l *lab) close() {
	for _, closeOne := range slices.Backward(l.closers) {
		closeOne()
	}
	os.RemoveAll(l.dir)
}

func (l *lab) server(ctx context.Context, p product) (*server, error) {
	if p.name == embedded.name {
		return l.once(p.name, func() (*server, error) { return l.launchEmbedded(ctx) })
	}
	return l.launch(p.kind.Name, p.kind)
}

func (l *lab) launch(name string, kind testbroker.Kind) (*server, error) {
	return l.once(name, func() (*server, error) {
		broker, err := kind.Launch()
		if err != nil {
			return nil, err
		}
		l.closers = append(l.closers, broker.Close)
		return &server{url: broker.URL(), pid: broker.PID(), broker: broker}, nil
	})
}

func (l *lab) once(name string, launch func() (*server, error)) (_ *server, err error) {
	if l.servers[name] == nil {
		l.servers[name], err = launch()
	}
	return l.servers[name], err
}

// launchEmbedded starts a router that only serves its broker.
func (l *lab) launchEmbedded(ctx context.Context) (*server, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	config := filepath.Join(l.dir, "embedded.hcl")
	err = os.WriteFile(config, fmt.Appendf(nil, `
broker "local" {
  listen   = "nats://%s"
  dir      = "embedded"
  username = %q
  password = %q
}
admin { listen = "127.0.0.1:0" }
`, address, testbroker.Username, testbroker.Password), 0o600)
	if err != nil {
		return nil, err
	}
	host, err := l.startRouter(config, "")
	if err != nil {
		return nil, err
	}
	l.closers = append(l.closers, func() { _ = host.stop(nil) }) // its data is about to go
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if client, err := connect("nats://" + address); err == nil {
			client.Conn().Close()
			return &server{url: &url.URL{Scheme: "nats", Host: address}, pid: host.pid}, nil
		}
		if host.hasExited() {
			return nil, fmt.Errorf("the embedded broker did not start: %w", host.stop(nil))
		}
	}
	return nil, ctx.Err()
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
