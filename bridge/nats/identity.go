package nats

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/wasmrouter/wasmrouter/bridge"
)

// A cluster has no ID, and many have the same name. So the ID of one of its servers
// stands for it: at first the least. But a server's ID is new each time that it starts,
// and links that were opened before and after a restart must agree. So each link tells
// newcomers what it has chosen, and they choose the same.

const (
	userInfoSubject = "$SYS.REQ.USER.INFO"
	// censusSubject is answered by every server, for a user of any account.
	censusSubject = "$SYS.REQ.ACCOUNT.PING.STATZ"
	// peersSubject is answered by every link that has chosen.
	peersSubject = nats.InboxPrefix + "wasmrouter.cluster" + rollCallSuffix
	// censusWait is how long answers may take. Nothing says how many there will be.
	censusWait = 300 * time.Millisecond
)

// brokerID names a server or cluster, and the account, since each account has subjects of its own.
func (l *link) brokerID(ctx context.Context) string {
	l.identify.Do(func() {
		// One opening that is given up must not spoil the answer for the others.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), maybeUnheard)
		defer cancel()
		server := l.core.ConnectedServerId()
		if l.isClustered() {
			server = l.agreeOnCluster(ctx)
		}
		var reply struct{ Data struct{ Account string } }
		switch {
		case l.request(ctx, nats.NewMsg(userInfoSubject), &reply) == nil && reply.Data.Account != "":
			l.id = "nats-" + bridge.KeyOf(server, reply.Data.Account).String()
		case l.endpoint.Username != "": // a user has one account
			l.id = "nats-" + bridge.KeyOf(server, "user", l.endpoint.Username).String()
		}
	})
	return l.id
}

// censusAnswer comes from a server, or with Chosen from a link to that server.
type censusAnswer struct {
	Server struct{ ID string }
	Chosen string
}

// agreeOnCluster returns the server ID that stands for the cluster.
func (l *link) agreeOnCluster(ctx context.Context) string {
	var own censusAnswer
	own.Server.ID = l.core.ConnectedServerId()
	servers, answers := map[string]bool{own.Server.ID: true}, l.census(ctx)
	for _, answer := range answers {
		if answer.Chosen == "" {
			servers[answer.Server.ID] = true
		}
	}
	for _, answer := range answers {
		// A link beyond a gateway or a leaf node hears the question too.
		if answer.Chosen != "" && servers[answer.Server.ID] {
			own.Chosen = min(cmp.Or(own.Chosen, answer.Chosen), answer.Chosen)
		}
	}
	own.Chosen = cmp.Or(own.Chosen, slices.Min(slices.Collect(maps.Keys(servers))))
	// If any of this fails, newcomers choose for themselves.
	word, _ := json.Marshal(own)
	_, _ = l.core.Subscribe(peersSubject, func(question *nats.Msg) { _ = question.Respond(word) })
	return own.Chosen
}

// census gathers what the cluster's servers and the other links say. One that may not ask hears nothing.
func (l *link) census(ctx context.Context) (heard []censusAnswer) {
	answers, err := l.core.SubscribeSync(l.core.NewInbox())
	if err != nil {
		return nil
	}
	defer answers.Unsubscribe() //nolint:errcheck // It fails only once the connection is closed.
	question, _ := json.Marshal(map[string]any{"cluster": l.core.ConnectedClusterName(), "exact_match": true, "include_unused": true})
	_ = l.core.PublishRequest(censusSubject, answers.Subject, question)
	_ = l.core.PublishRequest(peersSubject, answers.Subject, nil)
	_ = l.core.FlushWithContext(ctx) // so that the way to a distant cluster is no part of the wait
	ctx, cancel := context.WithTimeout(ctx, censusWait)
	defer cancel()
	for {
		var answer censusAnswer
		switch msg, err := answers.NextMsgWithContext(ctx); {
		case errors.Is(err, nats.ErrNoResponders):
		case err != nil:
			return heard
		case json.Unmarshal(msg.Data, &answer) == nil && answer.Server.ID != "":
			heard = append(heard, answer)
		}
	}
}
