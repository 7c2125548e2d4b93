package e2e

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestEachRequesterGetsItsOwnReply(t *testing.T) {
	t.Parallel()
	for i, near := range testbroker.Kinds {
		far := testbroker.Kinds[(i+1)%len(testbroker.Kinds)]
		t.Run(near.Name+" to "+far.Name, func(t *testing.T) {
			from, to := near.Shared(t).Queue(t), far.Shared(t).Queue(t)
			startRouter(t, routeConfig(from, to))

			requesters := map[string]bridge.Source{}
			for _, name := range []string{"first", "second"} {
				spec := transfer.SourceSpec(message.Address{Kind: message.TemporaryQueue})
				spec.MayLose = true
				replies, err := bridgeTo(t, from).OpenSource(patient(t), spec)
				must(t, err)
				t.Cleanup(func() { _ = replies.Close(patient(t)) })
				requesters[name] = replies
				send(t, from, &message.Message{CorrelationID: "1", ReplyTo: replies.Traits().ReplyAddress, Body: []byte(name)})
			}
			for _, request := range take(t, to, 2) {
				must(t, transfer.Fill(patient(t), bridgeTo(t, to), request.ReplyTo, 1, func(int) *message.Message {
					return &message.Message{CorrelationID: request.CorrelationID, Body: append([]byte("for "), request.Body...)}
				}))
			}
			for name, replies := range requesters {
				got, err := replies.Receive(patient(t), make([]bridge.Delivery, 0, 1))
				must(t, err)
				if reply := got[0].Message; string(reply.Body) != "for "+name || reply.CorrelationID != "1" {
					t.Errorf("%s got %q, correlated by %q", name, reply.Body, reply.CorrelationID)
				}
			}
		})
	}
}
