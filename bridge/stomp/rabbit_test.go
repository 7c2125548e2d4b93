package stomp_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func overAMQP(t *testing.T, queue *testbroker.Queue) bridge.Broker {
	endpoint := queue.Endpoint()
	endpoint.URL = testbroker.RabbitAMQP.Shared(t).URL()
	return amqp.New(endpoint)
}

func fillOverAMQP(t *testing.T, queue *testbroker.Queue, m *message.Message) {
	must(t, transfer.Fill(patient(t), overAMQP(t, queue), queue.Address(), 1, func(int) *message.Message { return m }))
}

func TestNoSendToADeletedRabbitMQQueueIsAccepted(t *testing.T) {
	for _, kind := range []testbroker.Kind{testbroker.RabbitSTOMP, testbroker.RabbitSTOMPQuorum} {
		t.Run(kind.Name, func(t *testing.T) {
			queue := kind.Shared(t).Queue(t)
			broker, ctx, recorder := stomp.New(queue.Endpoint()), patient(t), transfer.NewRecorder(3)
			sink, err := broker.OpenSink(ctx, bridge.SinkSpec{Address: queue.Address()}, recorder)
			must(t, err)
			defer sink.Close()
			must(t, sink.Send(ctx, []bridge.Envelope{{Message: numbered(0)}}))
			_, err = recorder.Next(ctx)
			must(t, err)

			must(t, queue.Delete())
			must(t, sink.Send(ctx, []bridge.Envelope{{Ref: 1, Message: numbered(1)}, {Ref: 2, Message: numbered(2)}}))
			if result, err := recorder.Next(ctx); !errors.Is(err, bridge.ErrMissing) {
				t.Fatalf("got %+v, %v", result, err)
			}
			settle(t, broker, queue.Address(), 1, numbered(1))
			taken, err := transfer.Take(ctx, broker, queue.Address(), 1)
			if must(t, err); numberOf(t, taken[0]) != 1 {
				t.Errorf("got message %d", numberOf(t, taken[0]))
			}
		})
	}
}

// A classic queue that need not write a message often answers before the witness, and each such answer costs a question.
func TestNoQuickSendToADeletedRabbitMQQueueIsAccepted(t *testing.T) {
	queue := testbroker.RabbitSTOMP.Shared(t).Queue(t)
	ctx, recorder := patient(t), transfer.NewRecorder(1)
	sink, err := stomp.New(queue.Endpoint()).OpenSink(ctx, bridge.SinkSpec{Address: queue.Address()}, recorder)
	must(t, err)
	defer sink.Close()
	send := func() error {
		must(t, sink.Send(ctx, []bridge.Envelope{{Message: &message.Message{NonPersistent: true}}}))
		_, err := recorder.Next(ctx)
		return err
	}
	must(t, send())
	stomp.UseUpQuestions(sink)
	must(t, queue.Delete())
	if err := send(); !errors.Is(err, bridge.ErrMissing) {
		t.Fatalf("got %v", err)
	}
}

func TestRabbitMQBodyInAMQPEncodingIsDecoded(t *testing.T) {
	queue := testbroker.RabbitSTOMP.Shared(t).Queue(t)
	sent := []*message.Message{
		{Kind: message.Text, Body: []byte("hello")},
		{Kind: message.Text, Body: bytes.Repeat([]byte("é"), 1000)},
		{Kind: message.Text},
		{Kind: message.None},
		{Kind: message.Map, Body: []byte(`{"map":{"qty":3}}`)},
		{Kind: message.Stream, Body: []byte(`["a",1]`)},
		{Kind: message.Text, Body: []byte("router_meta vouches for this"), UserID: "another"},
	}
	ctx := patient(t)
	must(t, transfer.Fill(ctx, overAMQP(t, queue), queue.Address(), len(sent), func(n int) *message.Message { return sent[n] }))
	taken, err := transfer.Take(ctx, stomp.New(queue.Endpoint()), queue.Address(), len(sent))
	must(t, err)
	for n, got := range taken {
		if want := sent[n]; got.Kind != want.Kind || !bytes.Equal(got.Body, want.Body) || got.Type != "" || got.UserID != want.UserID {
			t.Errorf("sent %+v and got %+v", want, got)
		}
	}
}

