package storetest

import (
	"math"
	"reflect"
	"testing"

	"github.com/wasmrouter/wasmrouter/bridge"
	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/router"
)

// Samples returns entries that have between them every field, body kind and
// value type. Stores written long ago are compared with them: change none,
// and add new ones at the end.
func Samples(to ...string) []*router.Entry {
	values := []message.Value{
		{}, message.BoolValue(true), message.ByteValue(-8), message.ShortValue(-1600), message.IntValue(math.MinInt32),
		message.LongValue(math.MinInt64), message.FloatValue(1.5), message.DoubleValue(math.Inf(-1)), message.StringValue("grüße"),
		message.UntypedValue("12"), message.BytesValue([]byte{0, 0xff}), message.UByteValue(255), message.UShortValue(65535),
		message.UIntValue(math.MaxUint32), message.ULongValue(math.MaxUint64), message.TimestampValue(-1),
		message.UUIDValue([16]byte{1, 15: 16}), message.SymbolValue("symbol"), message.ListValue(message.ListValue(), message.Value{}),
		message.ArrayValue(message.IntValue(1), message.IntValue(2)), message.MapValue(message.StringValue("k"), message.MapValue()),
	}
	full := &message.Message{
		ID: "full", CorrelationID: "r7", Type: "order", ReplyTo: message.Address{Kind: message.TemporaryTopic, Name: "answers"},
		Destination: message.Address{Kind: message.Topic, Name: "orders.eu"},
		GroupID:     "c42", GroupSeq: math.MaxUint32, UserID: "ann", Priority: message.PriorityOf(255), NonPersistent: true, Redeliveries: 3,
		Timestamp: 1700000000000, Expiration: 4100000000000, DeliveryTime: 1700000000001,
		ContentType: "application/json", ContentEncoding: "gzip", Kind: message.Text, Body: []byte{0x1f, 0x8b, 0},
		Annotations: message.Properties{{Name: "x-opt-note", Value: message.SymbolValue("kept")}},
	}
	for _, value := range values {
		full.Properties.Set(value.Type().String(), value)
	}
	entries := []*router.Entry{{
		Unit: "c42", Key: bridge.Key{1}, Identity: bridge.Key{2}, Reliability: router.Assured,
		Message: full, Original: &message.Message{ID: "original", Body: []byte("unfiltered")}, Filtered: true, TakenAt: 1_700_000_000_000, Routed: true,
	}, {
		Key: bridge.Key{3}, Reliability: router.Reliable, Message: &message.Message{ID: "failed"},
		Failure: "the filter trapped", UnitUnknown: true, Replayed: true,
	}}
	bodies := []string{"\x00raw", "\xff\xfe", "text", `{"k":1}`, `[1,"a"]`, "\xac\xed", "", "7"}
	for kind, body := range bodies {
		m := &message.Message{ID: message.BodyKind(kind).String(), Kind: message.BodyKind(kind)}
		m.Body = append(m.Body, body...)
		entries = append(entries, &router.Entry{Key: bridge.Key{4, byte(kind)}, Reliability: router.Assured + router.Reliability(kind%4), Message: m})
	}
	for _, entry := range entries {
		entry.To = to
	}
	return entries
}

// Equal fails unless the entries are the same in every field.
func Equal(t testing.TB, got, want []*router.Entry) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %q, want %q", IDs(got), IDs(want))
	}
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("entry %d is\n%+v\n%+v, want\n%+v\n%+v", i, got[i], got[i].Message, want[i], want[i].Message)
		}
	}
}
