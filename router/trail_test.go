package router

import (
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
)

// Where a broker has no ID and the lap goes through other processes, only the log's mark is left to go by.
func TestARouteWithReplicasKnowsAMessageThatComesRound(t *testing.T) {
	published := &message.Message{Destination: message.Address{Kind: message.Topic, Name: "news"}, Body: []byte("text")}
	route := site{sharedLog: "one"}
	sent := sealTrail(route.arrived(published))
	if route.hasPassed(published) || !route.hasPassed(sent) {
		t.Error("the first lap is stopped, or the second is not")
	}
	if (site{sharedLog: "another"}).hasPassed(sent) {
		t.Error("another route takes the message for its own")
	}
	answer := sent.Clone()
	if answer.Body = []byte("answer"); route.hasPassed(answer) {
		t.Error("a new message with the copied trail is stopped")
	}
}