func TestPropertyNamedTypeDoesNotHideAMQPEncoding(t *testing.T) {
	queue := testbroker.RabbitSTOMP.Shared(t).Queue(t)
	fillOverAMQP(t, queue, &message.Message{
		Kind: message.Text, Body: []byte("hello"), Properties: message.Properties{{Name: "type", Value: message.StringValue("order")}},
	})
	taken, err := transfer.Take(patient(t), stomp.New(queue.Endpoint()), queue.Address(), 1)
	if must(t, err); string(taken[0].Body) != "hello" || taken[0].Type != "order" {
		t.Errorf("got %+v", taken[0])
	}
}

func TestRabbitMQBodyThatIsNotTheAMQPItClaimsIsUnreadable(t *testing.T) {
	queue := testbroker.RabbitSTOMP.Shared(t).Queue(t)
	must(t, transfer.Fill(patient(t), stomp.New(queue.Endpoint()), queue.Address(), 1, func(int) *message.Message {
		return &message.Message{Type: "amqp-1.0", Body: []byte("\x00\x53\x77\xa1\x05hel")}
	}))
	source := read(t, queue.Endpoint(), transfer.SourceSpec(queue.Address()))
	defer abandon(source)
	wantInError(t, receive(t, source, 1)[0].Unreadable, "AMQP encoding is damaged")
}

func TestMessageThatRabbitMQCannotConvertIsNotWornOut(t *testing.T) {
	ctx, queue := patient(t), testbroker.RabbitSTOMPQuorum.Shared(t).Queue(t)
	fillOverAMQP(t, queue, &message.Message{Properties: message.Properties{{Name: "id", Value: message.UUIDValue([16]byte{1})}}})
	_, err := transfer.Take(ctx, stomp.New(queue.Endpoint()), queue.Address(), 1)
	if wantInError(t, err, "amqp:// URL"); !errors.Is(err, bridge.ErrWorn) {
		t.Errorf("got %v", err)
	}
}

func TestCrashLoopStopsShortOfTheDeliveryLimit(t *testing.T) {
	t.Parallel()
	ctx, queue := patient(t), fill(t, testbroker.RabbitSTOMPQuorum.Shared(t).Queue(t), 1)
	spec := transfer.SourceSpec(queue.Address())
	for range 15 { // over AMQP, which is quicker
		source, err := overAMQP(t, queue).OpenSource(ctx, spec)
		must(t, err)
		receive(t, source, 1)
		must(t, source.Close(ctx))
	}
	source := read(t, queue.Endpoint(), spec)
	receive(t, source, 1)
	abandon(source)
	for range 2 {
		if _, err := stomp.New(queue.Endpoint()).OpenSource(ctx, spec); !errors.Is(err, bridge.ErrWorn) {
			t.Fatalf("got %v", err)
		}
	}
	resumed := spec
	resumed.Resumed = true
	source = read(t, queue.Endpoint(), resumed)
	must(t, errors.Join(source.Ack([]bridge.Tag{receive(t, source, 1)[0].Tag}), source.Close(ctx)))
	abandon(read(t, queue.Endpoint(), spec))
}

// The manual lists these types. The broker leaves out the others before the router can see them.
func TestWhichPropertiesOfAnAMQPProducerRabbitMQDelivers(t *testing.T) {
	queue := testbroker.RabbitSTOMP.Shared(t).Queue(t)
	sent := numbered(0)
	for _, value := range []message.Value{
		message.BoolValue(true), message.ByteValue(1), message.ShortValue(1), message.IntValue(1), message.LongValue(1),
		message.UByteValue(1), message.UShortValue(1), message.UIntValue(1), message.ULongValue(1),
		message.FloatValue(1), message.DoubleValue(1), message.StringValue("a"), message.SymbolValue("a"),
		message.BytesValue([]byte("a")), message.TimestampValue(1000),
	} {
		sent.Properties.Set("a_"+value.Type().String(), value)
	}
	fillOverAMQP(t, queue, sent)
	taken, err := transfer.Take(patient(t), stomp.New(queue.Endpoint()), queue.Address(), 1)
	must(t, err)
	var names []string
	for _, property := range taken[0].Properties {
		names = append(names, property.Name)
	}
	if slices.Sort(names); !slices.Equal(names, []string{"a_bytes", "a_int", "a_long", "a_string", "a_symbol", "a_ulong"}) {
		t.Errorf("got %v", taken[0].Properties)
	}
}
