package stomp_test

import (
	"errors"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestTransactionIsAllOrNothing(t *testing.T) {
	broker := testbroker.ActiveMQ.Shared(t)
	in, out := fill(t, broker.Queue(t), 6), broker.Queue(t)
	spec := transfer.SourceSpec(in.Address())
	spec.WindowBytes = 1 // The receipts then come behind messages that have no room.
	transactor, err := stomp.New(in.Endpoint()).(bridge.Transactional).OpenTransactor(patient(t), &spec)
	must(t, err)
	move := func(also ...bridge.Envelope) (bridge.Outcome, error) {
		got, err := transactor.Receive(patient(t), make([]bridge.Delivery, 0, 1))
		must(t, err)
		sends := append([]bridge.Envelope{{Address: out.Address(), Message: got[0].Message}}, also...)
		return transactor.Commit(patient(t), sends, []bridge.Tag{got[0].Tag})
	}
	for range 3 {
		if outcome, err := move(); outcome != bridge.Accepted || err != nil {
			t.Fatal(outcome, err)
		}
	}
	ended := message.Address{Kind: message.TemporaryQueue, Name: "ID:gone-1-1-1:1:1"}
	if outcome, err := move(bridge.Envelope{Address: ended, Message: numbered(0)}); outcome != bridge.TryLater || !errors.Is(err, bridge.ErrMissing) {
		t.Fatal(outcome, err)
	}
	must(t, transactor.Close())

	source := read(t, in.Endpoint(), spec)
	defer abandon(source)
	if got := numberOf(t, receive(t, source, 1)[0].Message); got != 3 {
		t.Errorf("the source goes on with message %d", got)
	}
	fill(t, out, 1)
	moved, err := transfer.Take(patient(t), stomp.New(out.Endpoint()), out.Address(), 4)
	must(t, err)
	for i, want := range []int{0, 1, 2, 0} {
		if got := numberOf(t, moved[i]); got != want {
			t.Errorf("got message %d where %d was due", got, want)
		}
	}
}

func TestRabbitMQHasNoTransactions(t *testing.T) {
	broker := stomp.New(testbroker.RabbitSTOMP.Shared(t).Topic(t).Endpoint())
	if _, err := broker.(bridge.Transactional).OpenTransactor(patient(t), nil); !errors.Is(err, bridge.ErrNoTransactions) {
		t.Error(err)
	}
}
