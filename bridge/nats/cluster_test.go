package nats_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	natsbridge "github.com/wasmrouter/wasmrouter/bridge/nats"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

// clusterFixture is a replicated work queue, reached through a node that does not lead it.
type clusterFixture struct {
	*fixture
	cluster *testbroker.Cluster
	leader  *testbroker.Node
}

func onCluster(t *testing.T) *clusterFixture {
	t.Parallel()
	cluster := testbroker.PrivateCluster(t)
	queue := cluster.Queue(t)
	leader := cluster.MustLeader(t, queue.Name)
	endpoint := queue.Endpoint()
	// With this timeout, whatever ends within the test was noticed in some other way.
	endpoint.URL, endpoint.Timeout = cluster.Others(leader)[0].URL(), time.Hour
	f := newFixture(t, endpoint, queue.Name)
	f.check(cluster.AwaitReplicas(queue.Name))
	f.stream = must(f.js.Stream(f.ctx, queue.Name))
	return &clusterFixture{f, cluster, leader}
}

// settleEventually outlasts an election, as the engine does.
func (f *clusterFixture) settleEventually(doubt bridge.Doubt) (verdicts []bridge.Verdict) {
	f.await("the doubt is settled", func() bool {
		sink, err := f.newProcess().OpenSink(f.ctx, bridge.SinkSpec{Address: f.address(), Sender: bridge.KeyOf(f.subject)}, transfer.NewRecorder(0))
		if err == nil {
			defer sink.Close()
			verdicts, err = sink.(bridge.Settler).Settle(f.ctx, doubt)
		}
		return err == nil
	})
	return verdicts
}

// The new leader may have caught up from a snapshot, which has no IDs of consumed messages.
func TestANewLeadersTableProvesArrivalButNoAbsence(t *testing.T) {
	f := onCluster(t)
	doubt := f.leaveDoubt(f.newProcess(), 1, 2)
	f.check(f.stream.Purge(f.ctx))
	f.leader.Kill()
	if got := f.settleEventually(doubt); !slices.Equal(got, []bridge.Verdict{bridge.Arrived, bridge.Absent}) {
		t.Errorf("with every sequence accounted for, the verdicts are %v", got)
	}
	f.publish(7, 7) // another sender's, so that counting proves nothing
	f.check(f.stream.Purge(f.ctx))
	if got := f.settleEventually(doubt); !slices.Equal(got, []bridge.Verdict{bridge.Arrived, bridge.Unsettled}) {
		t.Errorf("the verdicts are %v", got)
	}
}

func TestARestartedClusterProvesNoAbsence(t *testing.T) {
	f := onCluster(t)
	doubt := f.leaveDoubt(f.newProcess(), 1, 2)
	f.publish(7, 7)
	f.check(f.stream.Purge(f.ctx))
	for _, node := range f.cluster.Nodes {
		node.Stop()
	}
	for _, node := range f.cluster.Nodes {
		f.check(node.Start())
	}
	if got := f.settleEventually(doubt); slices.Contains(got, bridge.Absent) {
		t.Errorf("the verdicts are %v", got)
	}
}

func TestALeaderThatIsCutOffIsNoticed(t *testing.T) {
	f := onCluster(t)
	doubt := f.leaveDoubt(f.newProcess(), 0, 1)
	throughFollower := f.write()
	f.endpoint.URL = f.leader.URL()
	throughLeader, source := f.write(), f.read()
	settler, _ := f.settler(f.newProcess())
	defer settler.Close()

	f.cluster.Isolate(f.leader)
	// It still answers, but cannot know what the others are storing.
	doubt.Keys = []bridge.Key{numbers(2, 2)[0].Key}
	if verdicts, err := settler.Settle(f.ctx, doubt); err == nil {
		t.Errorf("the verdicts are %v", verdicts)
	}
	for _, sink := range []*writing{throughFollower, throughLeader} {
		f.check(sink.Send(f.ctx, numbers(1, 1)))
		f.await("the sink breaks", func() bool { return len(sink.recorder.Failure) > 0 })
	}
	source.expectBreak("consumer")
}

func TestAConsumerWithANewLeaderGoesOnInOrder(t *testing.T) {
	f := onCluster(t)
	f.publish(1, 6)
	source := f.read(window(3))
	source.expect(1, 3)
	must(f.core.RequestWithContext(f.ctx, "$JS.API.CONSUMER.LEADER.STEPDOWN."+f.subject+"."+f.consumers()[0].Name, nil))
	source.expectBreak("consumer")
	f.await("the consumer has a leader", func() bool {
		source, _ = f.tryRead()
		return source != nil
	})
	source.expect(1, 6)
}

func TestAClusterIsOneBrokerThroughARollingRestart(t *testing.T) {
	f := onCluster(t)
	// The sink stays open, as a route's does.
	idAt := func(node *testbroker.Node) (id string) {
		spec := bridge.SinkSpec{Address: message.Address{Kind: message.Topic, Name: "news"}}
		f.await("the node knows the cluster's streams", func() bool {
			sink, err := natsbridge.New(node.MissingQueue(testbroker.QueueOptions{}).Endpoint()).OpenSink(f.ctx, spec, transfer.NewRecorder(0))
			if err == nil {
				id = sink.Traits().BrokerID
				t.Cleanup(func() { _ = sink.Close() })
			}
			return err == nil
		})
		return id
	}
	first := idAt(f.cluster.Nodes[2])
	if other := idAt(testbroker.SharedCluster(t).Nodes[0]); first == "" || other == first {
		t.Errorf("two clusters of one name have the IDs %q and %q", first, other)
	}
	for i, node := range f.cluster.Nodes {
		node.Stop()
		f.check(node.Start())
		f.check(f.cluster.AwaitReplicas(f.subject))
		if id := idAt(node); id != first {
			t.Errorf("after its restart, node %d has the ID %q and not %q", i, id, first)
		}
	}
}

// The end of a pull comes ahead of its deliveries, and must not be taken for room to ask for more.
func TestAClusterKeepsToTheWindowsBytes(t *testing.T) {
	t.Parallel()
	const count, size, limit = 300, 16 << 10, 128 << 10
	queue := testbroker.SharedCluster(t).Queue(t)
	f := newFixture(t, queue.Endpoint(), queue.Name)
	f.check(transfer.Fill(f.ctx, f.newProcess(), f.address(), count, func(int) *message.Message { return &message.Message{Body: make([]byte, size)} }))
	source := f.read(func(spec *bridge.SourceSpec) { spec.WindowBytes = limit })
	source.next()
	held := 1
	for more := true; more; {
		quiet, cancel := context.WithTimeout(f.ctx, 300*time.Millisecond)
		batch, _ := source.Receive(quiet, make([]bridge.Delivery, 0, count))
		cancel()
		held, more = held+len(batch), len(batch) > 0
	}
	if held*size > limit+size {
		t.Errorf("%d bytes were delivered into a window of %d", held*size, limit)
	}
}
