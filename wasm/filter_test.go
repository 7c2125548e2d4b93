package wasm_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/wasmrouter/wasmrouter/message"
	"github.com/wasmrouter/wasmrouter/wasm"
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

func TestUnchangedMessageIsPassedOnItself(t *testing.T) {
	filter := loadProbe(t, wasm.Limits{})
	for _, action := range []string{"", "same"} {
		if m := fullMessage(action); applyOne(t, filter, m) != m {
			t.Errorf("%q: got a copy", action)
		}
	}
}

func TestEveryHeaderAndTypeSurvivesTheGuest(t *testing.T) {
	m := fullMessage("rewrite")
	out, err := loadProbe(t, wasm.Limits{}).Apply(m, nil)
	if err != nil || len(out) != 2 {
		t.Fatalf("got %d messages and error %v", len(out), err)
	}
	wantEqual(t, out[0], fullMessage("rewrite"))
	wantEqual(t, out[1], &message.Message{
		GroupID: "c42", GroupSeq: 2, Priority: message.PriorityOf(4), Redeliveries: 2, Marks: m.Marks,
		Properties: message.Properties{}, Annotations: message.Properties{}, Body: []byte{},
	})
	wantEqual(t, m, fullMessage("rewrite"))
}

func TestOneChangeLeavesTheRest(t *testing.T) {
	filter := loadProbe(t, wasm.Limits{})
	for action, change := range map[string]func(*message.Message){
		"id":     func(m *message.Message) { m.ID = "new" },
		"unit":   func(m *message.Message) { m.GroupID = "u1" },
		"choose": func(m *message.Message) { m.Marks.Destinations = []string{"a", "b"} },
	} {
		m, want := fullMessage(action), fullMessage(action)
		change(want)
		got := applyOne(t, filter, m)
		wantEqual(t, got, want)
		wantEqual(t, m, fullMessage(action))
		if &got.Body[0] != &m.Body[0] {
			t.Errorf("%s: the body was copied", action)
		}
	}
	if !applyOne(t, filter, &message.Message{Type: "unit", GroupID: "u1"}).Marks.UnitSet {
		t.Error("a unit that was set to what it was is not marked")
	}
}

func TestDropFailAndSplit(t *testing.T) {
	filter := loadProbe(t, wasm.Limits{})
	if out, err := filter.Apply(&message.Message{Type: "drop"}, nil); err != nil || len(out) != 0 {
		t.Fatalf("drop: got %d messages and error %v", len(out), err)
	}
	wantFailure(t, filter, &message.Message{Type: "fail"}, "no thanks")

	earlier := &message.Message{}
	out, err := filter.Apply(&message.Message{Type: "split", ID: "m", Body: []byte("a b")}, []*message.Message{earlier})
	part := func(body string, index int64) *message.Message {
		return &message.Message{Type: "split", ID: "m", Body: []byte(body), Properties: message.Properties{
			{Name: "shared", Value: message.BoolValue(true)}, {Name: "index", Value: message.LongValue(index)},
		}}
	}
	wantEqual(t, err, nil)
	wantEqual(t, out, []*message.Message{earlier, part("a", 0), part("b", 1)})
}

func TestJSONFunctions(t *testing.T) {
	filter := loadProbe(t, wasm.Limits{})
	for _, value := range []string{`[1, 2]`, `"` + strings.Repeat("x", 20_000) + `"`} { // the second outgrows the SDK's buffer
		got := applyOne(t, filter, &message.Message{Type: "json", Body: []byte(`{"a":{"b":` + value + `}, "z":1.0}`)})
		wantEqual(t, string(got.Body), `{"z":1.0,"copy":{"of":`+value+`},"name":"x\"y"}`)
	}
	for _, body := range []string{"", `text {"a":{"b":1}}`, `{"a":{"b":12`, `{"a":{"b":nope}}`, strings.Repeat("[", 8<<20)} {
		wantFailure(t, filter, &message.Message{Type: "json", Body: []byte(body)}, "not valid JSON")
	}
}

func TestGuestHasTimeAndRandomnessAndNothingElse(t *testing.T) {
	t.Setenv("SECRET", "x")
	filter := loadProbe(t, wasm.Limits{})
	before := message.Now()
	first := applyOne(t, filter, &message.Message{Type: "world"})
	if first.Timestamp < before || first.Timestamp > message.Now() {
		t.Errorf("the guest's time is %v", first.Timestamp.Std())
	}
	wantEqual(t, first.Properties, message.Properties{{Name: "files", Value: message.BoolValue(false)}, {Name: "environment", Value: message.LongValue(0)}})

	wantFailure(t, filter, &message.Message{Type: "panic"}, "panic")
	second := applyOne(t, filter, &message.Message{Type: "world"})
	if second.ID == first.ID || second.CorrelationID == first.CorrelationID {
		t.Error("a new instance repeats the random numbers of the last")
	}
}

