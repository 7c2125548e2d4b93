package stomp_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/stomp"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

func TestQueueNameIsTakenAsItIsOrBlamed(t *testing.T) {
	for _, c := range []struct {
		kind testbroker.Kind
		bad  []string
	}{
		{testbroker.ActiveMQ, []string{"a,/topic/b", "a?b=c", "a.*", "a.>", " a", "a\x01", strings.Repeat(":", 6000)}},
		{testbroker.RabbitSTOMP, []string{"a\nb", "a\r", "a%2Fb", "amq.reserved", strings.Repeat("n", 256)}},
	} {
		ctx, queue := patient(t), c.kind.Shared(t).Queue(t)
		broker, awkward := stomp.New(queue.Endpoint()), message.Address{Kind: message.Queue, Name: queue.Name + `/topic://a\c\\ é😀%#;z`}
		must(t, transfer.Fill(ctx, broker, awkward, 1, numbered))
		_, err := transfer.Take(ctx, broker, awkward, 1)
		must(t, err)
		for _, name := range c.bad {
			_, err := broker.OpenSink(ctx, bridge.SinkSpec{Address: message.Address{Kind: message.Queue, Name: name}}, nil)
			if !errors.Is(err, bridge.ErrBadAddress) {
				t.Errorf("%s, %.20q: got %v", c.kind.Name, name, err)
			}
		}
	}
}

func TestActiveMQGetsASelectorAsItIsWritten(t *testing.T) {
	const awkward = "a:b\\c\\n\né😀"
	ctx, queue := patient(t), testbroker.ActiveMQ.Shared(t).Queue(t)
	broker, spec := stomp.New(queue.Endpoint()), transfer.SourceSpec(queue.Address())
	must(t, transfer.Fill(ctx, broker, queue.Address(), 2, func(i int) *message.Message {
		m := numbered(i)
		m.Properties.Set("p", message.UntypedValue([]string{"other", awkward}[i]))
		return m
	}))
	spec.Selector = "p = '" + strings.Repeat("x", 10<<10) + "'"
	_, err := broker.OpenSource(ctx, spec)
	wantInError(t, err, `"selector" is too long`)

	spec.Selector = "p =\r\n'" + awkward + "'"
	source := read(t, queue.Endpoint(), spec)
	defer abandon(source)
	if got := numberOf(t, receive(t, source, 1)[0].Message); got != 1 {
		t.Errorf("got message %d", got)
	}
}

func TestPasswordReachesABrokerThatReadsEscapesAndOneThatDoesNot(t *testing.T) {
	const password = `pä:ss\n\`
	// The mock's reader unescapes. So a broker that does not would have the password if this one has that.
	for _, wanted := range []string{password, "pä:ss\n\\"} {
		endpoint := mock{intercept: func(peer net.Conn, f *frame.Frame) bool {
			refused := f.Command == frame.CONNECT && f.Header.Get(frame.Passcode) != wanted
			if refused {
				fmt.Fprint(peer, "ERROR\nmessage:no entry\n\n\x00")
			}
			return refused
		}}.start(t)
		endpoint.Password = password
		must(t, transfer.Fill(patient(t), stomp.New(endpoint), mockQueue, 1, numbered))
		for wrong, reason := range map[bridge.Secret]string{"secret ": "white space", "secret\n": "line break"} {
			endpoint.Password = wrong
			wantInError(t, transfer.Fill(patient(t), stomp.New(endpoint), mockQueue, 1, numbered), reason)
		}
	}
}

func TestPortOfAnotherProtocolIsNamed(t *testing.T) {
	openWire := mock{intercept: func(peer net.Conn, _ *frame.Frame) bool {
		_, _ = io.WriteString(peer, "\x00\x00\x01\x52\x01ActiveMQ\x00\x00\x00\x0c")
		return true
	}}.start(t)
	for protocol, endpoint := range map[string]bridge.Endpoint{
		"OpenWire": openWire, "AMQP": testbroker.RabbitAMQP.Shared(t).Queue(t).Endpoint(), "NATS": testbroker.NATS.Shared(t).Queue(t).Endpoint(),
	} {
		_, err := stomp.New(endpoint).OpenSink(patient(t), bridge.SinkSpec{Address: mockQueue}, nil)
		wantInError(t, err, "speaks "+protocol)
	}
}

func TestFirstOfRepeatedHeadersCounts(t *testing.T) {
	got := receive(t, subscribed(t, "other", "MESSAGE\nack:1\ntype:new\ntype:old\np:new\np:old\n\n\x00"), 1)[0].Message
	if p, _ := got.Properties.Get("p"); got.Type != "new" || p.Raw() != "new" || len(got.Properties) != 1 {
		t.Errorf("got %+v", got)
	}
}
