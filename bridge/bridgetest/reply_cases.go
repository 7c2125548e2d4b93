package bridgetest

import (
	"time"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
)

func requestAndReply(t *trial) {
	declared := t.broker.Queue(t)
	requester, responder := t.reach(declared), t.reach(declared)
	replies := t.read(target{requester.Broker, message.Address{Kind: message.TemporaryQueue}}, mayLose("replies"))
	request := numbered(0)
	request.ReplyTo = replies.Traits().ReplyAddress
	t.write(requester).accept(request)

	received := t.read(responder).expect(0, 1)
	t.cameFrom(responder, received)
	replyTo := received[0].Message.ReplyTo
	if !replyTo.IsTemporary() {
		t.Fatalf("the ReplyTo %q arrived as %q", request.ReplyTo, replyTo)
	}
	t.fill(target{responder.Broker, replyTo}, 1, 4)
	replies.consume(1, 4)
}

func peekTakesNothing(t *trial) {
	queue := t.reach(t.filled(30))
	for range 2 {
		source := t.read(queue, func(spec *bridge.SourceSpec) { spec.Peek = true })
		source.expect(0, 30)
		t.must(source.close())
	}
	t.read(queue).consume(0, 30)
}

// deliveryTime must be either kept to or carried along.
func deliveryTime(t *trial) {
	queue := t.reach(t.broker.Queue(t))
	source, sink := t.read(queue), t.write(queue)
	delays, delay := sink.Traits().Delays, time.Hour
	if delays {
		delay = shortTimeout
	}
	due := message.TimeOf(time.Now().Add(delay))
	for number := range 5 {
		m := numbered(number)
		m.DeliveryTime = due
		sink.accept(m)
	}
	first := source.expect(0, 1)[0].Message
	if early := due - message.Now(); delays && early > 50 {
		t.Errorf("a message came %d ms early", early)
	}
	if !delays && first.DeliveryTime != due {
		t.Errorf("the delivery time %d arrived as %d", due, first.DeliveryTime)
	}
	source.expect(1, 5)
}
