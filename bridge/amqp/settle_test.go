package amqp

import (
	"errors"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp/management"
	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestWhichBrokersGetAKey(t *testing.T) {
	for _, c := range []struct {
		product, host string
		window        time.Duration
		want          keyPlace
	}{
		{"apache-activemq-artemis", "mq", time.Minute, keyInArtemisProperty},
		{"apache-activemq-artemis", "mq", 0, keyNowhere},
		{"a gateway", "shop.servicebus.example", time.Minute, keyInMessageID},
		{"ActiveMQ", "mq", time.Minute, keyNowhere},
	} {
		b := broker{endpoint: bridge.Endpoint{URL: &url.URL{Host: c.host}, DuplicateWindow: c.window}}
		d, err := dialectOf(map[string]any{"product": c.product}, "")
		must(t, err)
		if got, err := b.keyPlace(d); got != c.want || errors.Is(err, bridge.ErrCannotSettle) != (got == keyNowhere) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func TestAKeyIsSeenByTheBrokerAndNotByTheNextRouter(t *testing.T) {
	key, d := bridge.KeyOf("key"), dialect{product: artemisProduct}
	own := message.Properties{{Name: bridge.ArtemisIDProperty, Value: message.StringValue("the producer's")}}
	for _, sent := range []*message.Message{{ID: "m1"}, {ID: "ID:AMQP_ULONG:7", Properties: own}, {ID: bridge.KeyOf("earlier").ID()}} {
		sent.Kind, sent.Body = message.Text, []byte("text")
		for place, want := range map[keyPlace][2]bool{keyNowhere: {}, keyInArtemisProperty: {true, false}, keyInMessageID: {false, true}} {
			e := newEncoder(d, orders)
			e.keyPlace = place
			parts, err := e.marshal(sent, key)
			must(t, err)
			var native amqp.Message
			must(t, native.UnmarshalBinary(slices.Concat(parts[:]...)))
			property, hasProperty := native.ApplicationProperties[bridge.ArtemisIDProperty]
			if [2]bool{hasProperty, native.Properties.MessageID == key.ID()} != want || hasProperty && property != key.ID() {
				t.Errorf("place %d: the broker sees %v and %v", place, native.Properties.MessageID, native.ApplicationProperties)
			}
			got, _, err := d.decode(slices.Concat(parts[:]...))
			must(t, err)
			if differences := bridgetest.Differences(sent, got); len(differences) > 0 || len(got.Properties) != len(sent.Properties) {
				t.Errorf("place %d: %v %v", place, differences, got.Properties)
			}
		}
	}
}

func TestABrokerThatNamesNoProductIsTakenAtTheUsersWord(t *testing.T) {
	ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	endpoint, key := relay(t, queue, "product", "prodigy", nil), bridge.KeyOf("key")
	spec := bridge.SinkSpec{Address: message.Address{Name: management.QueueAddress(queue.Name)}, Sender: bridge.KeyOf("sender")}
	recorder := transfer.NewRecorder(1)
	_, err := New(endpoint).OpenSink(ctx, spec, recorder)
	mustMention(t, err, "set duplicate_window")

	endpoint.DuplicateWindow = 10 * time.Minute
	sink, err := New(endpoint).OpenSink(ctx, spec, recorder)
	must(t, err)
	defer sink.Close()
	settler := sink.(bridge.Settler)
	for age, want := range map[time.Duration]bridge.Verdict{time.Minute: bridge.Covered, 6 * time.Minute: bridge.Unsettled, -time.Minute: bridge.Unsettled} {
		got, err := settler.Settle(ctx, bridge.Doubt{Mark: settler.Mark(), SentAt: time.Now().Add(-age), Keys: []bridge.Key{key}})
		if err != nil || !slices.Equal(got, []bridge.Verdict{want}) {
			t.Errorf("after %v: got %v, %v", age, got, err)
		}
	}

	must(t, sink.Send(ctx, []bridge.Envelope{{Key: key, Message: &message.Message{ID: "m1"}}}))
	receiver, err := plainSession(t, queue).NewReceiver(ctx, spec.Address.Name, nil)
	must(t, err)
	seen, err := receiver.Receive(ctx, nil)
	must(t, err)
	if seen.Properties.MessageID != key.ID() {
		t.Errorf("the broker got the ID %v", seen.Properties.MessageID)
	}
	must(t, receiver.Close(ctx))

	source := openSource(t, New(endpoint), transfer.SourceSpec(spec.Address))
	got := receive(t, source, 1)[0]
	if got.Message.ID != "m1" {
		t.Errorf("the next router reads the ID %q", got.Message.ID)
	}
	must(t, errors.Join(source.Ack([]bridge.Tag{got.Tag}), source.Flush(ctx)))
}
