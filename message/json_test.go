package message_test

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/wasmrouter/wasmrouter/message"
)

func TestJSONFormIsReadWithItsTypes(t *testing.T) {
	const line = `{"id":"m1","unit":"c42","type":"order","priority":0,"persistent":false,"correlation_id":"r7","reply_to":"queue://answers",` +
		`"properties":{"region":"<EU>","qty":9007199254740993,"price":3.0,"rush":true,"small":{"int":7}},"body":"text"}`
	var m message.Message
	if err := json.Unmarshal([]byte(line), &m); err != nil {
		t.Fatal(err)
	}
	if m.GroupID != "c42" || !m.Priority.Stated() || m.Priority.Level() != 0 || !m.NonPersistent || m.Kind != message.Text ||
		m.ReplyTo != (message.Address{Kind: message.Queue, Name: "answers"}) {
		t.Errorf("got %+v", m)
	}
	for name, want := range map[string]message.Value{
		"region": message.StringValue("<EU>"), "qty": message.LongValue(9007199254740993), "price": message.DoubleValue(3),
		"rush": message.BoolValue(true), "small": message.IntValue(7),
	} {
		if got, _ := m.Properties.Get(name); !got.Equal(want) {
			t.Errorf("%s is the %v %v", name, got.Type(), got)
		}
	}
	var again message.Message
	written, err := m.MarshalJSON()
	if err != nil || json.Unmarshal(written, &again) != nil {
		t.Fatalf("cannot read back %s: %v", written, err)
	}
	if rewritten, _ := again.MarshalJSON(); string(rewritten) != string(written) || again.Size() != m.Size() {
		t.Errorf("%s became %s", written, rewritten)
	}
}

func TestEmptyHeaderIsNotAnAbsentOne(t *testing.T) {
	const line = `{"type":"","persistent":true,"properties":{"a":1}}`
	var m message.Message
	if err := json.Unmarshal([]byte(line), &m); err != nil {
		t.Fatal(err)
	}
	_, hasType := m.Header(message.TypeHeader)
	_, hasID := m.Header(message.IDHeader)
	if written, _ := m.MarshalJSON(); !hasType || hasID || string(written) != line {
		t.Errorf("type stated: %v, ID stated: %v, written as %s", hasType, hasID, written)
	}
}

