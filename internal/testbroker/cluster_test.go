package testbroker

import "testing"

// The others elect a new leader only if no connection goes round the proxies.
func TestIsolatedLeaderIsReplacedAndCatchesUp(t *testing.T) {
	t.Parallel()
	cluster := PrivateCluster(t)
	queue := cluster.Queue(t)
	first := cluster.MustLeader(t, queue.Name)
	cluster.Isolate(first)
	if cluster.MustLeader(t, queue.Name) == first {
		t.Fatal("the others still hear the isolated leader")
	}
	cluster.Rejoin(first)
	if err := cluster.AwaitReplicas(queue.Name); err != nil {
		t.Fatal(err)
	}
}
