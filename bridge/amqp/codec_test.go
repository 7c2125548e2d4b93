package amqp

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/bridge/bridgetest"
	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

var orders = message.Address{Kind: message.Queue, Name: "orders"}

func encoded(t testing.TB, d dialect, m *message.Message) []byte {
	t.Helper()
	parts, err := newEncoder(d, orders).marshal(m, bridge.Key{})
	must(t, err)
	return bytes.Join(parts[:], nil)
}

// asOthersSeeIt encodes m, and reads it with go-amqp's own decoder.
func asOthersSeeIt(t *testing.T, d dialect, m *message.Message) (seen amqp.Message) {
	t.Helper()
	must(t, seen.UnmarshalBinary(encoded(t, d, m)))
	return seen
}

func roundTrip(t *testing.T, name string, m *message.Message) {
	t.Helper()
	for _, d := range []dialect{{}, {rabbit: true}} {
		got, _, err := d.decode(encoded(t, d, m))
		must(t, err)
		for _, difference := range bridgetest.Differences(m, got) {
			t.Errorf("%s, %+v: %s", name, d, difference)
		}
	}
}

func TestMessagesRoundTrip(t *testing.T) {
	for _, sample := range bridgetest.Samples() {
		roundTrip(t, sample.Name, sample.Message)
	}
	for name, m := range map[string]*message.Message{
		"text that is not UTF-8":    {Kind: message.Text, Body: []byte{0xff}},
		"map that is not one":       {Kind: message.Map, Body: []byte("[1]")},
		"value that looks like map": {Kind: message.Single, Body: []byte(`{"map":{}}`)},
		"no body with a body":       {Kind: message.None, Body: []byte("x")},
		"object with its type":      {Kind: message.Object, ContentType: objectContentType},
		"bytes with that type":      {Kind: message.Bytes, ContentType: objectContentType},
		"fields that are not UTF-8": {ID: "\xff", Type: "\xff", GroupID: "\xff", ReplyTo: message.Address{Name: "\xff"}},
		"escaped IDs":               {ID: stringPrefix + ulongPrefix + "1", CorrelationID: stringPrefix + "plain"},
		"IDs not in normal form":    {ID: ulongPrefix + "01", CorrelationID: binaryPrefix + "ff"},
		"temporary reply":           {ReplyTo: message.Address{Kind: message.TemporaryQueue, Name: "/queues/x"}},
		"reply with a slash":        {ReplyTo: message.Address{Kind: message.Queue, Name: "a/b %"}},
		"far expiry":                {Expiration: math.MaxInt64},
		"reply group":               {Properties: message.Properties{{Name: replyGroupProperty, Value: message.StringValue("g")}}},
		"footer": {Annotations: message.Properties{
			{Name: footerAnnotation, Value: message.MapValue(message.SymbolValue("x-hash"), message.IntValue(1))}}},
		"annotation named like ours": {Annotations: message.Properties{{Name: kindAnnotation, Value: message.ByteValue(5)}}},
	} {
		roundTrip(t, name, m)
	}
}

func randomValue(random *rand.Rand, typ message.Type, depth int) message.Value {
	number := random.Uint64() >> random.IntN(64) * uint64(1-2*random.IntN(2))
	text := string(bytes.Repeat([]byte([]string{"a", "é", "\xff"}[random.IntN(3)]), random.IntN(3)*150))
	anyType := func() message.Type { return message.Type(random.IntN(int(message.TypeMap) + 1)) }
	var items []message.Value
	for itemType := anyType(); typ >= message.TypeList && len(items) < 2*random.IntN(3-depth); {
		if typ != message.TypeArray {
			itemType = anyType()
		}
		items = append(items, randomValue(random, itemType, depth+1), randomValue(random, itemType, depth+1))
	}
	return []message.Value{
		{}, message.BoolValue(number&1 == 0), message.ByteValue(int8(number)), message.ShortValue(int16(number)),
		message.IntValue(int32(number)), message.LongValue(int64(number)), message.FloatValue(float32(number)),
		message.DoubleValue(-float64(number) / 3), message.StringValue(text), message.UntypedValue(text), message.BytesValue([]byte(text)),
		message.UByteValue(uint8(number)), message.UShortValue(uint16(number)), message.UIntValue(uint32(number)), message.ULongValue(number),
		message.TimestampValue(message.Time(number)), message.UUIDValue([16]byte{byte(number), 15: 1}), message.SymbolValue(text),
		message.ListValue(items...), message.ArrayValue(items...), message.MapValue(items...),
	}[typ]
}

