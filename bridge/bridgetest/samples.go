package bridgetest

import (
	"bytes"
	"math"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
)

// Sample is a message that every bridge must carry unchanged.
type Sample struct {
	Name    string
	Message *message.Message
}

// Samples returns every body kind, header and property type, and names and
// values that text headers find awkward.
func Samples() []Sample {
	text := message.StringValue
	body := func(kind message.BodyKind, content string) *message.Message {
		return &message.Message{Kind: kind, Body: []byte(content)}
	}
	structured := func(kind message.BodyKind, value message.Value) *message.Message {
		return &message.Message{Kind: kind, Body: value.AppendJSON(nil)}
	}
	headed := func(m message.Message) *message.Message {
		m.Kind, m.Body = message.Text, []byte("body")
		return &m
	}
	properties := func(values map[string]message.Value) *message.Message {
		return headed(message.Message{Properties: propertiesOf(values)})
	}
	named := func(names ...string) *message.Message {
		values := map[string]message.Value{}
		for _, name := range names {
			values[name] = text("value of " + name)
		}
		return properties(values)
	}
	now := message.Now()
	deaths := message.ArrayValue(message.MapValue(
		text("count"), message.ULongValue(2), text("first-time"), message.TimestampValue(now),
		text("queue"), text("orders"), text("routing-keys"), message.ArrayValue(text("a"), text("b"))))

	return []Sample{
		{"unstated body", body(message.Unstated, "plain")},
		{"bytes", body(message.Bytes, "\x00\xff\x00")},
		{"empty bytes", body(message.Bytes, "")},
		{"large bytes", &message.Message{Kind: message.Bytes, Body: bytes.Repeat([]byte("0123456789\x00"), 30_000)}},
		{"text", body(message.Text, "héllo 😀\r\n")},
		{"empty text", body(message.Text, "")},
		{"text with NUL", body(message.Text, "before\x00after")},
		{"no body", body(message.None, "")},
		{"object", body(message.Object, "\xac\xed\x00\x05t\x00\x02hi")},
		{"map", structured(message.Map, message.MapValue(text("qty"), message.IntValue(3), text("data"), message.BytesValue([]byte{0, 255})))},
		{"stream", structured(message.Stream, message.ListValue(message.BoolValue(true), message.ShortValue(-2), message.Value{}, text("x")))},
		{"single value", structured(message.Single, message.DoubleValue(1.5))},
		{"encoded text", &message.Message{Kind: message.Text, ContentEncoding: "zstd", Body: []byte("\x28\xb5\x2f\xfd\x00\xff")}},
		{"encoded map", &message.Message{Kind: message.Map, ContentEncoding: "gzip", Body: []byte("\x1f\x8b\x00\xff")}},
		{"every header", headed(message.Message{
			ID: "ID:producer-1", CorrelationID: "request 7", Type: "order",
			ReplyTo: message.Address{Kind: message.Queue, Name: "replies"},
			GroupID: "customer-42", GroupSeq: 3, UserID: "someone else", Priority: message.PriorityOf(7),
			Timestamp: now - 5000, DeliveryTime: now - 4000, Expiration: message.TimeOf(time.Now().Add(time.Hour)),
			ContentType: "application/json",
		})},
		{"lowest priority", headed(message.Message{Priority: message.PriorityOf(0)})},
		{"non-persistent", headed(message.Message{NonPersistent: true})},
		{"IDs that are not strings", headed(message.Message{
			ID: "ID:AMQP_UUID:00112233-4455-6677-8899-aabbccddeeff", CorrelationID: "ID:AMQP_ULONG:42"})},
		{"binary IDs", headed(message.Message{ID: "ID:AMQP_BINARY:00FF", CorrelationID: "ID:AMQP_BINARY:not hex"})},
		{"reply to a topic", headed(message.Message{ReplyTo: message.Address{Kind: message.Topic, Name: "news.eu"}})},
		{"reply to a raw address", headed(message.Message{ReplyTo: message.Address{Name: "somewhere"}})},
		{"awkward headers", headed(message.Message{ID: " a:b\n", CorrelationID: "é\\n", Type: "two\r\nlines", GroupID: " edge ", ContentType: "text/é"})},
		{"JMS property types", properties(map[string]message.Value{
			"boolean": message.BoolValue(true), "byte": message.ByteValue(-8), "short": message.ShortValue(300),
			"int": message.IntValue(math.MinInt32), "long": message.LongValue(math.MaxInt64),
			"float": message.FloatValue(0.1), "double": message.DoubleValue(1e-300), "string": text("text"), "digits": text("42"),
		})},
		{"AMQP property types", properties(map[string]message.Value{
			"null": {}, "bytes": message.BytesValue([]byte{0, 10, 255}), "ubyte": message.UByteValue(255),
			"ushort": message.UShortValue(65535), "uint": message.UIntValue(math.MaxUint32), "ulong": message.ULongValue(math.MaxUint64),
			"when": message.TimestampValue(now), "uuid": message.UUIDValue([16]byte{1, 15: 2}), "symbol": message.SymbolValue("sym"),
			"infinity": message.DoubleValue(math.Inf(1)), "list": message.ListValue(message.IntValue(1), text("two")), "nested": deaths,
		})},
		{"awkward values", properties(map[string]message.Value{
			"empty": text(""), "edges": text("  padded\t"), "lines": text("a\r\nb: c\n\n"), "escapes": text(`a\nb\c:d%41`),
			"unicode": text("héllo 😀"), "nul": text("a\x00b"), "not_utf8": text("\xff\xfe"),
		})},
		{"awkward names", named("a b", " edge", "a:b", "line\nbreak", "naïve", "case", "Case", "CASE", "")},
		{"names that brokers use", named("destination", "type", "priority", "expires", "persistent", "receipt", "content-length",
			"message-id", "ack", "transaction", "reply-to", "expiration", "CC", "Status", "Nats-Expected-Stream", "Nats-Msg-Id",
			"JMSType", "JMSPriority", "Content-Type", "router_meta")},
		{"annotations", headed(message.Message{Annotations: propertiesOf(map[string]message.Value{
			"x-opt-trace": message.LongValue(9), "x-opt-history": deaths, "no-prefix": text("kept"), "x-cc": message.IntValue(1),
		})})},
	}
}

func propertiesOf(values map[string]message.Value) (properties message.Properties) {
	for name, value := range values {
		properties = append(properties, message.Property{Name: name, Value: value})
	}
	return properties
}
