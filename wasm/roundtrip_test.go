package wasm_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
)

type randomMessages struct{ *rand.Rand }

// text is now and then long enough for the SDK to index the records, or to need a new inbox.
func (r randomMessages) text() string {
	pieces := []string{"", "a", "é", "😀", "\x00", "\n", `"`, `\`, "\x20\x05\x00\x00\x00", strings.Repeat("long", 1+r.IntN(500))}
	return pieces[r.IntN(len(pieces))] + pieces[r.IntN(len(pieces)-1)]
}

func (r randomMessages) value(depth int) message.Value {
	bits := uint64(int64(r.Uint64()) >> r.IntN(64))
	values := []message.Value{
		{}, message.BoolValue(bits%2 == 0), message.ByteValue(int8(bits)), message.ShortValue(int16(bits)), message.IntValue(int32(bits)),
		message.LongValue(int64(bits)), message.UByteValue(uint8(bits)), message.UShortValue(uint16(bits)), message.UIntValue(uint32(bits)),
		message.ULongValue(bits), message.FloatValue(float32(r.NormFloat64())), message.DoubleValue(r.NormFloat64() * float64(bits)),
		message.TimestampValue(message.Time(bits)), message.UUIDValue([16]byte{byte(bits), 15: 1}), message.BytesValue([]byte(r.text() + "\xff")),
		message.StringValue(r.text()), message.UntypedValue(r.text()), message.SymbolValue(r.text()),
	}
	if depth > 0 {
		first, second := r.value(depth-1), r.value(depth-1)
		values = append(values, message.ListValue(first, second), message.ArrayValue(first, first), message.MapValue(message.StringValue(r.text()), second))
	}
	return values[r.IntN(len(values))]
}

func (r randomMessages) next() *message.Message {
	m := fullMessage("rewrite")
	m.ID, m.CorrelationID, m.GroupID, m.UserID, m.ContentType = r.text(), r.text(), r.text(), r.text(), r.text()
	m.GroupSeq, m.Priority, m.NonPersistent = r.Uint32(), message.PriorityOf(uint8(r.Uint32())), r.IntN(2) == 0
	m.Timestamp, m.Expiration, m.DeliveryTime = message.Time(r.Int64N(1<<45)), message.Time(r.Int64N(2)<<44), message.Time(r.Int64N(3))
	m.Kind, m.Body = message.Bytes, []byte(r.text()+"\xff")
	for i := range r.IntN(30) {
		m.Properties.Set(fmt.Sprint(r.text(), i), r.value(2))
		m.Annotations.Set(fmt.Sprint(i%3, r.text()), r.value(2))
	}
	return m
}

// The guest reads every field through its SDK, blanks it, and sets it again.
func testRandomMessagesSurviveTheGuest(t *testing.T, probe []byte) {
	filter := load(t, wasm.Spec{Module: probe})
	for seed := range uint64(300) {
		fresh := func() *message.Message { return randomMessages{rand.New(rand.NewPCG(seed, 0))}.next() }
		out, err := filter.Apply(fresh(), nil)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		wantEqual(t, out[0], fresh())
	}
}