func TestEveryValueRoundTrips(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := 0; round < 5000 && !t.Failed(); round++ {
		value := randomValue(random, message.Type(round)%(message.TypeMap+1), 0)
		holder := message.Properties{{Name: "x-value", Value: value}}
		roundTrip(t, value.Type().String(), &message.Message{
			Properties: holder, Annotations: holder, Kind: message.Stream, Body: message.ListValue(value).AppendJSON(nil),
		})
	}
}

func TestLayoutIsThatOfQpidJMS(t *testing.T) {
	expiry := message.Now() + 60_000
	seen := asOthersSeeIt(t, dialect{username: "app"}, &message.Message{
		ID: ulongPrefix + "7", CorrelationID: "c", Type: "order", GroupID: "g", GroupSeq: 2, UserID: "app", DeliveryTime: 5,
		ReplyTo: message.Address{Kind: message.Topic, Name: "replies"}, Expiration: expiry, Kind: message.Text, Body: []byte("hi"),
		Properties: message.Properties{{Name: "qty", Value: message.IntValue(3)}},
	})
	if ttl := seen.Header.TTL; ttl <= 0 || ttl > time.Minute {
		t.Errorf("the ttl is %v", ttl)
	}
	want := amqp.Message{
		Header: &amqp.MessageHeader{Durable: true, Priority: 4, TTL: seen.Header.TTL},
		Annotations: amqp.Annotations{
			"x-opt-jms-msg-type": int8(5), "x-opt-jms-dest": int8(0), "x-opt-jms-reply-to": int8(1), "x-opt-delivery-time": int64(5)},
		Properties: &amqp.MessageProperties{
			MessageID: uint64(7), CorrelationID: "c", Subject: new("order"), GroupID: new("g"), GroupSequence: new(uint32(2)),
			UserID: []byte("app"), To: new("orders"), ReplyTo: new("replies"), AbsoluteExpiryTime: new(time.UnixMilli(int64(expiry)))},
		ApplicationProperties: map[string]any{"qty": int32(3)},
		Value:                 "hi",
	}
	if !reflect.DeepEqual(seen, want) {
		t.Errorf("got %+v with %+v", seen, seen.Properties)
	}
	if expired := asOthersSeeIt(t, dialect{}, &message.Message{Expiration: 1}); expired.Header.TTL != time.Millisecond {
		t.Errorf("an expired message has the ttl %v", expired.Header.TTL)
	}
}

func TestMetaIsUsedOnlyWhereNeeded(t *testing.T) {
	needed := []string{
		"encoded text", "encoded map", "every header", "awkward headers", "awkward values", "names that brokers use", "annotations"}
	for _, sample := range bridgetest.Samples() {
		_, used := asOthersSeeIt(t, dialect{rabbit: true}, sample.Message).ApplicationProperties[wire.MetaHeader]
		if used != slices.Contains(needed, sample.Name) {
			t.Errorf("%s: router_meta is used: %v", sample.Name, used)
		}
	}
}

