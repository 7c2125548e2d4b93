package wasm_test

import (
	"errors"
	"math"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
	"github.com/wasmrouter/wasmrouter/wasm/asm"
)

// fullMessage has every header, and a property of every type.
func fullMessage(action string) *message.Message {
	m := &message.Message{
		ID: "m1", CorrelationID: "r7", Type: action, ReplyTo: message.Address{Kind: message.Topic, Name: "replies"},
		GroupID: "c42", GroupSeq: 9, UserID: "ada", Priority: message.PriorityOf(0), NonPersistent: true, Redeliveries: 2,
		Timestamp: 1000, Expiration: 2000, DeliveryTime: 1500, ContentType: "text/plain", ContentEncoding: "br",
		Annotations: message.Properties{{Name: "x-opt-a", Value: message.SymbolValue("a")}},
		Kind:        message.Text, Body: []byte("one two three"),
		Marks: message.Marks{UnitSet: true, Destinations: []string{"a"}},
	}
	for _, value := range []message.Value{
		{}, message.BoolValue(true), message.ByteValue(-1), message.ShortValue(-2), message.IntValue(-3), message.LongValue(math.MinInt64),
		message.FloatValue(0.1), message.DoubleValue(0.1), message.StringValue("é"), message.UntypedValue("7"), message.BytesValue([]byte{0, 255}),
		message.UByteValue(255), message.UShortValue(65535), message.UIntValue(math.MaxUint32), message.ULongValue(math.MaxUint64),
		message.TimestampValue(5), message.UUIDValue([16]byte{1}), message.SymbolValue(""), message.ListValue(message.IntValue(1)),
		message.ArrayValue(message.LongValue(1)), message.MapValue(message.StringValue("k"), message.BoolValue(false)),
	} {
		m.Properties.Set(value.Type().String(), value)
	}
	return m
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

// runsOnce sets a byte, and traps if it was set.
func runsOnce() []byte {
	const load8, store8 = "\x2d\x00\x00", "\x3a\x00\x00"
	at := asm.Const32(60_000)
	return asm.Guest{Filter: at + load8 + asm.If + asm.Trap + asm.End + at + asm.Const32(1) + store8}.Assemble()
}

func TestUnusedInstanceIsRetired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		filter := load(t, wasm.Spec{Module: runsOnce()})
		for range 3 {
			applyOne(t, filter, &message.Message{})
			time.Sleep(21 * time.Second)
		}
		applyOne(t, filter, &message.Message{})
		time.Sleep(19 * time.Second)
		wantFailure(t, filter, &message.Message{}, "unreachable")
	})
}

func TestNextInstanceSeesNothingOfTheLast(t *testing.T) {
	filter := load(t, wasm.Spec{Module: runsOnce()})
	for range 2 * runtime.GOMAXPROCS(0) {
		applyOne(t, filter, &message.Message{})
		wantFailure(t, filter, &message.Message{}, "unreachable")
	}
}

func TestWhatIsPrintedIsLogged(t *testing.T) {
	logs.reset()
	applyOne(t, loadProbe(t, wasm.Limits{}), &message.Message{Type: "print"})
	if entries := logs.about(t); len(entries) != 1 || !strings.Contains(entries[0], "text=printed") {
		t.Errorf("got %q", entries)
	}
}

func TestNamesUnits(t *testing.T) {
	if !loadProbe(t, wasm.Limits{}).NamesUnits() || load(t, wasm.Spec{Module: echo.Assemble()}).NamesUnits() {
		t.Error("NamesUnits does not follow the module's imports")
	}
}

func TestClosedFilterRefuses(t *testing.T) {
	filter := load(t, wasm.Spec{Module: asm.Guest{}.Assemble()})
	filter.Close()
	if _, err := filter.Apply(&message.Message{}, nil); !errors.Is(err, wasm.ErrClosed) {
		t.Fatalf("got error %v", err)
	}
}
