package amqp

import (
	"errors"
	"net/url"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestRepliesReachAPlainClient(t *testing.T) {
	for name, options := range map[string]*amqp.ReceiverOptions{
		"dynamic link": {DynamicAddress: true, SourceCapabilities: []string{"temporary-queue"}, SourceExpiryPolicy: amqp.ExpiryPolicyLinkDetach},
		"direct reply-to": {
			DynamicAddress: true, SourceCapabilities: []string{"rabbitmq:volatile-queue"}, SourceExpiryPolicy: amqp.ExpiryPolicyLinkDetach,
			RequestedSenderSettleMode: amqp.SenderSettleModeSettled.Ptr(),
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
			broker, session := New(queue.Endpoint()), plainSession(t, queue)
			replies, err := session.NewReceiver(ctx, "", options)
			must(t, err)
			requests, err := session.NewSender(ctx, management.QueueAddress(queue.Name), nil)
			must(t, err)
			must(t, requests.Send(ctx, &amqp.Message{Properties: &amqp.MessageProperties{ReplyTo: new(replies.Address()), CorrelationID: ""}, Value: "?"}, nil))

			taken, err := transfer.Take(ctx, broker, queue.Address(), 1)
			must(t, err)
			request := taken[0]
			if !request.ReplyTo.IsTemporary() {
				t.Fatalf("the ReplyTo is %v", request.ReplyTo)
			}
			must(t, transfer.Fill(ctx, broker, request.ReplyTo, 1, func(int) *message.Message { return request }))
			reply, err := replies.Receive(ctx, nil)
			must(t, err)
			sent, _ := url.PathUnescape(replies.Address())
			seen, _ := url.PathUnescape(*reply.Properties.ReplyTo)
			if p := reply.Properties; seen != sent || p.CorrelationID != "" || p.MessageID != nil || len(reply.ApplicationProperties) > 0 {
				t.Errorf("the client sees %+v and %v", p, reply.ApplicationProperties)
			}
		})
	}
}

func TestReplyQueueEndsWithItsSource(t *testing.T) {
	ctx := patient(t)
	broker := New(testbroker.RabbitAMQP.Shared(t).Topic(t).Endpoint())
	source := openSource(t, broker, transfer.SourceSpec(message.Address{Kind: message.TemporaryQueue}))
	spec, recorder := bridge.SinkSpec{Address: source.Traits().ReplyAddress}, transfer.NewRecorder(1)
	sink, err := broker.OpenSink(ctx, spec, recorder)
	must(t, err)
	defer sink.Close()
	must(t, source.Close(ctx))

	for err == nil {
		var result bridge.Result
		if err = sink.Send(ctx, []bridge.Envelope{{Message: withID(0)}}); err == nil {
			result, err = recorder.Next(ctx)
		}
		err = errors.Join(err, result.Reason)
	}
	if !errors.Is(err, bridge.ErrMissing) {
		t.Errorf("sending: %v", err)
	}
	if _, err := broker.OpenSink(ctx, spec, recorder); !errors.Is(err, bridge.ErrMissing) {
		t.Errorf("opening: %v", err)
	}
}

func TestPeekIsRefusedWhereItCouldDiscard(t *testing.T) {
	queue := testbroker.RabbitAMQPQuorum.Shared(t).Queue(t)
	spec := transfer.SourceSpec(queue.Address())
	spec.Peek = true
	_, err := New(queue.Endpoint()).OpenSource(patient(t), spec)
	mustMention(t, err, "x-delivery-limit")
}
