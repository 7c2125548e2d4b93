package probe

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// redelivery cuts a reader that holds the first messages, while later ones wait.
func (t *trial) redelivery(ctx context.Context) (Answer, string, error) {
	want := []string{"1", "2", "3", "4", "5", "6"}
	const held = 3
	for _, label := range want {
		if err := t.send(ctx, bridge.Key{}, t.labelled(label)); err != nil {
			return NotTested, "", err
		}
	}
	if err := t.holdAndCut(ctx, held, want[held-1]); err != nil {
		return NotTested, "", err
	}
	spec := t.spec()
	spec.LostAt = time.Now()
	got, err := t.take(ctx, spec, want[len(want)-1])
	if !slices.Equal(got, want) {
		return No, fmt.Sprintf("after a cut with the first %d of %v unacknowledged, %v came", held, want, got), err
	}
	return Yes, fmt.Sprintf("after a cut, %d unacknowledged messages came again ahead of newer ones", held), err
}

func (t *trial) holdAndCut(ctx context.Context, count int, last string) error {
	endpoint, cut, err := relay(ctx, t.endpoint)
	if err != nil {
		return err
	}
	defer cut()
	broker, err := brokerAt(endpoint)
	if err != nil {
		return err
	}
	spec := t.spec()
	spec.Window = count
	source, err := openSource(ctx, broker, spec)
	if err != nil {
		return err
	}
	_, _, err = t.readUntil(ctx, source, last)
	cut()
	_ = source.Close(ctx) // it is meant to be broken
	return err
}

var defaultPorts = map[string]string{"amqp": "5672", "amqps": "5671", "stomp": "61613", "stomp+ssl": "61614", "nats": "4222", "tls": "4222"}

// relay passes connections from a loopback port on to the broker, until cut ends
// them with no goodbye. TLS passes through it, and still verifies the broker's name.
func relay(ctx context.Context, to bridge.Endpoint) (through bridge.Endpoint, cut func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return to, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { pass(ctx, near, to) })
		}
	})
	through = to
	through.URL = new(*to.URL)
	through.URL.Host = listener.Addr().String()
	through.TLS = func() (*tls.Config, error) {
		config, err := to.TLSConfig()
		if err != nil {
			return nil, err
		}
		config = config.Clone()
		config.ServerName = cmp.Or(config.ServerName, to.URL.Hostname())
		return config, nil
	}
	return through, func() { cancel(); listener.Close(); running.Wait() }, nil
}

// pass copies both ways, until either side or ctx ends.
func pass(ctx context.Context, near net.Conn, to bridge.Endpoint) {
	defer near.Close()
	far, err := to.Dial(ctx, defaultPorts[to.URL.Scheme], false)
	if err != nil {
		return
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(far, near); end() })
	copying.Go(func() { _, _ = io.Copy(near, far); end() })
	<-ctx.Done()
	near.Close()
	far.Close()
	copying.Wait()
}
