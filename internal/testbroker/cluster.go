package testbroker

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const clusterSize = 3

// Cluster is three NATS servers that replicate JetStream. An election after the
// loss of a leader takes them 4 to 9 s, which no setting shortens. They drop a
// silent route or client after about 5 s.
type Cluster struct {
	// Nodes can be killed and started like any broker. A queue that is made on one
	// is a work queue with a replica on each, and has that node's URL.
	Nodes []*Node

	routes []clusterRoute

	mu       sync.Mutex
	isolated map[*Node]bool
}

// Node is one server of a cluster.
type Node struct {
	*Broker
	// ServerName is what the cluster calls it.
	ServerName string
}

// clusterRoute carries the connections that one node opens to another.
type clusterRoute struct {
	*Proxy
	from, to *Node
}

// The offsets of a node's ports, after the one for clients.
const (
	routePort = 1
	// deadPort is what a node advertises. Nothing listens there, so nodes that hear
	// of each other from a third cannot go round the proxies.
	deadPort = 2
)

// LaunchCluster starts a cluster, which the caller closes, and waits until it can replicate a stream.
func LaunchCluster() (*Cluster, error) {
	c := &Cluster{isolated: map[*Node]bool{}}
	if err := c.launch(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) launch() error {
	kind := NATS
	kind.Name, kind.queues = "nats-cluster", natsQueues{workQueue: true, cluster: c}
	for i := range clusterSize {
		node := &Node{ServerName: fmt.Sprint("node", i)}
		server, err := newServer(&product{name: "NATS " + node.ServerName, ready: natsReady, command: func(dir string, ports portBlock) (*exec.Cmd, error) {
			return natsCommand(dir, ports, c.configOf(node))
		}})
		if err != nil {
			return err
		}
		node.Broker = &Broker{Kind: kind, Server: server}
		c.Nodes = append(c.Nodes, node)
	}
	for _, from := range c.Nodes {
		for _, to := range c.Others(from) {
			proxy, err := NewProxy(to.ports.address(routePort))
			if err != nil {
				return err
			}
			c.routes = append(c.routes, clusterRoute{proxy, from, to})
		}
	}
	for _, node := range c.Nodes {
		if err := node.Start(); err != nil {
			return err
		}
	}
	// Nothing short of this shows that the nodes have a leader who knows them all.
	return c.retry(func(ctx context.Context, js jetstream.JetStream) error {
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "formed", Replicas: clusterSize, Storage: jetstream.MemoryStorage})
		if err != nil {
			return err
		}
		return js.DeleteStream(ctx, "formed")
	})
}

func (c *Cluster) configOf(node *Node) string {
	var routes []string
	for _, route := range c.routes {
		if route.from == node {
			routes = append(routes, fmt.Sprintf("%q", "nats://"+route.Address()))
		}
	}
	return fmt.Sprintf(`
server_name: %q
ping_interval: "2s"
ping_max: 2
cluster {
  name: "test", listen: %q, advertise: %q, no_advertise: true
  routes: [%s], pool_size: 1, ping_interval: "1s", ping_max: 3
}
`, node.ServerName, node.ports.address(routePort), node.ports.address(deadPort), strings.Join(routes, ", "))
}

// Close kills the nodes and removes their data.
func (c *Cluster) Close() {
	var closing sync.WaitGroup
	for _, node := range c.Nodes {
		closing.Go(node.Close)
	}
	closing.Wait()
	for _, route := range c.routes {
		route.Close()
	}
}

// Others returns the nodes but one.
func (c *Cluster) Others(node *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(other *Node) bool { return other == node })
}

// URLs has each node's address for clients, with no login. The nodes tell clients of no others.
func (c *Cluster) URLs() []string {
	var urls []string
	for _, node := range c.Nodes {
		urls = append(urls, node.URL().String())
	}
	return urls
}

// connectedURLs leaves out the nodes that are isolated.
func (c *Cluster) connectedURLs() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var urls []string
	for _, node := range c.Nodes {
		if !c.isolated[node] {
			urls = append(urls, node.URL().String())
		}
	}
	return urls
}

// Isolate silences all traffic between a node and the others. Its clients still reach it.
func (c *Cluster) Isolate(node *Node) { c.setIsolated(node, true, (*Proxy).Isolate) }

// Rejoin undoes Isolate.
func (c *Cluster) Rejoin(node *Node) { c.setIsolated(node, false, (*Proxy).Rejoin) }

func (c *Cluster) setIsolated(node *Node, isolated bool, apply func(*Proxy)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isolated[node] = isolated
	for _, route := range c.routes {
		if route.from == node && !c.isolated[route.to] || route.to == node && !c.isolated[route.from] {
			apply(route.Proxy)
		}
	}
}

// Leader waits until a stream has a leader among the nodes that are not isolated, and returns it.
func (c *Cluster) Leader(stream string) (*Node, error) {
	return c.awaitLeader(stream, func(*jetstream.PeerInfo) bool { return true })
}

// AwaitReplicas waits until every node has caught up with a stream, so that any one may fail.
func (c *Cluster) AwaitReplicas(stream string) error {
	_, err := c.awaitLeader(stream, func(peer *jetstream.PeerInfo) bool { return peer.Current && !peer.Offline })
	return err
}

func (c *Cluster) awaitLeader(name string, isFit func(follower *jetstream.PeerInfo) bool) (leader *Node, err error) {
	err = c.retry(func(ctx context.Context, js jetstream.JetStream) error {
		stream, err := js.Stream(ctx, name)
		if err != nil {
			return err
		}
		group := stream.CachedInfo().Cluster
		for _, follower := range group.Replicas {
			if !isFit(follower) {
				return fmt.Errorf("%s is behind with stream %s", follower.Name, name)
			}
		}
		at := slices.IndexFunc(c.Nodes, func(node *Node) bool { return node.ServerName == group.Leader })
		if at < 0 {
			return errors.New("stream " + name + " has no leader")
		}
		leader = c.Nodes[at]
		return nil
	})
	return leader, err
}

// retry outlasts elections, during which requests fail or get no answer.
func (c *Cluster) retry(request func(context.Context, jetstream.JetStream) error) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		err := withJetStream(c.connectedURLs(), func(js jetstream.JetStream) error { return request(ctx, js) })
		cancel()
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