func TestReadsWhatOtherProducersWrite(t *testing.T) {
	stated := func(number int8) amqp.Annotations { return amqp.Annotations{kindAnnotation: number} }
	for name, c := range map[string]struct {
		sent amqp.Message
		want message.Message
	}{
		"no header":         {amqp.Message{Data: [][]byte{{1}, {2}}}, message.Message{Body: []byte{1, 2}}},
		"text as data":      {amqp.Message{Annotations: stated(5), Data: [][]byte{{'a'}}}, message.Message{Kind: message.Text, Body: []byte("a")}},
		"binary value":      {amqp.Message{Value: []byte{1}}, message.Message{Kind: message.Bytes, Body: []byte{1}}},
		"stream as a value": {amqp.Message{Annotations: stated(4), Value: []any{true}}, message.Message{Kind: message.Stream, Body: []byte("[true]")}},
		"two sequences":     {amqp.Message{Sequence: [][]any{{1}, {2}}}, message.Message{Kind: message.Stream, Body: []byte("[1,2]")}},
		"text with an encoding": {
			amqp.Message{Properties: &amqp.MessageProperties{ContentEncoding: new("utf-8")}, Value: "a"},
			message.Message{Kind: message.Text, ContentEncoding: "utf-8", Body: []byte("a")}},
		"string that looks like a typed ID": {
			amqp.Message{Properties: &amqp.MessageProperties{MessageID: ulongPrefix + "1"}, Value: amqp.Null{}},
			message.Message{Kind: message.None, ID: stringPrefix + ulongPrefix + "1"}},
	} {
		content, err := c.sent.MarshalBinary()
		must(t, err)
		if got, _, err := (dialect{}).decode(content); err != nil || !reflect.DeepEqual(*got, c.want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestDamagedAndExcessiveMessagesAreUnreadable(t *testing.T) {
	valueOf := func(content ...byte) []byte { return append([]byte{0, 0x53, sectionValue}, content...) }
	for reason, content := range map[string][]byte{
		"nest more than": valueOf(bytes.Repeat([]byte{0}, 1<<20)...),
		"more than 4194": valueOf(0xf0, 0, 0, 0, 5, 0xff, 0xff, 0xff, 0xff, 0x40),
		"imply more":     valueOf(0xf0, 0, 0, 0, 5, 0, 0x3f, 0xff, 0xff, 0x40),
		"is damaged":     valueOf(codeList32, 0, 0, 0, 5, 0, 0x3f, 0xff, 0xff, 0x40),
		"0x74 twice":     bytes.Repeat([]byte{0, 0x53, sectionApplicationProperties, codeNull}, 2),
		"damaged":        valueOf(codeBinary32, 0xff, 0xff, 0xff, 0xff, 1),
		"a decimal":      valueOf(0x74, 0, 0, 0, 1),
		"described type": valueOf(0, 0x53, 1, 0x40),
		"than one body":  append(valueOf(0x40), valueOf(0x40)...),
		"is repeated":    {0, 0x53, sectionApplicationProperties, 0xc1, 7, 4, 0xa1, 0, 0x40, 0xa1, 0, 0x40},
	} {
		_, _, err := dialect{}.decode(content)
		mustMention(t, err, reason)
	}
}

func TestSectionsMayBeNamed(t *testing.T) {
	named := func(name, content string) string { return "\x00\xa3" + string(rune(len(name))) + name + content }
	got, _, err := dialect{}.decode([]byte(named("amqp:header:list", "\x45") + named("amqp:amqp-value:*", "\xa1\x02hi")))
	if want := (message.Message{NonPersistent: true, Kind: message.Text, Body: []byte("hi")}); err != nil || !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

// FuzzDecode checks that whatever can be read can also be sent, and is then read as the same.
func FuzzDecode(f *testing.F) {
	for _, sample := range bridgetest.Samples() {
		if len(sample.Message.Body) < 100 {
			f.Add(encoded(f, dialect{}, sample.Message))
		}
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		m, _, err := dialect{}.decode(content)
		if err != nil || len(content) > 4096 || m.Size() > 1<<16 {
			return
		}
		m.Destination, m.Redeliveries = message.Address{}, 0
		roundTrip(t, "decoded", m)
	})
}
