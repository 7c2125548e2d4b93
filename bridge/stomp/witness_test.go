package stomp

import (
	"errors"
	"testing"
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

// UseUpQuestions leaves a sink as after a run of sends that outran their witnesses.
func UseUpQuestions(opened bridge.Sink) {
	s, _ := opened.(*sink)
	s.questions.ReserveN(time.Now(), questionBurst)
}

// A queue cannot be made to outrun its witness, so this asks as the sink then would.
func TestAskingForAQueueTakesNoMessage(t *testing.T) {
	for _, kind := range []testbroker.Kind{testbroker.RabbitSTOMP, testbroker.RabbitSTOMPQuorum} {
		ctx, queue := t.Context(), kind.Shared(t).Queue(t)
		b := New(queue.Endpoint())
		opened, err := b.OpenSink(ctx, bridge.SinkSpec{Address: queue.Address()}, transfer.NewRecorder(1))
		if err != nil {
			t.Fatal(err)
		}
		s, _ := opened.(*sink)
		filled := transfer.Fill(ctx, b, queue.Address(), 1, func(int) *message.Message { return &message.Message{} })
		if err := errors.Join(filled, s.checkQueue(ctx), s.Close()); err != nil {
			t.Fatal(err)
		}
		if taken, err := transfer.Take(ctx, b, queue.Address(), 1); err != nil || taken[0].Redeliveries != 0 {
			t.Errorf("%s: got %+v, %v", kind.Name, taken, err)
		}
	}
}

func TestRabbitMQIsKnownWithoutItsName(t *testing.T) {
	c, err := connect(t.Context(), testbroker.RabbitSTOMP.Shared(t).Queue(t).Endpoint(), connectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer c.close()
	if dialectOf("", c.session) != rabbitMQ || dialectOf("", "session-1") != generic {
		t.Errorf("the session is %q", c.session)
	}
}
