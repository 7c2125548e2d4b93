package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/amqp"
	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

var errEmptyBody = errors.New("its body is empty, which is also how the broker delivers a Map, Stream or Object message over STOMP; " +
	"if the queue has none of those, set allow_empty_body = true")

// decode reads a MESSAGE frame from the given destination.
func (d *dialect) decode(f *inbound, destination string, allowEmptyBody bool) bridge.Delivery {
	m := &message.Message{Body: f.body}
	delivery := bridge.Delivery{Message: m, Unreadable: f.damage}
	if d == activeMQ {
		delivery.Origin = activeMQOrigin(f, destination)
	}
	if d.hasBodyKinds {
		// These brokers say when a message is persistent, and only then.
		m.Kind, m.NonPersistent = message.Bytes, true
		if !f.sized || strings.EqualFold(f.header(bodyKindHeader), "text") {
			m.Kind = message.Text
		}
		if m.Kind == message.Text && d == activeMQ {
			m.Body = fromJavaText(m.Body)
		}
	}
	// The last router's ID for duplicate detection was for this broker alone.
	if d == artemis && strings.HasPrefix(f.header(bridge.ArtemisIDProperty), bridge.IDPrefix) {
		f.headers = slices.DeleteFunc(f.headers, func(header wire.Header) bool { return header.Name == bridge.ArtemisIDProperty })
	}
	// The other two brokers repeat no header, unless it is both a property and one of their own.
	if d == artemis || d == generic {
		f.dropRepeats()
	}
	vouched := d.headers.Decode(m, f.headers)
	if d == rabbitMQ && !vouched && f.damage == nil && slices.Contains(f.headers, amqpEncoded) {
		delivery.Unreadable = decodeAMQPBody(f, m)
	}
	if d.hasBodyKinds && !f.sized && len(m.Body) == 0 && !vouched && !allowEmptyBody {
		delivery.Unreadable = cmp.Or(delivery.Unreadable, errEmptyBody)
	}
	if f.header(redeliveredHeader) == "true" {
		m.Redeliveries = 1
	}
	switch d {
	case activeMQ:
		m.ID = cmp.Or(m.ID, f.header(frame.MessageId))
	case rabbitMQ:
		readRabbitHeaders(f, m)
	}
	return delivery
}

// activeMQOrigin goes by more than the message-id, because a JMS property of
// that name takes its place in the frame, and a producer may repeat that.
func activeMQOrigin(f *inbound, destination string) bridge.Key {
	id := f.header(frame.MessageId)
	if id == "" {
		return bridge.Key{}
	}
	return bridge.KeyOf("activemq", destination, id, f.header("timestamp"), strconv.FormatUint(uint64(crc32.ChecksumIEEE(f.body)), 16))
}

// amqpEncoded is how RabbitMQ says that it has left a body in AMQP 1.0's encoding, as it does JMS text.
var amqpEncoded = wire.Header{Name: "type", Value: "amqp-1.0"}

// decodeAMQPBody reads the headers anew, since router_meta speaks of the decoded body.
func decodeAMQPBody(f *inbound, m *message.Message) error {
	kind, body, err := amqp.DecodeBody(f.body)
	if err != nil {
		return fmt.Errorf("its type is %s, and its body cannot be read as that: %w", amqpEncoded.Value, err)
	}
	f.size += max(len(body)-len(f.body), 0)
	f.headers = slices.DeleteFunc(f.headers, func(header wire.Header) bool { return header == amqpEncoded })
	*m = message.Message{Kind: kind, Body: body}
	if vouched := rabbitMQ.headers.Decode(m, f.headers); !vouched {
		m.Kind = kind // whatever its content encoding says
	}
	return nil
}

func readRabbitHeaders(f *inbound, m *message.Message) {
	const transientDeliveryMode = "1"
	m.NonPersistent = m.NonPersistent || f.header(persistentHeader) == transientDeliveryMode
	m.UserID = cmp.Or(m.UserID, f.header(userHeader))
	if count, found := f.number(deliveryCountHeader, 32); found {
		m.Redeliveries = max(m.Redeliveries, uint32(count))
	}
	// RabbitMQ does not say how much of this is left, but delivers no message that has none.
	if life, found := f.number(ttlHeader, 48); found && m.Expiration == 0 {
		m.Expiration = message.Now() + message.Time(life)
	}
}

// dropRepeats keeps the first header of each name. By the standard, the others are its history.
func (f *inbound) dropRepeats() {
	seen := make(map[string]bool, len(f.headers))
	f.headers = slices.DeleteFunc(f.headers, func(header wire.Header) bool {
		repeated := seen[header.Name]
		seen[header.Name] = true
		return repeated
	})
}

func (f *inbound) number(name string, bits int) (uint64, bool) {
	text := f.header(name)
	if text == "" {
		return 0, false
	}
	number, err := strconv.ParseUint(text, 10, bits)
	return number, err == nil
}
