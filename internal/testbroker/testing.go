package testbroker

import (
	"errors"
	"os"
	"testing"
)

// Shared returns the broker that the whole test binary shares, and starts it on
// first use. Use queues of your own on it, and never close it. A test that stops
// it must not be parallel, and must start it again.
func (k Kind) Shared(t testing.TB) *Broker {
	t.Helper()
	p := k.product
	p.sharedOnce.Do(func() { p.shared, p.sharedErr = startServer(p) })
	requireStarted(t, p.sharedErr)
	return &Broker{Kind: k, Server: p.shared}
}

// Private starts a broker that the test may stop or kill, and that ends with it.
func (k Kind) Private(t testing.TB) *Broker {
	t.Helper()
	broker, err := k.Launch()
	requireStarted(t, err)
	t.Cleanup(broker.Close)
	return broker
}

func requireStarted(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Queue is [Broker.NewQueue] with no limits, for a test.
func (b *Broker) Queue(t testing.TB) *Queue {
	t.Helper()
	return b.QueueWith(t, QueueOptions{})
}

// QueueWith is [Broker.NewQueue] for a test.
func (b *Broker) QueueWith(t testing.TB, options QueueOptions) *Queue {
	t.Helper()
	q, err := b.NewQueue(options)
	if err != nil {
		t.Fatalf("declaring a queue on %s: %v", b.Name, err)
	}
	return q
}

// Topic is a topic with a name that no other has. On NATS a stream covers it and
// everything below it: with interest retention, or with limits for [NATSLimits].
func (b *Broker) Topic(t testing.TB) *Queue {
	t.Helper()
	topic := b.MissingQueue(QueueOptions{})
	topic.topic = true
	if b.Kind.product == natsServer {
		if err := topic.Declare(); err != nil {
			t.Fatalf("declaring a topic on %s: %v", b.Name, err)
		}
	}
	return topic
}

// Proxied starts a proxy that ends with the test, and returns it with the same
// queue as reached through it.
func (q *Queue) Proxied(t testing.TB) (*Queue, *Proxy) {
	t.Helper()
	proxy, err := NewProxy(q.URL.Host)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	proxied := *q
	proxied.URL = new(*q.URL)
	proxied.URL.Host = proxy.Address()
	return &proxied, proxy
}