func TestLogsAndCounters(t *testing.T) {
	logs.reset()
	filter := loadProbe(t, wasm.Limits{})
	applyOne(t, filter, &message.Message{Type: "report"})
	applyOne(t, filter, &message.Message{Type: "report"})
	wantEqual(t, filter.Counters(), map[string]uint64{"seen": 4})
	entries := logs.about(t)
	if len(entries) != 4 || !strings.Contains(entries[0], `level=WARN`) || !strings.Contains(entries[0], `"seen 1"`) || !strings.Contains(entries[1], "text=printed") {
		t.Errorf("got %q", entries)
	}

	applyOne(t, filter, &message.Message{Type: "count flood"})
	if names := slices.Collect(maps.Keys(filter.Counters())); len(names) != 64 || slices.Contains(names, "bad name") {
		t.Errorf("got %d counters: %q", len(names), names)
	}
}

func TestOnlyATrapDiscardsTheInstance(t *testing.T) {
	filter := loadProbe(t, wasm.Limits{})
	calls := func() string { return applyOne(t, filter, &message.Message{Type: "calls"}).ID }
	wantEqual(t, calls(), "1")
	wantFailure(t, filter, &message.Message{Type: "fail"}, "no thanks")
	wantEqual(t, calls(), "2")
	for range 20 {
		wantFailure(t, filter, &message.Message{Type: "panic"}, "panic: out of cheese")
		wantEqual(t, calls(), "1")
	}
}

func TestNextInstanceSeesNothingOfTheLast(t *testing.T) {
	// It traps if a byte is set, after which the byte must be blank again.
	const load8, store8, ifThen = "\x2d\x00\x00", "\x3a\x00\x00", "\x04\x40"
	at := const32(60_000)
	filter := load(t, wasm.Spec{Module: guest{filter: at + load8 + ifThen + trap + end + at + const32(1) + store8}.assemble()})
	for range 2 * runtime.GOMAXPROCS(0) {
		applyOne(t, filter, &message.Message{})
		wantFailure(t, filter, &message.Message{}, "unreachable")
	}
}

func TestConcurrentCallsDoNotMix(t *testing.T) {
	filter := loadProbe(t, wasm.Limits{})
	var workers sync.WaitGroup
	for worker := range 8 {
		workers.Go(func() {
			for i := range 200 {
				m := &message.Message{Type: "upper", Body: fmt.Appendf(nil, "body %d %d", worker, i)}
				if i%50 == 0 {
					m.Type = "panic"
				}
				out, err := filter.Apply(m, nil)
				if (err != nil) != (m.Type == "panic") || err == nil && !bytes.Equal(out[0].Body, bytes.ToUpper(m.Body)) {
					t.Errorf("%s: got %v and error %v", m.Body, out, err)
				}
			}
		})
	}
	workers.Wait()
}

func TestHeadersLargerThanTheInbox(t *testing.T) {
	filter := loadProbe(t, wasm.Limits{})
	m := &message.Message{Type: "rewrite"}
	for i := range 100 {
		m.Properties.Set(strconv.Itoa(i), message.StringValue(strings.Repeat("v", 20_000)))
	}
	out, err := filter.Apply(m, nil)
	if err != nil || !reflect.DeepEqual(out[0].Properties, m.Properties) {
		t.Fatalf("the properties changed, or error %v", err)
	}
}

func TestRustGuest(t *testing.T) {
	filter := load(t, wasm.Spec{Module: rustModule(t)})
	body := strings.Repeat("to be or not to be ", 20) + "done"
	sum := 0
	for _, c := range body {
		sum += int(c)
	}
	want := fmt.Sprintf(`{"BE": 40, "DONE": 1, "NOT": 20, "OR": 20, "TO": 40} %d %d`, sum, int(math.Sqrt(float64(sum))))
	wantEqual(t, string(applyOne(t, filter, &message.Message{Body: []byte(body)}).Body), want)
}

func TestNamesUnits(t *testing.T) {
	if !loadProbe(t, wasm.Limits{}).NamesUnits() || load(t, wasm.Spec{Module: echo.assemble()}).NamesUnits() {
		t.Error("NamesUnits does not follow the module's imports")
	}
}

func TestClosedFilterRefuses(t *testing.T) {
	filter := load(t, wasm.Spec{Module: guest{}.assemble()})
	filter.Close()
	if _, err := filter.Apply(&message.Message{}, nil); !errors.Is(err, wasm.ErrClosed) {
		t.Fatalf("got error %v", err)
	}
}
