package testbroker

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// proxiedPairs returns a proxy, and a way to get both ends of a new connection through it.
func proxiedPairs(t *testing.T) (*Proxy, func() (client, server net.Conn)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	proxy, err := NewProxy(listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	return proxy, func() (net.Conn, net.Conn) {
		client, err := net.Dial("tcp", proxy.Address())
		if err != nil {
			t.Fatal(err)
		}
		server, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { client.Close(); server.Close() })
		if err := errors.Join(pass(client, server, time.Minute), pass(server, client, time.Minute)); err != nil {
			t.Fatal(err)
		}
		return client, server
	}
}

func pass(from, to net.Conn, patience time.Duration) error {
	_, _ = from.Write([]byte{1})
	_ = to.SetReadDeadline(time.Now().Add(patience))
	_, err := to.Read(make([]byte, 1))
	return err
}

func TestProxySilenceHidesDataAndClosing(t *testing.T) {
	proxy, connect := proxiedPairs(t)
	client, server := connect()
	proxy.Silence()
	if err := pass(server, client, 50*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the client read: %v", err)
	}
	client.Close()
	if err := pass(client, server, 50*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the server read: %v", err)
	}
	newClient, newServer := connect()
	proxy.EndSilent()
	if err := pass(client, server, time.Minute); !errors.Is(err, io.EOF) {
		t.Errorf("the silent connection did not end: %v", err)
	}
	if err := pass(newClient, newServer, time.Minute); err != nil {
		t.Errorf("the new connection ended too: %v", err)
	}
}

func TestProxyDownAndUp(t *testing.T) {
	proxy, connect := proxiedPairs(t)
	client, server := connect()
	proxy.Down()
	if err := pass(client, server, time.Minute); !errors.Is(err, io.EOF) || accepts(proxy.Address()) {
		t.Errorf("the proxy still works: %v", err)
	}
	if err := proxy.Up(); err != nil {
		t.Fatal(err)
	}
	connect()
}

func TestProxyLatency(t *testing.T) {
	const oneWay = 50 * time.Millisecond
	proxy, connect := proxiedPairs(t)
	proxy.SetLatency(oneWay)
	start := time.Now()
	connect()
	if took := time.Since(start); took < 2*oneWay {
		t.Errorf("a round trip took %v", took)
	}
}

func TestProxyRate(t *testing.T) {
	const size, rate = 200 << 10, 1 << 20
	proxy, connect := proxiedPairs(t)
	proxy.SetRate(rate)
	client, server := connect()
	start := time.Now()
	_, _ = client.Write(make([]byte, size))
	if _, err := io.ReadFull(server, make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	if took := time.Since(start); took < 180*time.Millisecond {
		t.Errorf("%d bytes took %v at %d a second", size, took, rate)
	}
}
