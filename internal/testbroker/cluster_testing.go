package testbroker

import (
	"sync"
	"testing"
)

var sharedCluster = sync.OnceValues(LaunchCluster)

// SharedCluster returns the cluster that the whole test binary shares. No test may harm its nodes.
func SharedCluster(t testing.TB) *Cluster {
	t.Helper()
	cluster, err := sharedCluster()
	requireStarted(t, err)
	return cluster
}

// PrivateCluster starts a cluster whose nodes the test may kill or isolate, and that ends with it.
func PrivateCluster(t testing.TB) *Cluster {
	t.Helper()
	cluster, err := LaunchCluster()
	requireStarted(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// Queue declares a work queue with a replica on every node. Its URL is the first node's.
func (c *Cluster) Queue(t testing.TB) *Queue {
	t.Helper()
	return c.Nodes[0].Queue(t)
}

// Stream is like Queue, but with the server's defaults, which keep what was read.
func (c *Cluster) Stream(t testing.TB, options QueueOptions) *Queue {
	t.Helper()
	keeping := *c.Nodes[0].Broker
	keeping.queues = natsQueues{cluster: c}
	return keeping.QueueWith(t, options)
}

// MustLeader is [Cluster.Leader] for a test.
func (c *Cluster) MustLeader(t testing.TB, stream string) *Node {
	t.Helper()
	leader, err := c.Leader(stream)
	if err != nil {
		t.Fatal(err)
	}
	return leader
}

// Network is one client's way to a cluster: a proxy to each node.
type Network []*Proxy

// Proxied starts a network that ends with the test.
func (c *Cluster) Proxied(t testing.TB) Network {
	t.Helper()
	var network Network
	for _, node := range c.Nodes {
		proxy, err := NewProxy(node.URL().Host)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(proxy.Close)
		network = append(network, proxy)
	}
	return network
}

// URLs is [Cluster.URLs] through the network.
func (n Network) URLs() []string {
	var urls []string
	for _, proxy := range n {
		urls = append(urls, "nats://"+proxy.Address())
	}
	return urls
}

// Isolate parts the client from every node, as [Proxy.Isolate] does.
func (n Network) Isolate() {
	for _, proxy := range n {
		proxy.Isolate()
	}
}

// Rejoin undoes Isolate.
func (n Network) Rejoin() {
	for _, proxy := range n {
		proxy.Rejoin()
	}
}
