package wire_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/wasmrouter/wasmrouter/internal/wire"
	"github.com/wasmrouter/wasmrouter/message"
)

// plain is like NATS.
var plain = &wire.Protocol{
	Names: wire.JMSNames, Repeats: true,
	IsControl: func(name string) bool { return strings.HasPrefix(name, "Nats-") },
	CarriesName: func(name string) bool {
		return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || r == ':' })
	},
	CarriesValue: func(value string) bool {
		return strings.TrimSpace(value) == value && strings.IndexByte(value, '\n') < 0 && strings.IndexByte(value, '\r') < 0
	},
}

// poor carries only ASCII, hides groups and keeps timestamps to the second.
var poor = func() *wire.Protocol {
	p := *plain
	p.Repeats, p.GroupAsUnit, p.Names[wire.GroupID], p.Names[wire.Type] = false, true, "", "type"
	p.CarriesValue = func(value string) bool {
		return plain.CarriesValue(value) && !strings.ContainsFunc(value, func(r rune) bool { return r > unicode.MaxASCII })
	}
	p.Spell = func(field wire.Field, text string) string {
		if field == wire.Timestamp {
			return text[:max(len(text)-3, 0)]
		}
		return text
	}
	p.Read = func(field wire.Field, text string) string {
		if field == wire.Timestamp {
			return text + "000"
		}
		return text
	}
	return &p
}()

func headersOf(lines ...string) (headers []wire.Header) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		headers = append(headers, wire.Header{Name: name, Value: value})
	}
	return headers
}

func decode(p *wire.Protocol, body []byte, headers []wire.Header) *message.Message {
	m := &message.Message{Body: body}
	p.Decode(m, headers)
	return m
}

func wantJSON(t *testing.T, m *message.Message, want string) {
	t.Helper()
	if got, _ := m.MarshalJSON(); string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestPlainHeadersPassUnchanged(t *testing.T) {
	for _, headers := range [][]wire.Header{
		nil,
		headersOf("JMSMessageID: m1", "JMSXGroupID: c42", "JMSPriority: 7", "Content-Encoding: zstd", "qty: 12", "empty: "),
		headersOf("JMSPriority: high", "JMSTimestamp: yesterday", "JMSType: "),
		headersOf("Via: a", "Via: b", "Via: a"),
		headersOf("JMSType: first", "JMSType: second", "JMSType: third"),
		headersOf("router_meta: 2;from the future"),
		headersOf("qty: 3", "router_meta: 1;t,qty,long;p,cut"),
	} {
		if got, err := plain.Encode(nil, decode(plain, []byte("x"), headers), message.Unstated); err != nil || !slices.Equal(got, headers) {
			t.Errorf("%q became %q, %v", headers, got, err)
		}
	}
}

func TestControlHeadersAreNotProperties(t *testing.T) {
	if m := decode(plain, nil, headersOf("Nats-Expected-Stream: A")); m.Properties != nil {
		t.Errorf("got %v", m.Properties)
	}
}

func TestOnlyAStringThatLooksTypedNeedsMeta(t *testing.T) {
	for text, want := range map[string]message.Type{
		"EU": message.TypeUntyped, "2027-01-02": message.TypeUntyped, "": message.TypeUntyped,
		"12": message.TypeString, "-1.5e3": message.TypeString, "TRUE": message.TypeString,
	} {
		headers, _ := plain.Encode(nil, &message.Message{Properties: message.Properties{{Name: "s", Value: message.StringValue(text)}}}, message.Unstated)
		if got := decode(plain, nil, headers).Properties[0].Value.Type(); got != want || (len(headers) == 1) != (want == message.TypeUntyped) {
			t.Errorf("%q comes back as %s, by %q", text, got, headers)
		}
	}
}

var order = &message.Message{Type: " order", Kind: message.Text, Body: []byte("hello"), Properties: message.Properties{
	{Name: "qty", Value: message.IntValue(3)},
	{Name: "note", Value: message.StringValue("two\nlines")},
	{Name: "a:b", Value: message.BoolValue(true)},
}}

// Routers of different versions read each other's headers, so the text is pinned.
const orderMeta = "router_meta: 1;s,JMSType,%20order,dbf25249;t,qty,int;v,note,string,two%0Alines,fdef7a56;p,a:b,boolean,true;b,9a71bb4c,text"

func TestFormat(t *testing.T) {
	want := headersOf("JMSType: order", "qty: 3", "note: two lines", orderMeta)
	if got, err := plain.Encode(nil, order, message.Unstated); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestVisibleHeadersWin(t *testing.T) {
	wantJSON(t, decode(plain, []byte("hello"), headersOf("JMSType: reply", "qty: 4", "note: changed", "a:b: mine", orderMeta)),
		`{"type":"reply","persistent":true,"properties":{"qty":{"int":4},"note":"changed","a:b":"mine"},"body":"hello"}`)
	wantJSON(t, decode(plain, []byte("other"), headersOf("qty: 007", orderMeta)),
		`{"persistent":true,"properties":{"qty":"007","a:b":true},"kind":"unstated","body":"other"}`)
}

func TestPackAndRestore(t *testing.T) {
	sent := &message.Message{UserID: "ann", Kind: message.Map, ContentEncoding: "gzip", Body: []byte("x"),
		Properties:  message.Properties{{Name: "list", Value: message.ListValue(message.IntValue(1))}},
		Annotations: message.Properties{{Name: "plain", Value: message.LongValue(2)}}}
	meta, err := wire.Pack(sent, message.Bytes, &message.Message{UserID: sent.UserID, Properties: sent.Properties, Annotations: sent.Annotations})
	if err != nil {
		t.Fatal(err)
	}
	arrive := func(body string) *message.Message {
		return &message.Message{Kind: message.Bytes, ContentEncoding: "gzip", Body: []byte(body),
			Properties: message.Properties{{Name: wire.MetaHeader, Value: message.StringValue(meta)}}}
	}
	if got := arrive("x"); !wire.Restore(got) || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v", got)
	}
	if got := arrive("y"); wire.Restore(got) || got.UserID != "" || got.Kind != message.Unstated {
		t.Errorf("another body got %+v", got)
	}
}

func TestMetaIsBounded(t *testing.T) {
	long := strings.Repeat("x", wire.MaxMeta)
	if _, err := plain.Encode(nil, &message.Message{Annotations: message.Properties{{Name: long}}}, message.Unstated); err == nil {
		t.Error("an oversized router_meta was written")
	}
	if got := decode(plain, nil, headersOf("router_meta: 1;a,"+long+",null,")); got.Annotations != nil || len(got.Properties) != 1 {
		t.Error("an oversized router_meta was read, or lost")
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	untyped := decode(plain, make([]byte, 1024), headersOf("JMSMessageID: m1", "JMSXGroupID: c42", "region: EU", "qty: 12"))
	typed, many := untyped.Clone(), untyped.Clone()
	typed.Kind, typed.Properties[1].Value = message.Text, message.LongValue(12)
	for i := range 10_000 {
		many.Properties = append(many.Properties, message.Property{Name: fmt.Sprint("p", i), Value: message.IntValue(1)})
	}
	for name, m := range map[string]*message.Message{"untyped": untyped, "typed": typed, "10000 properties": many} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			var headers []wire.Header
			for b.Loop() {
				headers, _ = plain.Encode(headers[:0], m, message.Unstated)
				decode(plain, m.Body, headers)
			}
		})
	}
}