func TestEmptyObjectIsAPersistentMessageOfDefaultPriority(t *testing.T) {
	var m message.Message
	if err := json.Unmarshal([]byte(`{}`), &m); err != nil || m.NonPersistent || m.Priority.Level() != 4 {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestBadJSONFormNamesTheCause(t *testing.T) {
	for line, want := range map[string]string{
		`[]`:                                        "a JSON object",
		`{"bdoy":"x"}`:                              `"bdoy"`,
		`{"body":{"a":1}}`:                          "in quotes",
		`{"body":"","body_base64":""}`:              "not both",
		`{"priority":"high"}`:                       `"priority"`,
		`{"kind":"txet"}`:                           "one of",
		`{"properties":{"a":{"b":1}}}`:              "must name one type",
		`{"properties":{"a":{"byte":300}}}`:         "not a valid byte",
		`{"properties":{"a":1,"a":2}}`:              "twice",
		`{"properties":{"a":{"map":[1]}}}`:          "no value",
		`{"properties":{"a":99999999999999999999}}`: "not a valid long",
		`{"properties":{"a":` + strings.Repeat("[", 99) + strings.Repeat("]", 99) + `}}`: "nest",
	} {
		if err := json.Unmarshal([]byte(line), new(message.Message)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func anyValue(depth int) *rapid.Generator[message.Value] {
	anyText := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
	choices := []*rapid.Generator[message.Value]{
		rapid.SampledFrom([]message.Value{{}, message.DoubleValue(math.Inf(-1)), message.DoubleValue(math.NaN()), message.UUIDValue([16]byte{1, 15: 255})}),
		rapid.Map(rapid.Bool(), message.BoolValue), rapid.Map(rapid.Int8(), message.ByteValue), rapid.Map(rapid.Int16(), message.ShortValue),
		rapid.Map(rapid.Int32(), message.IntValue), rapid.Map(rapid.Int64(), message.LongValue), rapid.Map(rapid.Uint64(), message.ULongValue),
		rapid.Map(rapid.Float32(), message.FloatValue), rapid.Map(rapid.Float64(), message.DoubleValue),
		rapid.Map(anyText, message.StringValue), rapid.Map(anyText, message.UntypedValue), rapid.Map(anyText, message.SymbolValue),
		rapid.Map(rapid.SliceOf(rapid.Byte()), message.BytesValue),
	}
	if depth > 0 {
		choices = append(choices, rapid.Custom(func(t *rapid.T) message.Value {
			a, b := anyValue(depth-1).Draw(t, "a"), anyValue(depth-1).Draw(t, "b")
			return rapid.SampledFrom([]message.Value{message.ListValue(a, b), message.MapValue(a, b), message.ArrayValue(a, a), message.MapValue()}).Draw(t, "shape")
		}))
	}
	return rapid.OneOf(choices...)
}

func TestValuesSurviveJSONAndText(t *testing.T) {
	values := anyValue(2)
	for seed := range 3000 {
		value := values.Example(seed)
		text := value.AppendJSON(nil)
		if got, err := message.ParseValueJSON(text); err != nil || !got.Equal(value) {
			t.Fatalf("seed %d: %s was read as %s: %v", seed, text, got.AppendJSON(nil), err)
		}
		if got, err := message.ParseValue(value.Type(), value.String()); err != nil || !got.Equal(value) {
			t.Fatalf("seed %d: the %v %q was read as %q: %v", seed, value.Type(), value, got, err)
		}
	}
}

func TestMessageKeepsNothingOfItsLine(t *testing.T) {
	const line = `{"id":"m1","persistent":true,"reply_to":"queue://a","content_type":"a/b","properties":{"a":"b","c":["d"]},"body":"text"}`
	var m message.Message
	buffer := []byte(line)
	err := m.UnmarshalJSON(buffer)
	if clear(buffer); err != nil || string(m.AppendJSON(nil)) != line {
		t.Errorf("got %s and error %v", m.AppendJSON(nil), err)
	}
}

// FuzzJSONText holds the quick ways to check and to quote to what encoding/json does.
func FuzzJSONText(f *testing.F) {
	deep := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, text := range []string{
		deep(10_000), deep(10_001), `["\"]]",` + deep(10_000) + "]", `"` + strings.Repeat("[", 10_001) + `"`,
		"", " 1 ", "01", "1 1", "-", `{"a":1,}`, `"\u12"`, "\"\xff\"", "<&>\x00\x1f\x7f\b\f\n\r\t\\é\u2028\u2029\ufffd😀\xe2\x80",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := message.ValidJSON([]byte(text)); got != json.Valid([]byte(text)) {
			t.Errorf("%.80q is valid: %v", text, got)
		}
		var want strings.Builder
		encoder := json.NewEncoder(&want)
		encoder.SetEscapeHTML(false)
		err := encoder.Encode(map[string]any{text: nil})
		if got, _ := (message.Properties{{Name: text}}).MarshalJSON(); err != nil || string(got)+"\n" != want.String() {
			t.Errorf("got %s, want %s", got, &want)
		}
	})
}

func TestFieldsThatAreNotUTF8KeepTheirBytes(t *testing.T) {
	const latin1 = "Z\xfcrich"
	sent, got := message.Message{
		ID: latin1, CorrelationID: latin1, Type: latin1, GroupID: latin1, UserID: latin1, ContentType: latin1, ContentEncoding: latin1,
		ReplyTo: message.Address{Kind: message.Queue, Name: latin1},
	}, message.Message{}
	if err := got.UnmarshalJSON(sent.AppendJSON(nil)); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("%s was read as %+v: %v", sent.AppendJSON(nil), got, err)
	}
}

func TestFloodsOfValuesAreRefused(t *testing.T) {
	list := func(values int) string { return "[" + strings.Repeat("0,", values-2) + "0]" }
	var m message.Message
	if err := m.UnmarshalJSON([]byte(`{"properties":{"a":` + list(message.MaxProperties) + `}}`)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	for _, field := range []string{"properties", "annotations"} {
		err := m.UnmarshalJSON([]byte(`{"` + field + `":{"b":1,"a":` + list(message.MaxProperties) + `}}`))
		if err == nil || !strings.Contains(err.Error(), "more than 250000 values") {
			t.Errorf("%s: %v", field, err)
		}
	}
}

// FuzzJSONForm checks that whatever is read is written so that it reads the same, but for untyped text.
func FuzzJSONForm(f *testing.F) {
	f.Add([]byte(`{"kind":"map","properties":{"a":{"map":{"b":[1,{"string":{"bytes":"/w=="}}]}}},"body_base64":"/w=="}`))
	f.Add([]byte(`{"id":{"bytes":"/w=="},"type":"","unit":"u","priority":0,"persistent":false,"reply_to":"topic://t","timestamp":-1,"group_seq":2,` +
		`"properties":{"JMSType":1,"f":{"float":0.1},"d":-0.0,"u":{"untyped":"7"}},"annotations":{"a":{"array":[{"int":1}]}},"body":"\u0000"}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		var m, again message.Message
		if !utf8.Valid(line) || m.UnmarshalJSON(line) != nil {
			return
		}
		written := m.AppendJSON(nil)
		if err := again.UnmarshalJSON(written); err != nil || !reflect.DeepEqual(essence(m), essence(again)) {
			t.Errorf("%s was written as %s: %v", line, written, err)
		}
	})
}

func essence(m message.Message) []any {
	values := map[string]string{}
	for _, property := range m.Properties {
		if property.Value.Type() == message.TypeUntyped {
			property.Value = message.StringValue(property.Value.Raw())
		}
		values["property "+property.Name] = property.Value.Type().String() + " " + property.Value.String()
	}
	for _, annotation := range m.Annotations {
		values["annotation "+annotation.Name] = annotation.Value.Type().String() + " " + annotation.Value.String()
	}
	body := string(m.Body)
	m.Properties, m.Annotations, m.Body = nil, nil, nil
	return []any{m, values, body}
}
