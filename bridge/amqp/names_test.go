package amqp

import (
	"errors"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/internal/testbroker"
	"github.com/wasmrouter/wasmrouter/internal/transfer"
	"github.com/wasmrouter/wasmrouter/message"
)

// An address may come from a message, so a bad one must fail that message and not the sink.
func TestQueueNameIsTakenAsItIsOrBlamed(t *testing.T) {
	t.Parallel()
	ctx, queue := patient(t), testbroker.RabbitAMQP.Shared(t).Queue(t)
	endpoint := queue.Endpoint()
	endpoint.Create = true
	awkward := message.Address{Kind: message.Queue, Name: queue.Name + "$&+=:@!'()*,;~?x=1#y%2F%/../é😀 \t\\\""}
	must(t, transfer.Fill(ctx, New(endpoint), awkward, 1, withID))
	_, err := transfer.Take(ctx, New(endpoint), awkward, 1)
	must(t, err)

	open := func(name string) error {
		_, err := New(endpoint).OpenSink(ctx, bridge.SinkSpec{Address: message.Address{Kind: message.Queue, Name: name}}, nil)
		return err
	}
	for _, name := range []string{"a\nb", "a\r", "\xff", ".", "..", strings.Repeat("n", 1<<20)} {
		if err := open(name); !errors.Is(err, bridge.ErrBadAddress) || len(err.Error()) > 300 {
			t.Errorf("%.20q: got %.400v", name, err)
		}
	}
	reserved := open("amq.reserved")
	endpoint.Username = testbroker.RestrictedUsername
	if forbidden := open(queue.Name + ".new"); !errors.Is(reserved, bridge.ErrMissing) || !errors.Is(forbidden, bridge.ErrMissing) {
		t.Errorf("got %v, and %v", reserved, forbidden)
	}
	mustMention(t, dialect{product: activeMQProduct}.checkName(message.Address{Kind: message.Queue, Name: "a,topic://b"}), "one queue")
}

func TestBrokersTextIsOneShortLine(t *testing.T) {
	text := explain(&amqp.Error{Condition: "a\nb", Description: "\x1b[2J" + strings.Repeat("x", 60_000)}).Error()
	if strings.ContainsAny(text, "\n\x1b") || len(text) > 500 {
		t.Errorf("got %.600q", text)
	}
}
