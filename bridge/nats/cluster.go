package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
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
	return group.Leader != "" && 2*(1+len(followersHeard(group, within))) > 1+len(group.Replicas)
}

func followersHeard(group *jetstream.ClusterInfo, within time.Duration) (names []string) {
	for _, follower := range group.Replicas {
		if 0 < follower.Active && follower.Active < within { // zero is for one never heard
			names = append(names, follower.Name)
		}
	}
	return names
}

// censusSubject is answered by every server, for a user of any account.
const censusSubject = "$SYS.REQ.ACCOUNT.PING.STATZ"

// census returns the IDs of the cluster's servers by their names, once it has enough
// of them or the wait is over. A server's ID is new each time that it starts.
func (l *link) census(ctx context.Context, wait time.Duration, isEnough func(ids map[string]string) bool) map[string]string {
	ids := map[string]string{}
	if denial := l.core.LastError(); denial != nil && strings.Contains(denial.Error(), censusSubject) {
		return ids
	}
	answers, err := l.core.SubscribeSync(l.core.NewInbox())
	if err != nil {
		return ids
	}
	defer answers.Unsubscribe() //nolint:errcheck // It fails only once the connection is closed.
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	question, _ := json.Marshal(map[string]any{"cluster": l.core.ConnectedClusterName(), "exact_match": true, "include_unused": true})
	_ = l.core.PublishRequest(censusSubject, answers.Subject, question) // then nobody answers
	for !isEnough(ids) {
		msg, err := answers.NextMsgWithContext(ctx)
		if err != nil {
			break
		}
		var answer struct{ Server struct{ Name, ID string } }
		if json.Unmarshal(msg.Data, &answer) == nil && answer.Server.ID != "" {
			ids[answer.Server.Name] = answer.Server.ID
		}
	}
	return ids
}

// firstServerID stands for the whole cluster: the least of its servers' IDs. The
// cluster's name would not do, since many have the same.
func (l *link) firstServerID(ctx context.Context) string {
	first := l.core.ConnectedServerId()
	if l.isClustered() {
		// Nothing says how many servers there are.
		for _, id := range l.census(ctx, 300*time.Millisecond, func(map[string]string) bool { return false }) {
			first = min(first, id)
		}
	}
	return first
}
