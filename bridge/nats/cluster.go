package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// In a cluster, a stream or consumer can lose its leader while the connection is
// well. What was on its way to that leader is then dropped without a word, and so
// is a request during the election, or to a node that is cut off from the rest. A
// leader that is cut off goes on answering for 10 to 20 s, but commits nothing.

const (
	// leaderPatience is the shortest wait before an election, so giving up sooner would gain nothing.
	leaderPatience = 4 * time.Second
	// leaderCheck is the pause between looks at a leader.
	leaderCheck = 2 * time.Second
)

var (
	errUnanswered = fmt.Errorf("the cluster has not answered in %s: it may be electing a leader, or this node may be cut off", leaderPatience)
	errNotLed     = errors.New("has no leader that is in touch with most of its replicas")
	errNewLeader  = errors.New("has a new leader")
)

func (l *link) isClustered() bool { return l.core.ConnectedClusterName() != "" }

// ask makes one request of JetStream, and gives it up early in a cluster.
func ask[T any](ctx context.Context, l *link, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := l.bounded(ctx)
	defer cancel()
	if !l.isClustered() {
		return request(ctx)
	}
	asking, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer time.AfterFunc(leaderPatience, func() {
		_ = l.core.FlushWithContext(asking) // the answer may only be waiting behind deliveries
		giveUp(errUnanswered)
	}).Stop()
	answer, err := request(asking)
	if err != nil && errors.Is(context.Cause(asking), errUnanswered) {
		err = errUnanswered
	}
	return answer, err
}

// term is one server's spell as the leader of a stream or consumer.
type term struct {
	leader string
	// since is in nanoseconds on its clock, and zero if it does not say.
	since int64
}

func termOf(group *jetstream.ClusterInfo) (t term) {
	if group != nil {
		t.leader = group.Leader
		if group.LeaderSince != nil {
			t.since = group.LeaderSince.UnixNano()
		}
	}
	return t
}

// check fails once the term is over.
func (t term) check(group *jetstream.ClusterInfo) error {
	switch {
	case !isLed(group):
		return errNotLed
	case termOf(group) != t:
		return errNewLeader
	}
	return nil
}

func isReplicated(group *jetstream.ClusterInfo) bool { return group != nil && len(group.Replicas) > 0 }

func isLed(group *jetstream.ClusterInfo) bool {
	return !isReplicated(group) || hasHeardQuorum(group, leaderPatience)
}

// hasHeardQuorum reports whether the leader has lately heard from enough followers to commit.
func hasHeardQuorum(group *jetstream.ClusterInfo, within time.Duration) bool {
	heard := 1
	for _, follower := range group.Replicas {
		if 0 < follower.Active && follower.Active < within { // zero is for one never heard
			heard++
		}
	}
	return group.Leader != "" && 2*heard > 1+len(group.Replicas)
}
